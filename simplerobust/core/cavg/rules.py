"""SIMPLE's microchunk rule engine: a class is rejected as soon as one rule fires."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.cavg.decision import Decision
from simplerobust.core.cavg.features import CLIP_Z, Evidence
from simplerobust.core.cavg.metrics import median_and_spread
from simplerobust.core.types import Array


@dataclass(frozen=True)
class RuleModel:
    name: str
    population_fraction: float
    strong: float  # the variance rule fires when one z-score is below this
    weak: float  # and both are below this


TIERS = {
    tier.name: tier
    for tier in (
        RuleModel("microchunk_pass1", 0.0050, -0.5, -0.1),
        RuleModel("microchunk_pass2", 0.0035, -1.0, -1.0),
        RuleModel("microchunk_ref", 0.0025, -2.0, -2.0),
        RuleModel("microchunk_match", 0.0025, -2.0, -2.0),
    )
}


def variance_margin(model: RuleModel, evidence: Evidence) -> Array:
    """By how many deviations each class escapes the variance rule. It fires below zero."""
    variance, flat = evidence.measured["variance"], evidence.flat
    median, spread = median_and_spread(variance[~flat])
    z = (variance - median) / np.maximum(spread, 1e-12 * median + 1e-100)
    margin = np.maximum(z.min(1) - model.strong, z.max(1) - model.weak)
    return np.where(flat, -CLIP_Z, np.clip(margin, -CLIP_Z, CLIP_Z))


def apply_rules(model: RuleModel, evidence: Evidence, threshold: float | None = None) -> Decision:
    """The score is the variance rule's margin, so that a threshold can move that rule."""
    gates = evidence.gates(model.population_fraction)
    hard = np.array(gates) != ""
    scores = np.where(hard, -CLIP_Z, variance_margin(model, evidence))
    keep = ~hard & (scores >= (threshold or 0.0))
    reasons = ["" if kept else gate or "low local variance" for kept, gate in zip(keep, gates, strict=True)]
    soft_reason = "variance_rule" if threshold is None else "user_threshold"
    return Decision(scores, keep, hard, (~hard).astype(int), reasons, threshold or 0.0, 0.0, soft_reason)
