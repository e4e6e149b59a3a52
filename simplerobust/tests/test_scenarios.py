"""The estimator from outside, on images that RELION projected."""

import pytest

from simplerobust.tests.helpers import run, scenario_score


@pytest.mark.parametrize(
    ("arguments", "selection", "arm_fsc"),
    [
        (["two_state", "--junk", "0.2"], 0.90, 0.98),
        (["three_state"], 0.88, 0.98),
        (["narrow_minority"], 0.93, 0.94),
        (["view_bias"], 0.80, 0.975),
        (["continuum"], 0.95, 0.96),
    ],
    ids=lambda value: value[0] if isinstance(value, list) else "",
)
def test_dominant_state(arguments, selection, arm_fsc, scenario, shared, tmp_path):
    folder = scenario(*arguments, "--seed", "11")
    summary = run("dominant", folder / "particles.star", tmp_path)
    figures = scenario_score(shared, folder, tmp_path)
    assert summary["status"] == "accepted" and summary["trusted"]
    assert summary["state_count"] == {"three_state": 3, "continuum": 1}.get(arguments[0], 2)
    assert summary["junk_share"] == pytest.approx(0.2 * ("--junk" in arguments), abs=0.03)
    assert min(figures["precision"], figures["recall"]) >= selection
    assert figures["arm_fsc"] >= arm_fsc and abs(figures["impurity"]) <= 0.05
    assert ("mass disagree" in (tmp_path / "report.html").read_text()) == (arguments[0] == "view_bias")


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        (["rigid"], "no_modes"),
        (["rigid", "--pose-error", "6"], "single_basin"),
        (["two_state", "--junk", "0.55"], "junk_basin"),
    ],
    ids=["rigid", "pose_error", "junk"],
)
def test_no_invented_state(arguments, reason, scenario, tmp_path):
    summary = run("dominant", scenario(*arguments, "--seed", "12") / "particles.star", tmp_path)
    assert summary["fallback_reason"] == reason


def test_refinement_without_poses(scenario, shared, tmp_path):
    folder = scenario("two_state", "--seed", "13")
    run("refine", folder / "unaligned.star", tmp_path, reference=folder / "reference.mrc")
    figures = scenario_score(shared, folder, tmp_path, "--poses", tmp_path / "particles.star")
    assert figures["arm_fsc"] >= 0.98 and abs(figures["impurity"]) <= 0.06
    assert min(figures["precision"], figures["recall"]) >= 0.90
    assert figures["pose_error_median"] < 2 and figures["pose_error_over_10"] < 0.03


def test_a_run_of_faint_particles_that_is_cut_short_is_not_trusted(scenario, tmp_path):
    """`make study` runs such sets to the end."""
    folder = scenario("two_state", "--snr", "0.03", "--seed", "14", "--particles", "5000")
    settings = {"reference": folder / "reference.mrc", "max_rounds": 4, "robust_rec": "none"}
    summary = run("refine", folder / "unaligned.star", tmp_path, **settings)
    assert not summary["aligned"] and not summary["trusted"] and summary["verdict"][0].startswith("Do not trust")
