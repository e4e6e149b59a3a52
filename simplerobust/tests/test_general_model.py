"""The general class-average model, on simulated sets."""

import json
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import ndimage

from simplerobust.core.cavg.general import FEATURES, GeneralModel, adapt, measure
from simplerobust.core.cavg.general.fitting import balanced_accuracy
from simplerobust.core.simulate.classes import JUNK, Conditions, example_classes, simulate_classes
from simplerobust.core.simulate.shapes import BUILDS
from simplerobust.errors import InputError

MODEL = GeneralModel.shipped()
SIZE = list(FEATURES).index("size")


def judge(*arguments, **options):
    measured = measure(*arguments, **options)
    return MODEL.judge(measured.values, measured.faults)


def simulate(seed, count, good_share, **conditions):
    return simulate_classes(np.random.default_rng(seed), Conditions(**conditions), count, good_share)


@pytest.fixture(scope="module")
def classes():
    return example_classes()


@pytest.fixture(scope="module")
def verdict(classes):
    return judge(classes.images, classes.population, classes.resolution)


def test_simulation_is_seeded_and_labelled(classes):
    assert np.array_equal(example_classes().images, classes.images)
    assert not np.array_equal(example_classes(seed=1).images, classes.images)
    assert classes.good.sum() == 12 and set(classes.kind) <= {"good", *JUNK}
    assert classes.resolution.min() >= 2 * classes.pixel_size - 1e-9


def test_every_rejection_has_a_reason(classes, verdict):
    assert balanced_accuracy(verdict.keep, classes.good) >= 0.9
    assert [bool(reason) for reason in verdict.reasons] == list(~verdict.keep)
    strict = MODEL.judge(measure(classes.images).values, threshold=1.0)
    assert not strict.keep.any() and all(strict.reasons)


@pytest.mark.parametrize(
    ("spoil", "reason"),
    [
        (lambda image: ndimage.gaussian_filter(image, 2.5), "blurrier"),
        (lambda image: image + np.random.default_rng(0).normal(0, 0.4, image.shape), "nois"),
        (lambda image: np.roll(image, 17, axis=1), "far from the centre"),
    ],
)
def test_the_reason_names_the_damage(spoil, reason):
    images = simulate(3, 12, 1, mask=None).images
    images[0] = spoil(images[0])
    result = judge(images)
    assert reason in result.reasons[0] and result.keep[1:].all()


@settings(max_examples=20)
@given(st.floats(-30, 30), st.floats(-50, 50), st.sampled_from([1, -1]), st.permutations(range(24)))
def test_grey_scale_and_order_change_nothing(classes, verdict, exponent, offset, sign, order):
    images = ((sign * classes.images[order] + offset) * 10.0**exponent).astype(np.float32)
    measured = measure(images, classes.population[order], classes.resolution[order])
    result = MODEL.judge(measured.values)
    assert measured.inverted == (sign < 0)
    assert np.array_equal(result.keep, verdict.keep[order])
    assert result.score == pytest.approx(verdict.score[order], abs=2e-3)


def test_each_class_may_have_its_own_grey_scale_and_hand(classes, verdict):
    low, high = (f(classes.images, axis=(1, 2), keepdims=True) for f in (np.min, np.max))
    images = np.rint(255 * (classes.images - low) / (high - low)).astype(np.uint8).transpose(0, 2, 1)
    assert np.array_equal(judge(images, classes.population, classes.resolution).keep, verdict.keep)


def test_a_stated_sign_wins(classes):
    assert measure(classes.images, sign=-1).inverted
    assert not judge(classes.images, sign=-1).keep.any()


@pytest.mark.parametrize(
    ("pixel", "everywhere", "reason"),
    [
        (0, True, "empty"),
        (7.5, True, "empty"),
        (np.nan, False, "NaN"),
        (np.inf, False, "infinite"),
        (-np.inf, True, "infinite"),
    ],
)
def test_an_unusable_class_disturbs_no_other(classes, verdict, pixel, everywhere, reason):
    spoilt = classes.images[0].copy()
    spoilt[... if everywhere else (5, 9)] = pixel
    images = np.insert(classes.images, 4, spoilt, axis=0)
    before = images.copy()
    result = judge(images, np.insert(classes.population, 4, 10**6), np.insert(classes.resolution, 4, 2))
    assert not result.keep[4] and reason in result.reasons[4]
    assert np.array_equal(np.delete(result.score, 4), verdict.score)
    assert np.array_equal(images, before, equal_nan=True)


def test_a_set_with_no_usable_class():
    assert judge(np.zeros((3, 32, 32))).reasons == ["the image is empty"] * 3


def test_metadata_may_be_shares_placeholders_or_partly_missing(classes, verdict):
    images, population, resolution = classes.images, classes.population.astype(float), classes.resolution.copy()
    assert judge(images, population / population.sum(), resolution).score == pytest.approx(verdict.score)
    for placeholder in (0, 100, np.nan):
        assert np.array_equal(judge(images, *np.full((2, 24), placeholder)).score, judge(images).score)
    first, *others = np.flatnonzero(verdict.keep)[:4]
    population[first], population[others[0]], resolution[others] = 0, np.nan, (np.inf, 999, 0)
    result = judge(images, population, resolution)
    assert result.reasons[first] == "the class has no particles" and result.keep[others].all()


def test_a_resolution_that_most_classes_share_still_counts():
    """D9: a spread of zero must not silence a feature."""
    images, resolution = simulate(4, 10, 1).images, np.r_[40.0, np.full(9, 12.0)]
    assert judge(images, None, resolution).score[0] < judge(images, None, resolution[::-1]).score[0]


