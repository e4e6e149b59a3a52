"""Fits the weights to labelled sets: logistic regression in which no shortfall can raise a score."""

from __future__ import annotations

from typing import NamedTuple

__lazy_modules__ = ["scipy.optimize"]  # slow to import, and `apply` has no use for it

import numpy as np
from scipy.optimize import minimize

from simplerobust.core.cavg.general.model import logistic
from simplerobust.core.cavg.general.terms import ALLOWANCES, TERMS, design, usable
from simplerobust.core.types import Array

GOOD, BAD, UNLABELLED = 1, 0, -1
# How far a weight may stray for one unit of cost: allowances easily, and each term in keeping with its range.
_LEEWAY = np.array([3.0] * ALLOWANCES + [2 / min(term.limit, 2) for term in TERMS.values()])


class Lesson(NamedTuple):
    """The labelled, usable classes of one set."""

    design: Array
    good: Array
    weight: Array

    @staticmethod
    def of(values: Array, labels: Array, total: float | None = None) -> Lesson:
        """Good and bad classes weigh alike, unless one side is very few. `total` defaults to the number of labels."""
        measured = usable(values)
        labelled = labels[measured] != UNLABELLED
        good = labels[measured][labelled] == GOOD
        weight = 1 / np.maximum(np.where(good, good.sum(), (~good).sum()), 4)
        weight *= (len(good) if total is None else total) / max(weight.sum(), 1e-12)
        matrix = design(values[measured])[labelled] if measured.any() else np.empty((0, len(_LEEWAY)))
        return Lesson(matrix, good, weight)


def fit(lessons: list[Lesson], start: Array, stiffness: float | Array) -> tuple[float, ...]:
    """The weights of least log loss, with a Gaussian prior about `start`."""
    matrix, good, weight = map(np.concatenate, zip(*lessons, strict=True))

    def cost(weights: Array) -> tuple[float, Array]:
        logits, strayed = matrix @ weights, (weights - start) / _LEEWAY
        loss = weight @ (np.logaddexp(0, logits) - good * logits) + stiffness * strayed @ strayed / 2
        return loss, (weight * (logistic(logits) - good)) @ matrix + stiffness * strayed / _LEEWAY

    bounds = [(None, None)] * ALLOWANCES + [(0, None)] * len(TERMS)
    best = minimize(cost, start, jac=True, method="L-BFGS-B", bounds=bounds, options={"ftol": 1e-13, "gtol": 1e-8})
    return tuple(best.x.round(3).tolist())


def balanced_accuracy(keep: Array, labels: Array) -> float:
    """The mean of the share of good classes kept and the share of bad ones rejected, of those that exist."""
    shares = [np.mean(keep[labels == side] == side) for side in (GOOD, BAD) if np.any(labels == side)]
    return float(np.mean(shares)) if shares else np.nan
