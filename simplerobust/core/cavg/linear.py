"""SIMPLE's classifier: a weighted score, and a threshold taken from the set's own two clusters."""

from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np

from simplerobust.core.cavg.clustering import Split, split
from simplerobust.core.cavg.decision import Decision
from simplerobust.core.cavg.features import CLIP_Z, FEATURES
from simplerobust.core.cavg.metrics import EPS, share_of
from simplerobust.core.types import Array

CONTEXTS = ("chunk", "pool")
_WEAKNESSES = (
    "few particles", "poor resolution", "off centre", "faint detail", "flat background", "low stored score",
    "noisy edge", "small area", "faint centre",
)  # fmt: skip


@dataclass(frozen=True)
class LinearModel:
    """The fields of a model file, in its order."""

    name: str
    context: str
    feature_policy: str  # only a label
    feature_weights: tuple[float, ...]
    boundary_margin: float
    min_score_separation: float
    otsu_min_offset: float
    otsu_max_offset: float
    cluster_rescue_margin: float
    min_accept_frac: float
    use_lowsep_otsu: bool
    use_otsu_window: bool
    use_cluster_rescue: bool
    enforce_min_accept_frac: bool

    @property
    def weights(self) -> Array:
        return unit_weights(np.array(self.feature_weights, float))


def unit_weights(weights: Array, active: Array | None = None) -> Array:
    """Not negative, zero unless active, and summing to 1. If none is positive, all active ones are equal."""
    active = np.ones(len(FEATURES), bool) if active is None else active
    weights = np.maximum(weights, 0) * active
    return weights / weights.sum() if weights.sum() > EPS else active / active.sum()


class Branch(IntEnum):
    """Where the threshold comes from."""

    LOW_SCORE_SEPARATION = 0  # there is none
    LOWSEP_OTSU = 1
    OTSU_WINDOW = 2
    CLUSTER_BOUNDARY = 3


def choose_branch(found: Split, model: Any) -> Array:
    """`model` has the fields of a `LinearModel`, which may be arrays of candidates."""
    sufficient, offset = found.otsu_separation >= model.min_score_separation, found.otsu - found.midpoint
    window = model.use_otsu_window & sufficient & (model.otsu_min_offset <= offset) & (offset <= model.otsu_max_offset)
    return np.where(
        (found.separation >= model.min_score_separation) & (not found.failure),
        np.where(window, Branch.OTSU_WINDOW.value, Branch.CLUSTER_BOUNDARY.value),
        np.where(model.use_lowsep_otsu & sufficient, Branch.LOWSEP_OTSU.value, Branch.LOW_SCORE_SEPARATION.value),
    )


def accept(found: Split, model: LinearModel, branch: Any, margin: Any, fraction: Any) -> tuple[Array, Array]:
    """The kept classes `(..., n)` and the thresholds `(...)`, for the last three arguments broadcast together."""
    scores = found.scores
    threshold = np.choose(branch, [scores.min() - EPS, found.otsu, found.otsu, found.midpoint - margin])
    rescue = np.where(model.use_cluster_rescue & (branch >= Branch.OTSU_WINDOW), model.cluster_rescue_margin, 0)
    keep = scores >= threshold[..., None] - np.maximum(rescue, 0)[..., None] * found.in_good
    least = fewest_kept(model, branch, fraction, len(scores))
    floor = np.where(keep.sum(-1) < least, np.sort(scores)[-least], np.inf)
    return keep | (scores >= floor[..., None]), np.minimum(threshold, floor)


def fewest_kept(model: LinearModel, branch: Any, fraction: Any, count: int) -> Array:
    """The floor holds on every branch; SIMPLE skips it after a low separation."""
    return np.clip(share_of(fraction, count), 1, count) * model.enforce_min_accept_frac


def decide(model: LinearModel, found: Split) -> Decision:
    """On the classes that passed the hard gates, without reasons."""
    nobody = np.zeros(len(found.scores), bool)
    if not len(nobody):
        return Decision(found.scores, nobody, nobody, found.clusters, [], 0.0, 0.0, found.failure)
    branch = Branch(int(choose_branch(found, model)))
    keep, chosen = accept(found, model, branch.value, model.boundary_margin, model.min_accept_frac)
    final, clusters, reason = float(chosen), found.clusters, found.failure or branch.name.lower()
    raw = (final, found.otsu, found.midpoint, found.midpoint)[branch]
    if branch == Branch.LOW_SCORE_SEPARATION:
        clusters = np.ones_like(clusters)
    elif keep.all():
        reason = "soft_threshold_accepts_all"
    elif branch == Branch.OTSU_WINDOW and not abs(final - found.otsu) <= EPS < abs(final - raw + model.boundary_margin):
        reason = Branch.CLUSTER_BOUNDARY.name.lower()
    return Decision(found.scores, keep, nobody, clusters, [], final, raw, reason)


def classify(model: LinearModel, z: Array, gates: list[str], threshold: float | None = None) -> Decision:
    """`gates` says why each class is a hard reject, if it is. A `threshold` replaces all of the model's controls."""
    hard = np.array(gates) != ""
    soft = decide(model, split(z[~hard], model.weights))
    if threshold is not None:
        soft = replace(soft, keep=soft.scores >= threshold, threshold=threshold, soft_reason="user_threshold")
    scores, keep, clusters = np.full(len(z), -CLIP_Z), ~hard, np.zeros(len(z), int)
    scores[~hard], keep[~hard], clusters[~hard] = soft.scores, soft.keep, soft.clusters
    reasons = [
        "" if kept else gate or "low score" + f": {_WEAKNESSES[shares.argmin()]}" * bool(shares.min() < 0)
        for kept, gate, shares in zip(keep, gates, z * model.weights, strict=True)
    ]
    return replace(soft, scores=scores, keep=keep, hard=hard, clusters=clusters, reasons=reasons)
