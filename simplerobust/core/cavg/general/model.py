"""The model: a weight for each shortfall. The score is the logistic function of what a class has left."""

from __future__ import annotations

import json
from collections import Counter
from dataclasses import dataclass
from importlib import resources

import numpy as np

from simplerobust.core.cavg.general.terms import ALLOWANCES, TERMS, WEIGHTS, design, usable
from simplerobust.core.types import Array
from simplerobust.errors import InputError

FORMAT_VERSION = 1  # stored weights mean nothing if a feature or a term changes, so that needs a new version


@dataclass(frozen=True)
class Verdict:
    score: Array  # from 0 to 1; 0 for an unusable class
    keep: Array
    threshold: float
    reasons: list[str]  # "" for a kept class


def logistic(logits: Array) -> Array:
    return np.exp(-np.logaddexp(0, -logits))


def _reason(losses: Array) -> str:
    """The greatest loss, and the next if it is at least half as great."""
    totals: Counter[str] = Counter()
    for term, loss in zip(TERMS.values(), losses, strict=True):
        totals[term.reason] += loss
    greatest = totals.most_common(2)
    named = [reason for reason, loss in greatest if loss >= max(greatest[0][1] / 2, 0.1)]
    return "; ".join(named) or "no clear fault, but the score is below the threshold"


def _check_keys(found: object, expected: tuple[str, ...], what: str) -> None:
    if not isinstance(found, dict):
        raise InputError(f"The model's {what}s must be a table of names and values.")
    if unknown := [key for key in found if key not in expected]:
        raise InputError(f"The model has an unknown {what}: {', '.join(unknown)}.")
    if missing := [key for key in expected if key not in found]:
        raise InputError(f"The model lacks a {what}: {', '.join(missing)}.")


def _number(name: str, value: object, low: float, high: float) -> float:
    if isinstance(value, bool) or not isinstance(value, int | float) or not low <= value <= high:
        raise InputError(f"The model's {name} must be a number from {low:g} to {high:g}, not {value!r}.")
    return float(value)


@dataclass(frozen=True)
class GeneralModel:
    name: str
    weights: tuple[float, ...]  # in the order of `WEIGHTS`
    threshold: float = 0.5

    @staticmethod
    def shipped() -> GeneralModel:
        return GeneralModel.from_json(resources.files(__package__).joinpath("general.json").read_text("utf-8"))

    def judge(self, values: Array, faults: list[str] | None = None, threshold: float | None = None) -> Verdict:
        """Of one whole set, as `measure` gave it."""
        threshold = self.threshold if threshold is None else threshold
        measured = usable(values)
        parts = np.zeros((len(values), len(WEIGHTS)))
        if measured.any():
            parts[measured] = design(values[measured]) * self.weights
        score = logistic(parts.sum(axis=1)) * measured
        keep = measured & (score >= threshold)
        reasons = [""] * len(values)
        for row in np.flatnonzero(~keep):
            fault = faults[row] if faults else "the class could not be measured"
            reasons[row] = _reason(-parts[row, ALLOWANCES:]) if measured[row] else fault
        return Verdict(score, keep, threshold, reasons)

    def to_json(self) -> str:
        weights = dict(zip(WEIGHTS, self.weights, strict=True))
        stored = {"format_version": FORMAT_VERSION, "name": self.name, "threshold": self.threshold, "weights": weights}
        return json.dumps(stored, indent=2) + "\n"

    @staticmethod
    def from_json(text: str) -> GeneralModel:
        try:
            stored = json.loads(text)
        except (ValueError, RecursionError) as error:
            raise InputError(f"The model is not valid JSON: {error}.") from error
        if isinstance(stored, dict) and (version := stored.get("format_version", FORMAT_VERSION)) != FORMAT_VERSION:
            raise InputError(f"The model has format version {version!r}; this release reads {FORMAT_VERSION}.")
        _check_keys(stored, ("format_version", "name", "threshold", "weights"), "key")
        _check_keys(stored["weights"], WEIGHTS, "weight")
        weights = (_number(name, stored["weights"][name], 0 if name in TERMS else -1e3, 1e3) for name in WEIGHTS)
        return GeneralModel(str(stored["name"]), tuple(weights), _number("threshold", stored["threshold"], 0, 1))
