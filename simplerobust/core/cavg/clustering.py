"""Splitting a set in two: by k-medoids on its features, and by Otsu's rule on its scores."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.cavg.metrics import EPS
from simplerobust.core.types import Array

_FEWEST = 4
_ROUNDS = 10


@dataclass(frozen=True)
class Split:
    """Of the classes that passed the hard gates."""

    scores: Array
    clusters: Array  # 1 or 2
    in_good: Array
    failure: str = ""  # why there are no two clusters
    midpoint: float = 0.0  # between the clusters' mean scores
    separation: float = 0.0
    otsu: float = 0.0
    otsu_separation: float = -np.inf


def _two_medoids(distances: Array) -> tuple[Array, list[int]]:
    """Which rows are in the second cluster, and the medoids."""
    count = len(distances)
    second = np.ones(count, bool)
    second[np.argsort(distances[distances.sum(1).argmin()], kind="stable")[: -(-count // 2)]] = False
    for _ in range(_ROUNDS):
        medoids = [int(np.where(members, distances @ members, np.inf).argmin()) for members in (~second, second)]
        second, before = distances[medoids[1]] < distances[medoids[0]], second
        if (second == before).all() or not second.any():
            break
    return second, medoids


def _otsu(scores: Array) -> tuple[float, float]:
    """The middle of the gap that divides the scores best, and the difference of the two sides' means."""
    ordered, below = np.sort(scores), np.arange(1, len(scores))
    sums, above = ordered.cumsum(), len(scores) - below
    differences = (sums[-1] - sums[:-1]) / above - sums[:-1] / below
    merits = np.where(np.diff(ordered) > EPS, below * above * differences**2, -1)
    best = merits.argmax()
    return float(ordered[best : best + 2].mean()), float(differences[best]) if merits[best] > 0 else -np.inf


def split(z: Array, weights: Array) -> Split:
    scores, everyone = z @ weights, np.ones(len(z), bool)

    def failed(reason: str) -> Split:
        return Split(scores, everyone.astype(int), everyone, reason)

    if len(z) < _FEWEST:
        return failed("too_few_trainable" if len(z) else "no_trainable_after_hard")
    distances = np.zeros((len(z), len(z)))
    for column in z.T[weights > EPS]:
        distances += (column[:, None] - column) ** 2
    if np.sqrt(distances, out=distances).max() <= EPS:
        return failed("flat_feature_distances")
    second, medoids = _two_medoids(distances)
    if not second.any():
        return failed("invalid_two_cluster_result")
    means = scores[~second].mean(), scores[second].mean()
    leads = means[1] - means[0], 2 * second.sum() - len(z), scores[medoids[1]] - scores[medoids[0]]
    second_is_good = next((lead > 0 for lead in leads if abs(lead) > EPS), False)
    return Split(scores, second + 1, second == second_is_good, "", sum(means) / 2, abs(leads[0]), *_otsu(scores))
