"""Agreement with a manual selection, and robust statistics."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from simplerobust.core.types import Array

EPS = 1e-6
COUNTS = ("tp", "fp", "tn", "fn")
RATES = ("precision", "recall", "specificity", "f1", "balanced_accuracy", "accuracy")


def _ratio(part: Any, whole: Any) -> Any:
    return part / np.maximum(whole, 1)


@dataclass(frozen=True)
class Confusion:
    """Counts, each a number or an array. Positive means kept, and a rate of no classes is 0."""

    tp: Any
    fp: Any
    tn: Any
    fn: Any

    @staticmethod
    def of(keep: Array, good: Array) -> Confusion:
        """Of selections `(..., n)`."""
        tp, fp = (keep & good).sum(-1), (keep & ~good).sum(-1)
        return Confusion(tp, fp, (~good).sum() - fp, good.sum() - tp)

    @staticmethod
    def scan(scores: Array, good: Array, thresholds: Array) -> Confusion:
        """Of keeping `scores >= threshold`, for each threshold."""
        fn, tn = (np.searchsorted(np.sort(scores[side]), thresholds) for side in (good, ~good))
        return Confusion(good.sum() - fn, (~good).sum() - tn, tn, fn)

    @property
    def precision(self) -> Any:
        return _ratio(self.tp, self.tp + self.fp)

    @property
    def recall(self) -> Any:
        return _ratio(self.tp, self.tp + self.fn)

    @property
    def specificity(self) -> Any:
        return _ratio(self.tn, self.tn + self.fp)

    @property
    def f1(self) -> Any:
        return _ratio(2 * self.tp, 2 * self.tp + self.fp + self.fn)

    @property
    def balanced_accuracy(self) -> Any:
        return (self.recall + self.specificity) / 2

    @property
    def accuracy(self) -> Any:
        return _ratio(self.tp + self.tn, self.tp + self.fp + self.tn + self.fn)

    def figures(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in (*COUNTS, *RATES)}


def auc(values: Array, good: Array) -> float:
    """The share of good-bad pairs that `values` puts in order. A tie counts half."""
    if good.all() or not good.any():
        return 0.5
    bad = np.sort(values[~good])
    below, not_above = np.searchsorted(bad, values[good]), np.searchsorted(bad, values[good] + EPS, "right")
    return float((below + not_above).mean() / (2 * len(bad)))


def median_and_spread(values: Array) -> tuple[Array, Array]:
    """Along the first axis. The spread is the median absolute deviation, scaled to a Gaussian's sigma."""
    if not len(values):
        return np.zeros(values.shape[1:]), np.zeros(values.shape[1:])
    median = np.median(values, axis=0)
    return median, 1.4826 * np.median(np.abs(values - median), axis=0)


def share_of(fraction: Any, total: Any) -> Any:
    """`fraction * total` rounded up. The product is in single precision, as SIMPLE's is."""
    return np.ceil(np.float32(fraction) * np.float32(total)).astype(np.int64)
