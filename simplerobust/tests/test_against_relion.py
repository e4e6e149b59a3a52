"""Conventions and accuracy, with RELION as the independent truth."""

import re
from dataclasses import replace

import mrcfile
import numpy as np
import pytest
import starfile

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.spectra import to_images, translated
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.imaging.volumes import last_shell, shell_correlation
from simplerobust.core.simulate.molecule import render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.simulated import write_simulation
from simplerobust.tests.for_scipion import in_float32
from simplerobust.tests.helpers import correlation, run

GROUPS = [f"{kind}{n}" for kind in "CD" for n in (1, 2, 3, 4, 5, 6, 7, 12)] + ["T", "O", "I", "I1", "I2", "I3", "I4"]


@pytest.mark.parametrize("name", GROUPS)
def test_symmetry_operators(name, relion, tmp_path):
    text = relion(f"relion_refine --sym {name} --print_symmetry_ops --i x --o y", tmp_path)
    theirs = np.array([block.split()[:9] for block in re.split(r"R\(\d+\)=", text)[1:]], float).reshape(-1, 3, 3)
    ours = point_group(name).operators
    assert len(ours) == len(theirs)
    difference = np.abs(ours[:, None] - theirs).max(axis=(2, 3))
    assert max(difference.min(axis=0).max(), difference.min(axis=1).max()) < 1e-4


@pytest.mark.parametrize("with_ctf", [False, True])
@pytest.mark.parametrize("box", [64, 65])
def test_projections(box, with_ctf, molecule, relion, tmp_path):
    volume = render(molecule.atoms(0), box, 3.5)
    simulation = simulate_particles(np.random.default_rng(0), [volume], [1], 12, 3.5, 1)
    simulation.defocus[:, 0] += 3000
    write_simulation(tmp_path / "in.star", simulation, replace(simulation.poses, shifts=3 * simulation.poses.shifts))
    blocks = starfile.read(tmp_path / "in.star")
    blocks["particles"] = blocks["particles"].assign(rlnPhaseShift=np.arange(12) * 10.0, rlnCtfBfactor=50.0)
    starfile.write(blocks, tmp_path / "in.star")
    write_mrc(tmp_path / "map.mrc", volume, 3.5, "test")
    relion("relion_project --i map.mrc --ang in.star --o out --angpix 3.5" + " --ctf" * with_ctf, tmp_path)

    file = read_particles(tmp_path / "in.star")
    lattice = Lattice(file.particles.disc(), 2.0)
    samples, slices = lattice.samples, project(lattice, lattice.transform(volume), file.poses.rotations)
    gains = file.particles.transfer(np.arange(12), samples) if with_ctf else np.ones((12, samples.size))
    ours = to_images(translated(slices, samples, -file.poses.shifts, gains), samples)
    theirs = np.roll(mrcfile.read(tmp_path / "out.mrcs"), (-(box % 2),) * 2, (1, 2))  # see core.imaging on odd boxes
    assert min(map(correlation, ours, theirs, strict=True)) > 0.999


def test_odd_boxes_reconstruct_in_place_from_either_origin(molecule, relion, tmp_path):
    volume = render(molecule.atoms(0), 33, 7.0)
    simulation = simulate_particles(np.random.default_rng(0), [volume], [1], 1500, 7.0, 100)
    write_simulation(tmp_path / "ours.star", simulation, simulation.poses)
    write_mrc(tmp_path / "map.mrc", volume, 7.0, "test")
    relion("relion_project --i map.mrc --ang ours.star --o theirs --angpix 7 --ctf", tmp_path)
    (tmp_path / "theirs.star").write_text((tmp_path / "ours.star").read_text().replace("ours.mrcs", "theirs.mrcs"))
    for name in ("ours", "theirs"):
        run("reconstruct", tmp_path / f"{name}.star", tmp_path / name)
        assert shell_correlation(mrcfile.read(tmp_path / name / "map.mrc"), volume)[1:15].min() > 0.99


def test_reconstruction_of_real_particles(shared, relion, tmp_path):
    star = shared / "data/particles/betagal/particles_posed.star"
    summary = run("reconstruct", star, tmp_path / "run", symmetry="D2")
    in_float32(tmp_path, star)
    relion("relion_reconstruct --i particles.star --o half1.mrc --ctf --sym D2 --subset 1", tmp_path)
    curve = shell_correlation(mrcfile.read(tmp_path / "half1.mrc"), mrcfile.read(tmp_path / "run/half1.mrc"))
    assert curve[1:24].min() > 0.97
    assert summary["resolution_angstrom"] < 9.4
    assert run("dominant", star, tmp_path / "states", symmetry="D2")["status"] == "fallback"


def test_real_particles_refine_without_poses(shared, relion, tmp_path):
    data = shared / "data"
    summary = run(
        "refine",
        data / "particles/betagal/particles_all.star",
        tmp_path / "run",
        reference=data / "maps/betagal_64_from_posed.mrc",
        symmetry="D2",
    )
    assert summary["resolution_angstrom"] <= 7.6 and summary["resolution_unmasked_angstrom"] <= 7.6
    assert summary["trusted"] and summary["state_count"] == 1 and 0.1 < summary["junk_share"] < 0.5
    assert summary["dominant"]["resolution_unmasked_angstrom"] <= 7.6
    in_float32(tmp_path, tmp_path / "run/particles.star")
    for half in "12":
        relion(f"relion_reconstruct --i particles.star --o half{half}.mrc --ctf --sym D2 --subset {half}", tmp_path)
    curve = shell_correlation(*(mrcfile.read(tmp_path / f"half{half}.mrc") for half in "12"))
    assert 64 * 3.54 / last_shell(curve, 0.143) <= 7.6


def test_relion_reads_our_star_file_from_anywhere(two_states, relion, tmp_path):
    run("dominant", two_states.posed, tmp_path / "run")
    relion("relion_reconstruct --i run/dominant_particles.star --o theirs.mrc --ctf", tmp_path)
    assert correlation(mrcfile.read(tmp_path / "theirs.mrc"), mrcfile.read(tmp_path / "run/dominant.mrc")) > 0.97
