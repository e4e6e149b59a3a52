"""Whether protein is white: in single images, and in the map that posed images make."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.imaging.volumes import filtered, low_pass_gains, resampled
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.passes import Workers
from simplerobust.core.refine.noise import image_noise
from simplerobust.core.refine.reconstruct import Insertions, accumulate, map_lattice
from simplerobust.core.types import Array

_KINDS = np.array([1.0, 0.0, -1.0])  # an image has the usual sign, is empty, or has the other sign
_FEWEST_OPPOSED = 0.06
_CLEAR = 1.8  # deviations between an image of either sign and an empty one
_POOLED_WEIGHT = 2  # a run of images leans on the overall shares as on this many
_DARK = -0.25  # skewness


@dataclass(frozen=True)
class Signs:
    """Rotational averages of images, as a mixture of one profile, nothing, and its negative."""

    template: Array
    mean: float
    deviation: float
    shares: Array

    @staticmethod
    def fit(profiles: Array) -> Signs:
        # A ring's average is the less noisy the longer the ring is.
        weights = np.sqrt(np.arange(1, profiles.shape[1] + 1))
        whitened = profiles * weights
        template = np.linalg.svd(whitened / (np.linalg.norm(whitened, axis=1, keepdims=True) + 1e-300), False)[2][0]
        scores = whitened @ template
        template, scores = np.sign(np.median(scores)) * template * weights, np.sign(np.median(scores)) * scores
        mean = float(np.median(np.abs(scores)))
        signs = Signs(template, mean, mean / 2 + 1e-300, np.array([0.7, 0.1, 0.2]))
        for _ in range(40):
            posterior = signs._posterior(scores, signs.shares)
            mean = float(scores @ posterior @ _KINDS / (posterior.sum(axis=0) @ _KINDS**2 + 1e-300))
            variance = (posterior * np.square(scores[:, None] - mean * _KINDS)).sum() / len(scores)
            signs = Signs(template, mean, float(np.sqrt(variance)) + 1e-100, posterior.mean(axis=0) + 1e-9)
        return signs

    @property
    def is_mixed(self) -> bool:
        return bool(self.shares[[0, 2]].min() > _FEWEST_OPPOSED and self.mean > _CLEAR * self.deviation)

    def _posterior(self, scores: Array, shares: Array) -> Array:
        log_odds = np.log(shares) - np.square((scores[:, None] - self.mean * _KINDS) / self.deviation) / 2
        odds = np.exp(log_odds - log_odds.max(axis=1, keepdims=True))
        return odds / odds.sum(axis=1, keepdims=True)

    def opposed(self, profiles: Array, runs: Array) -> Array:
        """Which images have the other sign. Those of one of `runs`, counted from zero, tend to agree."""
        scores, shares = profiles @ self.template, self.shares
        for _ in range(10):
            posterior = self._posterior(scores, shares)
            counts = np.column_stack([np.bincount(runs, column) for column in posterior.T])
            shares = (counts + _POOLED_WEIGHT * self.shares)[runs]
        return posterior[:, 2] > posterior[:, 0]


def is_dark(volume: Array) -> bool:
    """By the skewness of a map's coarse detail. Protein is the long tail, whatever the broad background does."""
    gains = low_pass_gains(10)
    gains[:4] *= np.array([0, 0, 0.25, 0.75])
    detail = filtered(small := resampled(volume, min(len(volume), 26)), gains)[masks.radii(len(small)) < 0.48].astype(
        float
    )
    return bool(np.mean(detail**3) < _DARK * np.mean(detail**2) ** 1.5)


def has_dark_molecule(particles: Particles, poses: Poses, workers: Workers) -> bool:
    lattice, noise = map_lattice(particles, 12), image_noise(particles, workers)
    return is_dark(
        accumulate(particles, Insertions.plain(poses), noise, lattice, point_group("C1"), workers).solve(0.3)[0]
    )
