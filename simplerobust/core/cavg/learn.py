"""Learning a `LinearModel` from manual selections, by SIMPLE's grid search."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import numpy as np

from simplerobust.core.cavg.clustering import split
from simplerobust.core.cavg.features import FEATURES
from simplerobust.core.cavg.linear import Branch, LinearModel, accept, choose_branch, unit_weights
from simplerobust.core.cavg.metrics import EPS, Confusion, auc
from simplerobust.core.types import Array
from simplerobust.errors import InputError

BALANCED, GOOD_ONLY, BAD_ONLY = "balanced", "trainable_good_only", "trainable_bad_only"
BLOCKED, NOTHING_TRAINABLE = "skip_hard_gate_blocked", "skip_no_trainable"
RECALL_FLOOR, RECALL_PENALTY = 0.95, 3.0

_FAMILIES = [(), ("score",), ("signal",), ("score", "signal")]
POLICIES = {
    "_".join(["microchunk", *["plus"] * bool(added), *added]): np.array(
        [family in ("microchunk", *added) for family, _ in FEATURES.values()]
    )
    for added in _FAMILIES
}
SEPARATIONS = (0.05, 0.10, 0.15, 0.20, 0.30)
_CHUNK_MARGINS = (-0.6, -0.5, -0.4, -0.3, -0.25, -0.15, -0.05, 0.0, 0.05, 0.1, 0.15, 0.2, 0.25, 0.3, 0.4, 0.5)
MARGINS = {
    "chunk": _CHUNK_MARGINS,
    "pool": (*_CHUNK_MARGINS, *(tenths / 10 for tenths in range(6, 21)), 2.25, 2.5, 2.75, 3.0, 3.5, 4.0),
}
MIN_OFFSETS = (0.05, 0.10, 0.15, 0.25, 0.35)
MAX_OFFSETS = (0.40, 0.50, 0.65)
POOL_FRACTIONS = (0.5, 0.6, 0.65, 0.7, 0.8, 0.85, 0.9, 0.925, 0.95, 0.975, 1.0)


@dataclass(frozen=True)
class TrainingSet:
    """`z` and `good` are of the classes that passed the hard gates."""

    name: str
    z: Array
    good: Array
    classes: int
    good_lost: int  # to the hard gates

    @staticmethod
    def of(name: str, z: Array, hard: Array, good: Array) -> TrainingSet:
        return TrainingSet(name, z[~hard], good[~hard], len(z), int((good & hard).sum()))

    @cached_property
    def role(self) -> str:
        if self.good.any():
            return GOOD_ONLY if self.good.all() else BALANCED
        return BLOCKED if self.good_lost else BAD_ONLY if len(self.good) else NOTHING_TRAINABLE

    @property
    def scored(self) -> bool:
        return self.role in (BALANCED, GOOD_ONLY, BAD_ONLY)

    def score(self, counts: Confusion) -> Any:
        if self.role == GOOD_ONLY:
            return counts.recall - RECALL_PENALTY * np.maximum(0, RECALL_FLOOR - counts.recall)
        return counts.specificity if self.role == BAD_ONLY else counts.balanced_accuracy if self.scored else 0.5


def pooled_auc(sets: Sequence[TrainingSet]) -> Array:
    """Of each feature, over the sets that have both good and bad classes."""
    balanced = [each for each in sets if each.role == BALANCED]
    if not balanced:
        return np.full(len(FEATURES), 0.5)
    good = np.concatenate([each.good for each in balanced])
    return np.array([auc(column, good) for column in np.concatenate([each.z for each in balanced]).T])


class Search:
    """The macro score of every candidate. Axes: policy, separation, margin, low-separation Otsu, window, fraction."""

    def __init__(self, base: LinearModel, sets: Sequence[TrainingSet]) -> None:
        if not any(each.role == BALANCED for each in sets):
            raise InputError("No table has both good and bad classes that pass the hard gates: nothing can be learnt.")
        self.base, self.sets = base, sets
        self.auc = pooled_auc(sets)
        self.weights = [unit_weights(self.auc - 0.5, active) for active in POLICIES.values()]
        self.margins = MARGINS[base.context]
        self.fractions = POOL_FRACTIONS if base.context == "pool" else (base.min_accept_frac,)
        windows = [(base.otsu_min_offset, base.otsu_max_offset)]
        windows += [(low, high) for low in MIN_OFFSETS for high in MAX_OFFSETS]
        separation, margin, lowsep, window, fraction = np.ix_(
            SEPARATIONS, self.margins, range(2), range(len(windows)), self.fractions
        )
        low, high = np.transpose(windows)[:, window]
        self._grid = SimpleNamespace(
            min_score_separation=separation, boundary_margin=margin, use_lowsep_otsu=lowsep > 0,
            use_otsu_window=window > 0, otsu_min_offset=low, otsu_max_offset=high, min_accept_frac=fraction,
        )  # fmt: skip
        scored = [each for each in sets if each.scored]
        self.scores = np.array([sum(self._scores(each, weights) for each in scored) for weights in self.weights])
        self.scores /= len(scored)
        self.score = float(self.scores.max())
        self.ties = np.flatnonzero(self.scores >= self.score - EPS)
        distances = self._distances(self.controls(self.ties))
        self.model = self.candidate(self.ties[np.argmax(distances <= distances.min() + EPS)])

    def _scores(self, training: TrainingSet, weights: Array) -> Array:
        # A candidate's selection follows from its branch, margin and fraction, so each of those is scored once.
        found, count = split(training.z, weights), len(self.margins)
        branches = np.minimum(np.arange(Branch.CLUSTER_BOUNDARY + count), Branch.CLUSTER_BOUNDARY)
        margins = np.pad(self.margins, (Branch.CLUSTER_BOUNDARY, 0))
        keep, _ = accept(found, self.base, branches[:, None], margins[:, None], np.array(self.fractions))
        table = training.score(Confusion.of(keep, training.good))
        branch = choose_branch(found, self._grid)[..., 0]
        return table.take(branch + (branch == Branch.CLUSTER_BOUNDARY) * np.arange(count)[:, None, None], axis=0)

    def controls(self, indices: Any) -> dict[str, Any]:
        """The searched fields of the candidates at these flat indices."""
        at = np.unravel_index(indices, self.scores.shape)[1:]
        return {name: np.broadcast_to(axis, self.scores.shape[1:])[at] for name, axis in vars(self._grid).items()}

    def _distances(self, controls: dict[str, Array]) -> Array:
        """From the starting model. Each control counts in units of its grid's range."""
        change = {name: np.abs(values - float(getattr(self.base, name))) for name, values in controls.items()}
        offsets = change["otsu_min_offset"] / np.ptp(MIN_OFFSETS) + change["otsu_max_offset"] / np.ptp(MAX_OFFSETS)
        return (
            change["min_score_separation"] / np.ptp(SEPARATIONS)
            + change["boundary_margin"] / np.ptp(self.margins)
            + change["min_accept_frac"] / np.ptp(POOL_FRACTIONS)
            + (change["use_lowsep_otsu"] + change["use_otsu_window"]) / 4
            + offsets * controls["use_otsu_window"]
        )

    def candidate(self, index: int) -> LinearModel:
        policy = index // self.scores[0].size
        return replace(
            self.base,
            name=f"{self.base.context}_learned_v1",
            feature_policy=list(POLICIES)[policy],
            feature_weights=tuple(self.weights[policy].tolist()),
            **{name: value.item() for name, value in self.controls(index).items()},
        )

    def best(self, count: int) -> Array:
        """Flat indices, by score and then in the grid's order."""
        scores = self.scores.ravel().round(9)
        leaders = np.flatnonzero(scores >= np.partition(scores, -count)[-count])
        return leaders[np.argsort(-scores[leaders], kind="stable")[:count]]
