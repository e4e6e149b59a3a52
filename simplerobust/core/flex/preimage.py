"""Weights for the local-linear reconstruction at the peak of the selected basin.

The regression wants each particle's kernel weight k(z) and design g(z) = (1, z - peak), but z is
known only through the image that is being reconstructed. Putting in an estimate of z selects the
noise that points away from the other states, and the map overshoots. The posterior expectations
E[k g] and E[k g g'] give, on average, the very equations that the true z would give.
"""

from dataclasses import dataclass
from typing import NewType

import numpy as np

from simplerobust.core.flex.basins import Basins
from simplerobust.core.flex.population import Posterior
from simplerobust.core.manifest import Origin, checksum
from simplerobust.core.types import Array

RegressionWeights = NewType("RegressionWeights", Array)  # they add up to one
Responsibilities = NewType("Responsibilities", Array)  # the largest is one

_INFLATION, _MOST_INFLATIONS = 1.5, 10
# The weights are exact only along the fitted modes. Elsewhere, as at high resolution, doubtful particles
# bring in the other states, so the odds of membership are raised to this power.
_FIRMNESS = 2.0
_BROAD = 4.0  # times the basin's median squared distance from its peak
# Variances in units of the noise's. A narrow basin is one conformation, and gets no slopes.
_BROAD_VARIANCE = 1.5
_SLOPE_VARIANCE = 0.25


@dataclass(frozen=True)
class Kernel:
    """``exp(-|u|² / bandwidth)`` at ``u = (z - target) @ axes``. The first `slopes` of u are regressed."""

    target: Array
    axes: Array
    slopes: int
    start: float  # the first bandwidth, over the members' median of |u|²


@dataclass(frozen=True)
class PreimageWeights:
    second: Array  # (n, 1 + slopes, 1 + slopes): E[k g g']
    bandwidth: float
    origin: Origin

    @property
    def first(self) -> Array:
        """E[k g]."""
        return self.second[:, 0]

    @property
    def regression_weights(self) -> RegressionWeights:
        return RegressionWeights(self.first[:, 0] / self.first[:, 0].sum())

    @property
    def responsibilities(self) -> Responsibilities:
        return Responsibilities(self.first[:, 0] / self.first[:, 0].max())

    @property
    def effective_size(self) -> float:
        return float(1 / np.square(self.regression_weights).sum())

    @property
    def condition(self) -> float:
        """Of the design, with each column scaled to one."""
        total = self.second.sum(axis=0)
        scale = np.sqrt(np.diag(total)) + 1e-150
        values = np.linalg.eigvalsh(total / np.outer(scale, scale))
        return float(values[-1] / max(values[0], 1e-30))


def peak_kernel(posterior: Posterior, basins: Basins, basin: int, slopes: int) -> Kernel:
    """For coordinates without a noise model: round, narrow, and centred on the peak particle."""
    d = posterior.means.shape[2]
    return Kernel(posterior.coordinates[basins.peaks[basin]], np.eye(d), min(slopes, d), 1.0)


def broad_kernel(posterior: Posterior, basins: Basins, basin: int, slopes: int) -> Kernel:
    """For deconvolved coordinates: shaped like the basin, and wide enough to use nearly all of it.

    The top of a broad state is flat, so its densest point is an accident of the fit. The target is
    the densest particle near the mode of the density smoothed at the basin's own scale.
    """
    shares = basins.within(basin) * basins.view_weights[:, None]
    shares /= shares.sum()
    target = np.einsum("nk,nkd->d", shares, posterior.means)
    offsets = posterior.means - target
    spread = np.einsum("nk,nkij->ij", shares, posterior.covariances + offsets[..., None] * offsets[..., None, :])
    variances, axes = np.linalg.eigh(spread)
    axes = (axes / np.sqrt(variances))[:, ::-1]
    for _ in range(5):
        weights = shares * np.exp(-np.square((posterior.means - target) @ axes).sum(axis=2) / 4)
        target = np.einsum("nk,nkd->d", weights, posterior.means) / weights.sum()
    points = posterior.coordinates
    height = np.log(basins.density + 1e-300) - np.square(points - target).sum(axis=1) / (0.2 * variances[-1])
    target = points[np.argmax(height - 1e9 * (basins.labels != basin))]
    sloped = int((variances > _SLOPE_VARIANCE).sum()) if variances[-1] > _BROAD_VARIANCE else 0
    return Kernel(target, axes, min(slopes, sloped), _BROAD)


def preimage_weights(posterior: Posterior, within: Array, kernel: Kernel, least_size: float) -> PreimageWeights:
    """`within` is `Basins.within`. The kernel widens until the effective number of particles reaches `least_size`."""
    sources = checksum(posterior.means), checksum(within), checksum(kernel.target)
    used, chance = within.any(axis=0), within.sum(axis=1, keepdims=True)
    within = within * chance ** (_FIRMNESS - 1) / (chance**_FIRMNESS + np.abs(1 - chance) ** _FIRMNESS)
    within, d, slopes = within[:, used], len(kernel.target), kernel.slopes
    means = (posterior.means[:, used] - kernel.target) @ kernel.axes
    covariances = kernel.axes.T @ posterior.covariances[:, used] @ kernel.axes
    squared = (within * (np.square(means).sum(axis=2) + np.trace(covariances, axis1=2, axis2=3))).sum(axis=1)
    typical = (within.sum(axis=1) >= within.sum(axis=1).max() / 2) & (squared > 0)
    start = kernel.start * float(np.median(squared[typical])) if typical.any() else 1.0
    for bandwidth in start * _INFLATION ** np.arange(_MOST_INFLATIONS + 1):
        # A Gaussian posterior times a Gaussian kernel is another Gaussian.
        shrink = np.linalg.inv(np.eye(d) + 2 * covariances / bandwidth)
        centres = np.einsum("nkij,nkj->nki", shrink, means)
        mass = within * np.sqrt(np.linalg.det(shrink)) * np.exp(-(means * centres).sum(axis=2) / bandwidth)
        design = np.concatenate([np.ones((*mass.shape, 1)), centres[..., :slopes]], axis=2)
        second = design[..., :, None] * design[..., None, :]
        second[..., 1:, 1:] += (shrink @ covariances)[..., :slopes, :slopes]
        origin = Origin(*sources, d, float(bandwidth))
        weights = PreimageWeights(np.einsum("nk,nkij->nij", mass, second), float(bandwidth), origin)
        if weights.effective_size >= least_size:
            break
    return weights
