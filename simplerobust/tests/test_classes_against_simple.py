"""SIMPLE's own outputs, and the defects in which we differ from it."""

import json
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from simplerobust.core.cavg import diagnostics, primitives
from simplerobust.core.cavg.features import Evidence
from simplerobust.core.cavg.learn import Search, TrainingSet
from simplerobust.core.cavg.linear import classify
from simplerobust.core.cavg.measurements import MEASUREMENT
from simplerobust.formats.cavg.classes import read_classes
from simplerobust.formats.cavg.models import load_model, model_text
from simplerobust.formats.cavg.tables import ANALYSIS_TABLE, FEATURE_TABLE
from simplerobust.tests.class_helpers import CHUNK, POOL, assert_same_text, cavg, read_table, write_stack

SETS = ["betagal", "constructed_a", "ribosome"]


@pytest.fixture
def golden(shared):
    return shared / "reference/cavg"


@pytest.fixture
def run(golden, tmp_path):
    def job(name, kind, model, edit=None, **settings):
        lengths, stack = json.loads((golden / name / "params.json").read_text()), golden / name / "classes.mrcs"
        if edit:
            stack = write_stack(tmp_path / "edited.mrcs", edit(read_classes(stack, None, []).images))
        settings = {"pixel_size": lengths["smpd"], "mask_diameter": lengths["mskdiam"], "model": model} | settings
        settings |= {"metadata": golden / name / "classes.csv", "dataset_id": name, "overwrite": True}
        return cavg(kind, stack, tmp_path / "run", **settings)

    return job


def assert_same_rows(ours, theirs):
    ours, theirs = read_table(ours), read_table(theirs)
    pd.testing.assert_frame_equal(ours, theirs, rtol=0, atol=1e-3)


@pytest.mark.parametrize("name", SETS)
@pytest.mark.parametrize("model", [CHUNK, POOL])
def test_analysis_tables_are_simples(name, model, run, golden, tmp_path):
    def comments(path):
        """Not the features' descriptions, which are worded anew, nor our own block."""
        lines = [line for line in path.read_text().splitlines() if line[0] == "#" and "general_f" not in line]
        return [line.rpartition(",")[0] if "feature_inventory," in line else line for line in lines]

    run(name, "analyze", model)
    paths = tmp_path / "run" / ANALYSIS_TABLE, golden / name / f"corrected/analysis_{model.split('_')[0]}.txt"
    assert_same_rows(*paths)
    assert_same_text(*map(comments, paths), 1e-3)


@pytest.mark.parametrize("name", SETS)
def test_feature_tables_are_simples(name, run, golden, tmp_path):
    run(name, "apply", CHUNK)
    assert_same_rows(tmp_path / "run" / FEATURE_TABLE, golden / name / "corrected/features_chunk.txt")


@pytest.mark.parametrize("name", SETS)
def test_the_rule_engine_is_simples(name, run, golden):
    rules = pd.read_csv(golden / name / "corrected/rules.csv")
    for tier, column in {"pass1": "pass1", "pass2": "pass2", "ref": "ref", "match": "ref"}.items():
        classes = pd.DataFrame(run(name, "apply", f"microchunk_{tier}")["classes"])
        assert classes["state"].tolist() == rules[f"state_{column}"].tolist()
        for words, rule in ("particles", f"pop_{column}"), ("resolution", "res"), ("density", "mask"):
            assert rules[f"rej_{rule}"][classes["reason"].str.contains(words)].all()
        assert rules[f"rej_locvar_{column}"][classes["reason"].str.contains("variance")].all()


def test_every_decision_path_is_simples(golden):
    paths = sorted((golden / "branches").iterdir())
    assert len(paths) == 12
    for path in paths:
        table, model = read_table(path), load_model(CHUNK if path.name.startswith("chunk") else POOL)
        facts = dict(line[2:].split("=", 1) for line in path.read_text().splitlines()[:29])
        z, gates = table.filter(regex="^z_").to_numpy(), table["hard_reject"].map({"T": "gate", "F": ""}).tolist()
        decision = classify(model, z, gates)
        assert decision.keep.tolist() == table["state"].tolist(), path
        assert decision.clusters.tolist() == table["quality_cluster"].tolist(), path
        assert (decision.soft_decision, decision.soft_reason) == (facts["soft_decision"], facts["soft_reason"])
        thresholds = [float(facts[f"{kind}_score_threshold"]) for kind in ("raw", "current")]
        assert [decision.raw_threshold, decision.threshold] == pytest.approx(thresholds, abs=2e-5)
        assert decision.scores == pytest.approx(table["quality_score"], abs=1e-5)


