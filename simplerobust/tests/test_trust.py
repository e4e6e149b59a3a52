"""A map that comes from the input and not from the images is not trusted, and the verdict names the cause."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.rotations import angles_between, from_euler
from simplerobust.core.simulate.molecule import render
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import ANGLES, SHIFTS, read_particles
from simplerobust.plots import concerns
from simplerobust.plots.verdict import verdict
from simplerobust.summary import read_summary
from simplerobust.tests.helpers import run
from simplerobust.tests.messy import BOX, PIXEL, codes, filtered, simulated


@pytest.fixture(scope="module")
def data(molecule, tmp_path_factory):
    return simulated(tmp_path_factory.mktemp("plain"), [molecule.atoms(0)], [1], 700)


def assert_distrusted(summary, code):
    assert not summary["trusted"] and codes(summary)[0] == code
    assert summary["verdict"][0] == summary["concerns"][0]["text"] and summary["verdict"][0].startswith("Do not trust")
    assert "Use the standard map" not in " ".join(summary["verdict"]) and "not be published" in summary["methods"]


def test_right_inputs_raise_no_concern(data, tmp_path):
    for job, settings in (("reconstruct", {}), ("dominant", {}), ("refine", {"reference": data.reference})):
        summary = run(job, data.posed, tmp_path / job, mask_diameter=210, **settings)
        assert summary["trusted"] and summary["concerns"] == []


def test_noise_that_was_aligned_once(data, tmp_path):
    images = np.random.default_rng(0).standard_normal(data.simulation.images.shape, np.float32)
    noise = simulated(tmp_path, data.states, [1], 700, edit=lambda simulation: replace(simulation, images=images))
    settings = {"reference": data.reference, "robust_rec": "none"}
    run("refine", noise.unaligned, tmp_path / "first", initial_resolution=15, max_rounds=1, **settings)
    assert_distrusted(run("reconstruct", tmp_path / "first/particles.star", tmp_path / "run"), "noise")


def test_phase_flipping_that_is_not_stated_or_not_done(molecule, tmp_path):
    def flip(simulation):
        return filtered(simulation, np.s_[:], lambda disc: np.sign(true.transfer(np.arange(700), disc))[:, None])

    true = simulated(tmp_path, [molecule.atoms(0)], [1], 700)
    assert_distrusted(run("reconstruct", true.posed, tmp_path / "raw", phase_flipped=True), "phase_flipping")
    true = true.simulation.particles
    flipped = simulated(tmp_path, [molecule.atoms(0)], [1], 700, edit=flip)
    assert_distrusted(run("reconstruct", flipped.posed, tmp_path / "unstated"), "phase_flipping")
    assert run("reconstruct", flipped.posed, tmp_path / "stated", phase_flipped=True)["trusted"]


@pytest.mark.parametrize("factor", [0.3, 3, "shuffled"])
def test_a_wrong_defocus(factor, data, tmp_path):
    def spoil(_, table):
        values = table[names := ["rlnDefocusU", "rlnDefocusV"]].to_numpy()
        table[names] = np.roll(values, 1, axis=0) if factor == "shuffled" else factor * values

    assert_distrusted(run("reconstruct", data.edited(tmp_path / "a.star", spoil), tmp_path / "run"), "wrong_ctf")


def test_real_particles_with_their_wrong_defocus(shared, tmp_path):
    star, reference = "particles/betagal/Extract/job009/particles.star", "maps/betagal_64_from_posed.mrc"
    summary = run("refine", shared / "data" / star, tmp_path, reference=shared / "data" / reference, symmetry="D2")
    assert_distrusted(summary, "wrong_ctf")
    assert "0.25 times" in summary["verdict"][0] and "verdict untrusted" in (tmp_path / "report.html").read_text()


def test_a_symmetry_that_the_molecule_lacks(data, molecule, tmp_path):
    assert_distrusted(run("reconstruct", data.posed, tmp_path / "fixed", symmetry="C3"), "wrong_symmetry")
    turns = from_euler(np.outer([0, 120, 240], [1, 0, 0]))
    write_mrc(tmp_path / "c3.mrc", render(np.vstack(molecule.atoms(0) @ turns), BOX, PIXEL), PIXEL, "")
    settings = {"reference": tmp_path / "c3.mrc", "symmetry": "C3", "robust_rec": "none", "max_rounds": 6}
    summary = run("refine", data.unaligned, tmp_path / "run", **settings)
    assert not summary["trusted"] and "symmetry" in summary["verdict"][0]


@pytest.mark.parametrize(
    ("spoil", "pixel_size", "code"),
    [
        (lambda volume: volume, 1.25 * PIXEL, "reference_scale"),
        (lambda volume: volume[:, ::-1], PIXEL, "mirrored_reference"),
        (lambda volume: masks.sphere(BOX, 0.55), PIXEL, "unlike_reference"),
    ],
    ids=["pixel size", "mirrored", "ball"],
)
def test_a_wrong_reference(spoil, pixel_size, code, data, tmp_path):
    write_mrc(tmp_path / "start.mrc", spoil(data.states[0]), pixel_size, "")
    settings = {"reference": tmp_path / "start.mrc", "robust_rec": "none", "max_rounds": 5}
    summary = run("refine", data.posed, tmp_path / "run", **settings)
    assert not summary["trusted"] and code in codes(summary)


def test_a_mask_that_cuts_the_molecule(data, tmp_path):
    assert_distrusted(run("dominant", data.posed, tmp_path, mask_diameter=90), "small_mask")


@pytest.mark.parametrize("told", [False, True], ids=["alone", "with 2D shifts"])
def test_picks_that_are_far_off_centre(told, molecule, tmp_path):
    offsets = np.random.default_rng(0).normal(0, 6 if told else 3.5, (700, 2)).round().astype(int)

    def displace(simulation):
        for image, (x, y) in zip(simulation.images, offsets, strict=True):
            image[:] = np.roll(image, (-y, -x), (0, 1))
        simulation.poses.shifts[:] += offsets

    def classified(optics, table):
        table[SHIFTS] = offsets * PIXEL * told
        return {"optics": optics, "particles": table.drop(columns=ANGLES)}

    data = simulated(tmp_path, [0.75 * molecule.atoms(0)], [1], 700, edit=displace)
    settings = {"reference": data.reference, "robust_rec": "none", "initial_resolution": 25}
    run("refine", data.edited(tmp_path / "2d.star", classified), tmp_path / "run", **settings)
    found = read_particles(tmp_path / "run/particles.star").poses.rotations
    assert np.mean(angles_between(found, data.simulation.poses.rotations, np.eye(3)[None]) > 10) < 0.03


FIGURES = {"share": 0.3, "diameter": 100, "factor": 2, "ratio": 2, "kind": "defocus", "stated": "raw"}
FOUND = sorted(concerns._GRAVE.keys() - {"not_independent", "not_aligned"} | {"no_ctf", "broken_symmetry"})


@given(found=st.sets(st.sampled_from(FOUND)), aligned=st.booleans())
def test_the_worst_news_comes_first(found, aligned, dominant_run):
    summary = read_summary(dominant_run) | {"findings": dict.fromkeys(found, FIGURES)}
    summary |= {"aligned": aligned, "decided_share": 0.1}
    summary |= {"trusted": concerns.is_trusted(summary), "concerns": concerns.concerns(summary)}
    lines = verdict(summary)
    assert summary["trusted"] == (aligned and found <= {"no_ctf", "broken_symmetry"})
    assert lines[0].startswith("Both half sets" if summary["trusted"] else "Do not trust")
    assert {concern["text"] for concern in summary["concerns"]} <= set(lines) and "{" not in "".join(lines)
