"""Inputs whose right reading must be worked out, and a user's own files and limits."""

import os
import resource
import subprocess
import sys
from dataclasses import replace

import mrcfile
import numpy as np
import pytest
import starfile

from simplerobust import jobs
from simplerobust.core.imaging import masks
from simplerobust.formats.half_sets import PICK
from simplerobust.formats.mask_files import placed_mask
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.jobs import InputError
from simplerobust.tests.helpers import BOX, PIXEL, Simulated, correlation, run

DEFOCUS = ["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"]


@pytest.mark.parametrize(("apart", "together"), [(0, True), (20, True), (90, False)])
def test_two_picks_of_one_molecule_share_a_half(apart, together, rigid, tmp_path):
    def picks(optics, table):
        pair, second = np.divmod(table.index, 2)
        table[PICK[0]], table[PICK[1]], table[PICK[2]] = pair // 20, 400 * (pair % 20) + 2 * apart * second, 900
        table[["rlnOriginXAngst", "rlnOriginYAngst"]] = 0
        optics["rlnMicrographOriginalPixelSize"] = 0.5

    file = read_particles(rigid.edited(tmp_path / "a.star", picks))
    half = file.table["rlnRandomSubset"].to_numpy()
    assert np.array_equal(half[::2], half[1::2]) == together == bool(file.notes) and 1.45 < half.mean() < 1.55


@pytest.mark.parametrize("spelling", ["@", "@/."])
def test_one_image_in_both_halves_is_moved_to_one(spelling, rigid, tmp_path):
    def repeat(_, table):
        table.loc[2, "rlnImageName"] = table["rlnImageName"][1].replace("@", spelling)

    file = read_particles(rigid.edited(tmp_path / "a.star", repeat))
    assert list(file.table["rlnRandomSubset"][:4]) == [1, 2, 2, 2] and "1 particles are duplicates" in file.notes[0]


def test_uneven_halves_are_split_anew(rigid, tmp_path):
    def uneven(_, table):
        table["rlnRandomSubset"] = 1 + (table.index < 20)

    file = read_particles(rigid.edited(tmp_path / "a.star", uneven))
    assert [len(half) for half in file.halves] == [600, 600] and "1180 and 20 particles" in file.notes[0]


@pytest.mark.parametrize("kind", ["no columns", "zeros", "phase plate"])
def test_images_without_defocus(kind, rigid, tmp_path):
    def strip(optics, table):
        table = table.assign(**dict.fromkeys(DEFOCUS, 0)) if kind == "zeros" else table.drop(columns=DEFOCUS)
        return {"optics": optics, "particles": table.assign(rlnPhaseShift=90) if kind == "phase plate" else table}

    particles = read_particles(rigid.edited(tmp_path / "a.star", strip)).particles
    assert particles.transfer(np.arange(5), particles.disc()).min() > 0.98


