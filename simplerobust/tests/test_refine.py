"""The `refine` job on the project's own simulations."""

from dataclasses import replace

import mrcfile
import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from simplerobust.core.imaging.rotations import angles_between
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.simulate.molecule import render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.tests.helpers import BOX, PIXEL, Simulated, correlation, run


def pose_errors(data, output, rows=None):
    rows = data.simulation.state == 0 if rows is None else rows
    found = read_particles(output / "particles.star").poses.rotations
    offsets = Rotation.from_matrix((found.transpose(0, 2, 1) @ data.simulation.poses.rotations)[rows])
    return np.rad2deg((offsets * offsets.mean().inv()).magnitude())


def test_global_refinement_finds_the_poses_and_the_state(two_states, tmp_path):
    summary = run("refine", two_states.unaligned, tmp_path / "run", reference=two_states.reference)
    errors, figures = pose_errors(two_states, tmp_path / "run"), two_states.score(tmp_path / "run")
    assert np.median(errors) < 2.5 and np.mean(errors > 10) < 0.02
    assert summary["converged"] and summary["rounds"][-1]["reference"] == "dominant"
    assert summary["dominant"]["iteration"] == len(summary["rounds"])
    assert min(figures["precision"], figures["recall"]) > 0.95
    # The terminal map is the raw reconstruction at the poses written.
    run("reconstruct", tmp_path / "run/particles.star", tmp_path / "again")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), mrcfile.read(tmp_path / "again/half1.mrc")) > 0.99999


def test_drawn_poses_have_the_posteriors_covariance():
    rng, count = np.random.default_rng(0), 40000
    centre, root = Rotation.random(random_state=0), 0.02 * rng.standard_normal((5, 5))
    known = Candidates.at(np.tile(centre.as_matrix(), (1, 2, 1, 1)), np.ones((1, 2, 2)), np.zeros((1, 2)))
    known.covariance[0, 1] = root @ root.T
    poses = known.drawn(np.zeros(count, int), np.ones(count, int), rng)
    steps = np.c_[(Rotation.from_matrix(poses.rotations) * centre.inv()).as_rotvec(), poses.shifts - 1]
    assert np.allclose(steps.T @ steps / count, root @ root.T, atol=0.03 * np.abs(root @ root.T).max())
    certain = known.drawn(np.array([0]), np.array([0]), rng)
    assert np.allclose(certain.rotations, centre.as_matrix(), atol=1e-6) and (certain.shifts == 1).all()


def test_the_references_box_scale_and_sign_do_not_matter_nor_does_the_thread_count(rigid, tmp_path):
    write_mrc(tmp_path / "odd.mrc", 5 - 1e-3 * resampled(rigid.states[0], 45, 1.2), BOX * PIXEL * 1.2 / 45, "odd")
    for threads in (1, 2):
        summary = run(
            "refine", rigid.unaligned, tmp_path / str(threads), reference=tmp_path / "odd.mrc", threads=threads
        )
    assert np.median(pose_errors(rigid, tmp_path / "1")) < 2.5 and summary["fallback_reason"] == "no_modes"
    assert np.array_equal(mrcfile.read(tmp_path / "1/map.mrc"), mrcfile.read(tmp_path / "2/map.mrc"))


def test_given_poses_are_refined_locally_unless_they_are_wrong(rigid, tmp_path):
    for error, search in ((4, "local"), (100, "global")):

        def jitter(_, table, error=error):
            table[["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]] += np.random.default_rng(0).normal(
                0, error, (1200, 3)
            )

        star = rigid.edited(tmp_path / "rough.star", jitter)
        summary = run("refine", star, tmp_path / search, reference=rigid.reference, robust_rec="none")
        assert summary["rounds"][0]["search"] == search and "status" not in summary
        assert np.median(pose_errors(rigid, tmp_path / search)) < 2.5


def test_junk_does_not_derail_the_refinement_or_join_the_state(two_states, tmp_path):
    rng, images = np.random.default_rng(0), two_states.simulation.images.copy()
    junk = rng.random(len(images)) < 0.25
    images[junk] = rng.standard_normal(images[junk].shape) * 1.1
    images[np.flatnonzero(junk)[:10], 10:14, 10:14] = 300
    state = np.where(junk, -1, two_states.simulation.state)
    data = Simulated(tmp_path, replace(two_states.simulation, images=images, state=state), two_states.states)
    run("refine", data.unaligned, tmp_path / "run", reference=data.reference)
    figures = data.score(tmp_path / "run")
    assert np.median(pose_errors(data, tmp_path / "run")) < 2.5
    assert min(figures["precision"], figures["recall"]) > 0.9


def test_pure_noise_claims_nothing_beyond_the_shared_shells(rigid, tmp_path):
    noise = np.random.default_rng(0).standard_normal(rigid.simulation.images.shape, np.float32)
    data = Simulated(tmp_path, replace(rigid.simulation, images=noise), rigid.states)
    summary = run("refine", data.unaligned, tmp_path / "run", reference=data.reference)
    assert summary["status"] == "fallback" and summary["resolution_angstrom"] >= 40
    assert not summary["independent"] and "Do not trust" in (tmp_path / "run/report.html").read_text()


@pytest.mark.parametrize(
    "options",
    [
        {"robust_rec_start": 1, "robust_rec_period": 2},
        {"robust_rec_prior": 2.0, "robust_rec_period": 2},
        {"objfun_den": True},
        {"robust_rec_terminal_raw": False},
    ],
    ids=lambda options: next(iter(options)),
)
def test_schedules(options, two_states, tmp_path):
    summary = run("refine", two_states.posed, tmp_path, reference=two_states.reference, **options)
    searches = [search["iteration"] for search in summary["searches"]]
    assert summary["converged"] and searches[-1] == len(summary["rounds"])
    assert searches[0] == options.get("robust_rec_start", searches[0])
    assert searches[1] - searches[0] == options.get("robust_rec_period", 1)
    assert two_states.score(tmp_path)["precision"] > 0.95 and np.median(pose_errors(two_states, tmp_path)) < 2.5
    same = np.array_equal(mrcfile.read(tmp_path / "map.mrc"), mrcfile.read(tmp_path / "dominant.mrc"))
    assert same == ("robust_rec_terminal_raw" in options) == ("model-selected" in summary["map_label"])


@pytest.mark.parametrize(("name", "seed"), [("C7", 0), ("O", 0), ("I", 0), ("I", 1), ("I", 2), ("I", 3)])
def test_symmetric_molecules(name, seed, molecule, tmp_path):
    """The icosahedral one has no hand at the starting resolution, and must end with the reference's."""
    rng, operators = np.random.default_rng(seed), point_group(name).operators
    subunit = 0.5 * molecule.arm[::4] + np.array([45, 10, 30])
    volume = render((subunit @ operators).reshape(-1, 3), 48, 4.5)
    data = Simulated(tmp_path, simulate_particles(rng, [volume], [1], 600, 4.5, 0.15), [volume])
    summary = run("refine", data.unaligned, tmp_path / "run", reference=data.reference, symmetry=name)
    found = read_particles(tmp_path / "run/particles.star").poses.rotations
    assert np.quantile(angles_between(found, data.simulation.poses.rotations, operators), 0.9) < 4
    assert summary["status"] == "fallback"
