"""What earlier releases stored opens, and gives what it gave."""

import mrcfile
import numpy as np
import pytest

from simplerobust import jobs
from simplerobust.core.imaging.rotations import angles_between
from simplerobust.formats.cavg.models import load_model, model_weights
from simplerobust.formats.half_sets import half_sets
from simplerobust.formats.particles import read_particles
from simplerobust.summary import read_summary
from simplerobust.tests.frozen import thaw
from simplerobust.tests.helpers import assert_same_state, run

REFINEMENT = {"reference": "data/reference.mrc", "max_rounds": 4, "resume": True}


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(thaw(tmp_path))


def test_a_finished_run_stays_as_it_is_and_gets_its_report(tmp_path):
    before = {path: path.read_bytes() for path in (tmp_path / "finished").iterdir()}
    summary = run("refine", "data/particles.star", "finished", **REFINEMENT)
    assert summary["dominant"]["particles"] == len(read_particles(tmp_path / "finished/dominant_particles.star").table)
    assert all(path.read_bytes() == content for path, content in before.items())
    report = (tmp_path / "finished/report.html").read_text(encoding="utf-8")
    assert "67% of the population" in report and report.count("data:image/png") >= 6


def test_a_finished_runs_particles_give_its_map_again():
    run("reconstruct", "finished/particles.star", "again")
    ours, theirs = (mrcfile.read(f"{folder}/half1.mrc") for folder in ("again", "finished"))
    assert np.abs(ours - theirs).max() < 1e-3 * theirs.max()


def test_a_checkpoint_goes_on_to_the_finished_runs_result(tmp_path):
    summary = run("refine", "data/particles.star", "stopped", **REFINEMENT)
    assert "Resumed from a checkpoint in round 2." in summary["notes"]
    assert_same_state(tmp_path / "stopped", tmp_path / "finished", 1e-3)


def test_a_checkpoint_goes_on_when_its_particles_are_now_split_otherwise(tmp_path, monkeypatch):
    def regrouped(*arguments):
        return np.random.default_rng(0).permutation(half_sets(*arguments))

    monkeypatch.setattr("simplerobust.formats.particles.half_sets", regrouped)
    summary = run("refine", "data/particles.star", "stopped", **REFINEMENT)
    now, then = (read_particles(tmp_path / f"{name}/particles.star") for name in ("stopped", "finished"))
    assert "Resumed from a checkpoint in round 2." in summary["notes"] and summary["rounds"][1]["turn_degrees"] < 10
    assert np.median(angles_between(now.poses.rotations, then.poses.rotations, np.eye(3)[None])) < 2


@pytest.mark.parametrize("kind", ["general", "linear"])
def test_a_learned_model_gives_the_same_scores(kind, tmp_path):
    settings = jobs.CavgApplySettings(classes="data/classes.mrcs", model=f"{kind}_learn/model.txt", output="again")
    now, then = jobs.cavg_apply(settings), read_summary(tmp_path / f"{kind}_apply")
    assert now["selected"] == then["selected"]
    assert np.allclose(*([row["score"] for row in each["classes"]] for each in (now, then)), atol=1e-4)


@pytest.mark.parametrize("kind", ["general", "linear"])
def test_an_analysis_table_teaches_the_same_model(kind):
    jobs.cavg_learn(jobs.CavgLearnSettings(tables=f"{kind}_analysis", output="again"))
    now, then = (model_weights(load_model(f"{folder}/model.txt")) for folder in ("again", f"{kind}_learn"))
    assert now == pytest.approx(then, abs=1e-4)