@pytest.mark.parametrize("context", ["chunk", "pool"])
def test_presets_learned_models_and_learn_reports_are_simples(context, golden, tmp_path):
    preset = f"{context}_default_v2"
    cavg("learn", golden / "learn/filetab.txt", tmp_path, model=preset)
    assert (tmp_path / "model.txt").read_text() == (golden / f"learn/learned_{context}.txt").read_text()
    reports = tmp_path / "cavgs_quality_learn_report.txt", golden / f"learn/report_{context}.txt"
    assert_same_text(*(path.read_text().splitlines() for path in reports), 1e-5)
    theirs = (golden / f"models/{preset}.txt").read_text()
    assert_same_text(model_text(load_model(preset)).splitlines(), theirs.splitlines(), 1e-7)


@pytest.mark.parametrize("count", [285, 286, 1000])
@pytest.mark.parametrize("fraction", [0.005, 0.0035, 0.0025])
def test_d3_many_equal_classes_pass_the_population_gate(count, fraction):
    pop = np.append(np.full(count, 100.0), 10)
    small = Evidence(np.zeros(len(pop), MEASUREMENT), pop, pop, pop).too_small(fraction)
    assert small.tolist() == [False] * count + [True]


def test_d5_the_pools_floor_holds_after_a_low_separation():
    z = np.random.default_rng(0).normal(size=(100, 9))
    model = replace(load_model(POOL), min_score_separation=0.6)
    free, floored = (classify(replace(model, enforce_min_accept_frac=on), z, [""] * 100) for on in (False, True))
    assert free.soft_reason == floored.soft_reason == "lowsep_otsu" and free.keep.sum() < 70
    assert floored.keep.sum() == 95 and floored.scores[floored.keep].min() > floored.scores[~floored.keep].max()


@pytest.mark.parametrize("model", [CHUNK, POOL, "microchunk_pass1"])
@pytest.mark.parametrize("edit", [lambda x: x * 1e-3, lambda x: x * 1e-9, lambda x: 3e4 - 1e3 * x])
def test_d7_scale_offset_and_sign_change_nothing(model, edit, run):
    clean, edited = (pd.DataFrame(run("betagal", "apply", model, each)["classes"]) for each in (None, edit))
    assert clean["state"].any()
    pd.testing.assert_frame_equal(clean, edited, atol=2e-3)


def test_d8_a_mask_as_wide_as_the_box_leaves_an_edge(run, tmp_path):
    ratios = []
    for diameter in 130, 170:
        run("constructed_a", "apply", POOL, mask_diameter=diameter)
        table = read_table(tmp_path / "run" / FEATURE_TABLE)
        ratios.append(table["raw_log_center_edge_snr"])
    usable = ratios[0] > -20
    assert ratios[1].max() < 3 and np.corrcoef(ratios[0][usable], ratios[1][usable])[0, 1] > 0.95


@given(st.integers(0, 2**32 - 1), st.integers(16, 45), st.floats(0.8, 9))
def test_the_primitives_follow_their_definitions_in_any_box(seed, box, pixel_size):
    image = np.random.default_rng(seed).normal(size=(box, box)).astype(np.float32)
    smooth = primitives.LowPass(image[None], pixel_size, 10)
    radius = np.hypot(*np.meshgrid(*[np.fft.fftfreq(box, 1 / box)] * 2))
    gain = (1 + np.cos(np.pi * np.clip((radius - smooth.cutoff + 10) / 10, 0, 1))) / 2
    expected = np.fft.ifft2(np.fft.fft2(image) * gain).real
    assert smooth.images[0] == pytest.approx(expected, abs=1e-5)
    for y, x in (0, 0), (box // 2, box - 3):
        window = expected[max(y - 10, 0) : y + 11, max(x - 10, 0) : x + 11]
        assert smooth.local_variance()[0, y, x] == pytest.approx(window.var(ddof=1), abs=1e-5)

    mask, inside = image > 0.8, primitives.disc(box, box / 3)
    regions, (labels, count) = (
        primitives.Regions.of(np.array([mask, mask]), inside),
        ndimage.label(mask, np.ones((3, 3))),
    )
    assert regions.image.tolist() == [0] * count + [1] * count
    for at in range(count):
        pixels = np.argwhere(labels == at + 1)
        centre = pixels.mean(0)
        truth = len(pixels), np.hypot(*centre - box // 2), np.hypot(*(pixels - centre).T).max()
        found = regions.area[count + at], regions.displacement[count + at], regions.reach[count + at]
        assert np.allclose(found, truth) and regions.outside[count + at] == (~inside[labels == at + 1]).sum()


@pytest.mark.parametrize("preset", [CHUNK, POOL])
def test_the_search_scores_each_candidate_as_the_classifier_does(preset):
    rng, sets = np.random.default_rng(3), []
    for count, share, gap in (40, 0.5, 1), (30, 0.7, 0.1), (25, 1, 0), (12, 0, 0), (3, 0.5, 1):
        good = rng.random(count) < share
        sets.append(TrainingSet("set", rng.normal(gap * good[:, None], size=(count, 9)), good, count, 0))
    search = Search(load_model(preset), sets)
    for index in rng.integers(search.scores.size, size=60):
        assert diagnostics.macro_score(search.candidate(index), search) == pytest.approx(search.scores.flat[index])