@pytest.mark.parametrize("form", ["origin", "starts", "centred", "reference"])
def test_a_cropped_mask_is_placed_by_its_header(form, tmp_path):
    whole, corner = np.roll(masks.sphere(BOX, 0.2), (5, -6, 3), (0, 1, 2)), np.array([12, 3, 14])
    (x, y, z), reference = corner, None
    with mrcfile.new(tmp_path / "mask.mrc", whole[z : z + 15, y : y + 14, x : x + 16]) as file:
        file.voxel_size = PIXEL
        if form == "starts":
            file.nstart = tuple(corner)
        else:
            file.header.origin = tuple(
                PIXEL * corner + {"origin": 0, "centred": -BOX // 2 * PIXEL, "reference": 31}[form]
            )
    if form == "reference":
        write_mrc(reference := tmp_path / "start.mrc", whole, PIXEL, "", origin=(31, 31, 31))
    assert np.allclose(placed_mask(tmp_path / "mask.mrc", BOX, PIXEL, reference), whole, atol=1e-5)


def test_a_job_uses_a_placed_mask_and_refuses_one_outside_the_box(rigid, tmp_path):
    whole = masks.sphere(BOX, 0.7)
    write_mrc(tmp_path / "mask.mrc", whole[2:, 1:, 3:], PIXEL, "", origin=(3 * PIXEL, PIXEL, 2 * PIXEL))
    run("reconstruct", rigid.posed, tmp_path / "run", solvent_mask=tmp_path / "mask.mrc")
    assert correlation(mrcfile.read(tmp_path / "run/mask.mrc"), whole) > 0.9999
    write_mrc(tmp_path / "mask.mrc", whole, PIXEL, "", origin=(900, 0, 0))
    with pytest.raises(InputError, match="lies outside the particles' box"):
        run("reconstruct", rigid.posed, tmp_path / "far", solvent_mask=tmp_path / "mask.mrc")


def test_refinement_drops_relions_figures_of_the_old_poses(rigid, tmp_path):
    stale = dict.fromkeys(["rlnMaxValueProbDistribution", "rlnLogLikeliContribution", "rlnNormCorrection"], 0.5)
    star = rigid.edited(tmp_path / "a.star", lambda optics, table: {"optics": optics, "p": table.assign(**stale)})
    run("refine", star, tmp_path / "run", reference=rigid.reference, max_rounds=1)
    for name in ("particles", "dominant_particles"):
        assert stale.keys().isdisjoint(starfile.read(tmp_path / f"run/{name}.star")["particles"])


@pytest.mark.filterwarnings("ignore:Data array contains NaN")
def test_a_damaged_image_is_refused_before_a_long_reconstruction(rigid, tmp_path, monkeypatch):
    monkeypatch.setattr("simplerobust.jobs.reconstruct_job._QUICK_PIXELS", 0)

    class Stages(jobs.Progress):
        def stage(self, name, total=None):
            assert name != "Reconstructing"

    images = rigid.simulation.images.copy()
    images[777, 3, 3] = np.nan
    data = Simulated(tmp_path, replace(rigid.simulation, images=images), rigid.states)
    with pytest.raises(InputError, match="image 778 has pixels that are not numbers"):
        jobs.reconstruct(jobs.ReconstructSettings(particles=data.posed, output=tmp_path / "run"), Stages())


@pytest.mark.parametrize("name", ["map.mrc", "summary.json", "dominant_particles.star"])
def test_overwrite_spares_the_users_own_files(name, rigid, tmp_path):
    (tmp_path / name).write_text('{"files": ["summary.json"]}')
    with pytest.raises(InputError, match=f"{name} is not from an earlier run"):
        run("dominant", rigid.posed, tmp_path, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == [name] and "files" in (tmp_path / name).read_text()


def test_a_file_that_appears_during_a_run_is_spared_and_the_results_wait(rigid, tmp_path):
    class Saving(jobs.Progress):
        def stage(self, name, total=None):
            (tmp_path / "map.mrc").write_text("mine")

    with pytest.raises(InputError, match="the results wait"):
        jobs.dominant(jobs.DominantSettings(particles=rigid.posed, output=tmp_path), Saving())
    assert (tmp_path / "map.mrc").rename(tmp_path / "mine.mrc").read_text() == "mine"
    assert run("dominant", rigid.posed, tmp_path, resume=True)["trusted"] and (tmp_path / "map.mrc").is_file()


def command(*words, **options):
    line = [sys.executable, "-m", "simplerobust", *words, "--threads", "1"]
    return subprocess.run(line, capture_output=True, text=True, **options)


def test_a_terminal_that_has_only_ascii(rigid, tmp_path):
    plain = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    done = command("reconstruct", rigid.posed, "--output", tmp_path, env=plain)
    assert not done.returncode and "14.0 A (FSC" in done.stdout and not done.stderr


def test_a_limit_on_the_address_space_is_refused_before_the_work(rigid, tmp_path):
    with mrcfile.new_mmap(tmp_path / "posed.mrcs", (8, 640, 640), 2) as file:
        file.data[:] = np.random.default_rng(0).standard_normal(file.data.shape)
    blocks = starfile.read(rigid.posed)
    starfile.write(
        {"optics": blocks["optics"].assign(rlnImageSize=640), "p": blocks["particles"][:8]}, tmp_path / "a.star"
    )

    def limit():
        resource.setrlimit(resource.RLIMIT_AS, (6 * 2**30,) * 2)

    done = command("reconstruct", tmp_path / "a.star", "--output", tmp_path / "run", preexec_fn=limit)
    assert done.returncode == 2 and "ulimit -v" in done.stderr
    assert float(done.stderr.split("but only ")[1].split()[0]) < 6
