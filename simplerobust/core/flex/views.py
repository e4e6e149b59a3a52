"""Bins of viewing direction, and the weights that give each bin the same say."""

from typing import NewType

import numpy as np

from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.passes import partition
from simplerobust.core.types import Array

ViewWeights = NewType("ViewWeights", Array)  # their mean is one

_MOST_BINS = 32
_FEWEST_MEMBERS = 25


def view_bins(rotations: Array, group: PointGroup) -> Array:
    """A bin for each particle, counted from zero. Symmetry mates and opposite directions share one.

    A sparse bin would give a few particles a huge weight, so such bins are dissolved into their neighbours.
    """
    mates = np.concatenate([group.operators, -group.operators])
    # Spread the centres by always taking the direction that is farthest from those already taken.
    choices = group.directions(5.0 / len(group.operators) ** 0.5)
    nearness, taken = np.zeros(len(choices)), []
    for _ in range(_MOST_BINS):
        taken.append(choices[nearness.argmin()])
        nearness = np.maximum(nearness, (choices @ (mates @ taken[-1]).T).max(axis=1))
    centres = np.einsum("gij,bj->bgi", mates, taken).astype(np.float32)
    closeness = np.concatenate([(centres @ part.T).max(axis=1).T for part in partition(rotations[:, 2], 4096)])
    bins, alive = closeness.argmax(axis=1), np.ones(_MOST_BINS, bool)
    while alive.sum() > 1:
        counts = np.where(alive, np.bincount(bins, minlength=_MOST_BINS), np.inf)
        if counts.min() >= _FEWEST_MEMBERS:
            break
        alive[counts.argmin()] = False
        homeless = ~alive[bins]
        bins[homeless] = np.where(alive, closeness[homeless], -2).argmax(axis=1)
    return np.unique(bins, return_inverse=True)[1]


def view_weights(bins: Array, balance: bool = True) -> ViewWeights:
    """Inverse occupancy. It decides prevalence and never weighs a reconstruction."""
    counts = np.bincount(bins)
    return ViewWeights(len(bins) / (np.count_nonzero(counts) * counts[bins]) if balance else np.ones(len(bins)))