def test_a_rare_good_view_is_kept(classes, verdict):
    population, best = classes.population.copy(), verdict.score.argmax()
    population[best] = 5
    assert judge(classes.images, population).keep[best]


@pytest.mark.parametrize("build", BUILDS)
def test_a_clean_set_is_not_split(build):
    """D6."""
    assert judge(simulate(5, 20, 1, build=build).images).keep.mean() >= 0.95


def test_nearly_all_junk():
    sets = [simulate(seed, 50, 0.04) for seed in range(3)]
    keep, good = np.hstack([[judge(each.images).keep, each.good] for each in sets])
    assert keep[good].all() and keep[~good].mean() <= 0.05


@pytest.mark.parametrize("count", [1, 3, 30])
def test_noise_is_rejected_with_nothing_to_compare_it_with(count):
    noise = np.random.default_rng(count).standard_normal((count, 64, 64))
    assert not judge(noise).keep.any()
    assert not judge(ndimage.gaussian_filter(noise, (0, 2, 2))).keep.any()


def test_sets_of_1_3_and_1000(classes, verdict):
    best, worst = verdict.score.argmax(), verdict.score.argmin()
    assert judge(classes.images[[best]]).keep.all()
    assert list(judge(classes.images[[worst, best, worst]]).keep) == [False, True, False]
    rows = np.arange(1000) % 24
    assert np.array_equal(judge(classes.images[rows]).keep, judge(classes.images).keep[rows])


@given(st.integers(16, 41), st.integers(1, 4), st.sampled_from([0.002, 0.1, 1]), st.integers(0, 99))
def test_any_images_get_a_score(box, count, filled, seed):
    rng = np.random.default_rng(seed)
    images = rng.standard_cauchy((count, box, box)) * (rng.random((count, box, box)) < filled)
    score = judge(images).score
    assert np.all((score >= 0) & (score <= 1))


@pytest.mark.parametrize("shape", [(3, 8, 8), (3, 32, 48), (32, 32)])
def test_other_shapes_are_refused(shape):
    with pytest.raises(InputError, match="square and at least 16"):
        measure(np.ones(shape))


def test_model_round_trip():
    model = replace(MODEL, name='my "own"', threshold=0.3)
    assert GeneralModel.from_json(model.to_json()) == model


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda stored: stored.update(format_version=2), "format version 2"),
        (lambda stored: stored.update(colour=1), "unknown key: colour"),
        (lambda stored: stored.update(threshold="high"), "threshold must be a number"),
        (lambda stored: stored.update(weights=[]), "names and values"),
        (lambda stored: stored["weights"].pop("blurrier"), "lacks a weight: blurrier"),
        (lambda stored: stored["weights"].update(blurrier=-1), "blurrier must be a number from 0"),
        (lambda stored: stored["weights"].update(base=np.nan), "base must be a number"),
    ],
)
def test_a_faulty_model_is_refused_by_cause(edit, cause):
    stored = json.loads(MODEL.to_json())
    edit(stored)
    with pytest.raises(InputError, match=cause):
        GeneralModel.from_json(json.dumps(stored))


@pytest.fixture(scope="module")
def picky():
    """The choices of a user who wants the large views only."""
    sets = [simulate(seed, 40, 0.75, build="elongated", variety=0.12) for seed in range(4)]
    values = [measure(each.images).values for each in sets]
    return [(v, (each.good & (v[:, SIZE] > -0.2)).astype(int)) for v, each in zip(values, sets, strict=True)]


def test_adapting_learns_a_taste_that_carries_to_a_new_set(picky):
    result = adapt(MODEL, picky[:3])
    values, labels = picky[3]
    before, after = (balanced_accuracy(model.judge(values).keep, labels) for model in (MODEL, result.model))
    assert after > before + 0.1 and result.held_out > result.before + 0.1
    assert result.per_set[0][1] == balanced_accuracy(
        adapt(MODEL, picky[1:3]).model.judge(picky[0][0]).keep, picky[0][1]
    )


def test_a_table_given_twice_is_not_its_own_held_out_test(picky):
    once, twice = adapt(MODEL, picky[:1]), adapt(MODEL, [picky[0], tuple(each[::-1] for each in picky[0])])
    assert "cross-validation" in once.method and twice.method == once.method
    assert adapt(MODEL, [picky[0], picky[0], picky[1]]).per_set[0] == adapt(MODEL, picky[:2]).per_set[0]


def test_random_choices_score_chance_when_held_out(picky):
    rng = np.random.default_rng(0)
    trials = [[(values, rng.integers(2, size=40))] for values, _ in picky * 4]
    results = [adapt(MODEL, trial) for trial in trials]
    seen = [balanced_accuracy(r.model.judge(v).keep, y) for r, [(v, y)] in zip(results, trials, strict=True)]
    held_out = np.mean([result.held_out for result in results])
    assert held_out == pytest.approx(0.5, abs=0.05) and held_out < np.mean(seen) - 0.03


def test_few_choices_do_no_harm_and_none_are_refused(classes):
    values, labels = measure(classes.images).values, np.full(24, -1)
    with pytest.raises(InputError, match="nothing to learn"):
        adapt(MODEL, [(values, labels)])
    labels[:3] = classes.good[:3]
    assert np.array_equal(adapt(MODEL, [(values, labels)]).model.judge(values).keep, MODEL.judge(values).keep)
