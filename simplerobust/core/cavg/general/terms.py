"""The ways in which a class can fall short: of a fixed standard, or of the best classes of its own set."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.cavg.general.features import FEATURES
from simplerobust.core.types import Array


@dataclass(frozen=True)
class Term:
    feature: str
    reason: str
    standard: float | None = None  # None: the level of the set's best classes
    slack: float = 0.0  # a shortfall up to this is free
    limit: float = 2.0  # and one beyond this costs no more
    sign: float = 1.0  # −1 if too much is the fault


_UNCLEAR = "no clear structure above the noise"
_CLUTTERED = "other density or noise around the particle"
TERMS = {
    "unclear": Term("clarity", _UNCLEAR, standard=1.4),
    "very_unclear": Term("clarity", _UNCLEAR, standard=0.6, limit=0.6),
    "cluttered": Term("clean", _CLUTTERED, standard=2.8),
    "very_cluttered": Term("clean", _CLUTTERED, standard=2.3, limit=1.0),
    "spotty": Term("evenness", "a bright spot or edge, as from ice or contamination", standard=-0.04, limit=0.4),
    "off_centre": Term("centring", "far from the centre", standard=-0.3, limit=1.0),
    "far_off_centre": Term("centring", "far from the centre", standard=-0.7, limit=0.4),
    # These two weigh little until a user prefers one species of a mixture.
    "small": Term("size", "a small particle", standard=0.5),
    "large": Term("size", "a large particle", standard=-0.7, sign=-1),
    "less_clear": Term("clarity", "less clear than the best classes"),
    "blurrier": Term("detail", "blurrier than the best classes"),
    "noisier": Term("quiet", "noisier than the best classes", slack=0.3),
    "more_cluttered": Term("clean", "more density around the particle than in the best classes"),
    "fuzzier": Term("outline", "a fuzzier outline than the best classes"),
    "smaller": Term("size", "smaller than the best classes", slack=0.15),
    "rarer": Term("population", "far fewer particles than the best classes", slack=0.5, limit=3.0),
    "less_resolved": Term("resolution", "a worse resolution than the best classes", limit=1.0),
}
# Without these, a set is judged by its images alone. With them every class loses a little, which an allowance returns.
OPTIONAL = ("population", "resolution")
WEIGHTS = ("base", *(f"with_{name}" for name in OPTIONAL), *TERMS)
ALLOWANCES = 1 + len(OPTIONAL)

# A class's say in the level of the best classes is the exponential of this sum.
_PROMISE = {
    "clarity": 3.0,
    "detail": 0.7,
    "clean": 0.7,
    "evenness": 8.0,
    "centring": 2.5,
    "outline": 0.6,
    "population": 0.5,
}


def usable(values: Array) -> Array:
    return np.isfinite(values[:, 0])


def _best_levels(columns: dict[str, Array]) -> dict[str, float]:
    """Means in which the most promising classes count most, so that any amount of junk barely moves them."""
    promise = sum(weight * columns[name] for name, weight in _PROMISE.items())
    promise += 3 * np.minimum(columns["size"] + 0.5, 0)  # a speck of gold or ice can be the clearest class of all
    say = np.exp(promise - np.max(promise))
    return {name: say @ column / say.sum() for name, column in columns.items()}


def _completed(column: Array) -> Array:
    """A class that lacks a value is taken to be typical."""
    known = np.isfinite(column)
    return np.where(known, column, np.median(column[known]) if known.any() else 0)


def design(values: Array) -> Array:
    """`(n, WEIGHTS)` for the usable classes of one set: the allowances, then minus each shortfall."""
    stated = dict(zip(FEATURES, np.isfinite(values).any(axis=0), strict=True))
    columns = {name: _completed(column) for name, column in zip(FEATURES, values.T, strict=True)}
    best = _best_levels(columns)
    matrix = np.ones((len(values), len(WEIGHTS)))
    matrix[:, 1:ALLOWANCES] = [stated[name] for name in OPTIONAL]
    for index, term in enumerate(TERMS.values(), ALLOWANCES):
        level = best[term.feature] if term.standard is None else term.standard
        matrix[:, index] = -np.clip(term.sign * (level - columns[term.feature]) - term.slack, 0, term.limit)
    return matrix
