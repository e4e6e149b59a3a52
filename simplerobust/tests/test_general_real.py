"""The general class-average model, on real sets."""

from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from simplerobust.core.cavg.general import GeneralModel, measure
from simplerobust.core.cavg.general.fitting import BAD

MODEL = GeneralModel.shipped()


@pytest.fixture(scope="module")
def recipe(shared):
    from benchmarks import general_model

    with threadpool_limits(1):
        yield general_model


@pytest.fixture(scope="module")
def sets(recipe):
    return recipe.real_sets()


def check_accuracy(recipe, pairs):
    mixed = [recipe.accuracy(model, each) for model, each in pairs if BAD in each.labels]
    clean = [recipe.accuracy(model, each) for model, each in pairs if BAD not in each.labels]
    assert (len(mixed), len(clean)) == (8, 2)
    assert np.mean(mixed) >= 0.93 and min(clean) >= 0.95


def test_each_molecule_left_out(recipe, sets):
    """The shipped model's recipe, with an eighth of its simulated sets."""
    models = recipe.train_all(sets, recipe.SIMULATED_SETS // 8)
    assert models["betagal"] != models["nothing"]
    check_accuracy(recipe, [(models[each.molecule], each) for each in sets])
    check_accuracy(recipe, [(models[each.molecule], each.bare()) for each in sets])


@pytest.mark.parametrize("alteration", ["bare", "masked", "nearly_all_junk"])
def test_shipped_model(recipe, sets, alteration):
    check_accuracy(recipe, [(MODEL, getattr(each, alteration)()) for each in sets])


def test_grey_scale_and_order_change_nothing(recipe, sets):
    for each in sets:
        order = np.random.default_rng(0).permutation(len(each.labels))
        altered = replace(each, images=0.02 - 0.001 * each.images).only(order)
        assert np.array_equal(recipe.kept(MODEL, altered), recipe.kept(MODEL, each)[order]), each.name
        assert not measure(each.images).inverted


@pytest.mark.parametrize("factor", [0.5, 2])
def test_sampling_changes_little(recipe, sets, factor):
    """D4."""
    for each in sets:
        assert np.mean(recipe.kept(MODEL, each.resampled(factor)) != recipe.kept(MODEL, each)) <= 0.05, each.name
