"""Adapts a model to a user's choices, and scores that on choices which it did not see."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.cavg.general.fitting import UNLABELLED, Lesson, balanced_accuracy, fit
from simplerobust.core.cavg.general.model import GeneralModel
from simplerobust.core.cavg.general.terms import WEIGHTS, usable
from simplerobust.core.types import Array
from simplerobust.errors import InputError

# Which size is wanted is the user's to say, so the starting model has little hold on it.
_STIFFNESS = np.where(np.isin(WEIGHTS, ("small", "large")), 0.02, 0.3)
_FOLDS = 5


@dataclass(frozen=True)
class Adaptation:
    model: GeneralModel
    held_out: float  # mean balanced accuracy of adapted models on choices that they did not see
    before: float  # of the starting model, on the same choices
    method: str
    per_set: list[tuple[float, float]]  # before, and held out


def _adapted(model: GeneralModel, sets: list[tuple[Array, Array]]) -> GeneralModel:
    # The fit puts the boundary at one half, so the starting threshold moves into the base.
    start = np.array(model.weights)
    threshold = np.clip(model.threshold, 1e-3, 1 - 1e-3)
    start[0] -= np.log(threshold / (1 - threshold))
    return GeneralModel("general_adapted", fit([Lesson.of(*each) for each in sets], start, _STIFFNESS))


def _folds(labels: Array) -> Array:
    """Deals the good classes and the bad ones evenly."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    folds = np.empty(len(labels), int)
    folds[shuffled[np.argsort(labels[shuffled], kind="stable")]] = np.arange(len(labels)) % _FOLDS
    return folds


def _same(first: Array, second: Array) -> bool:
    """Whether two tables describe the same images, whatever their metadata and order."""
    first, second = np.sort(first[:, 0]), np.sort(second[:, 0])
    return len(first) == len(second) and np.allclose(first, second, atol=1e-3, equal_nan=True)


def adapt(model: GeneralModel, sets: list[tuple[Array, Array]]) -> Adaptation:
    """Each set is the features of all its classes, and their labels: 1 good, 0 bad, −1 none.

    Nothing is tuned on the held-out choices: the stiffness is fixed.
    """
    sets = [(values, np.asarray(labels)) for values, labels in sets]
    telling = [values for values, labels in sets if np.any(usable(values) & (labels != UNLABELLED))]
    if not telling:
        raise InputError("There is nothing to learn from: no usable class is marked as kept or rejected.")
    several = not all(_same(telling[0], values) for values in telling)
    per_set = []
    for values, labels in sets:
        if several:
            keep = _adapted(model, [each for each in sets if not _same(each[0], values)]).judge(values).keep
        else:
            keep, folds = np.zeros(len(labels), bool), _folds(labels)
            for fold in range(_FOLDS):
                taught = _adapted(model, [(values, np.where(folds == fold, UNLABELLED, labels))])
                keep[folds == fold] = taught.judge(values).keep[folds == fold]
        per_set.append((balanced_accuracy(model.judge(values).keep, labels), balanced_accuracy(keep, labels)))
    before, held_out = np.nanmean(per_set, axis=0)
    method = "each table left out in turn" if several else f"{_FOLDS}-fold cross-validation within the table"
    return Adaptation(_adapted(model, sets), float(held_out), float(before), method, per_set)
