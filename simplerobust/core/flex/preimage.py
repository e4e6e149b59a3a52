"""Weights for the local-linear reconstruction at the peak of the selected basin.

The regression wants each particle's kernel weight k(z) and design g(z) = (1, z - peak), but z is
known only through the image that is being reconstructed. Putting in an estimate of z selects the
noise that points away from the other states, and the map overshoots. The posterior expectations
E[k g] and E[k g g'] give, on average, the very equations that the true z would give.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import gammaincinv

from simplerobust.core.flex.basins import Basins
from simplerobust.core.flex.population import Population, Posterior
from simplerobust.core.types import Array

_BANDWIDTH = 5.0  # times the basin's median squared distance from its peak
_SLOPE_VARIANCE = 1.0  # a basin narrower than this, in units of the noise, gets no slope: nothing could fit one


@dataclass(frozen=True)
class PreimageWeights:
    first: Array  # (n, 1 + slopes): E[k g]
    second: Array  # (n, 1 + slopes, 1 + slopes): E[k g g']
    bandwidth: float  # of squared distances, standardised by the basin's own spread

    @property
    def regression_weights(self) -> Array:
        """They add up to one."""
        return self.first[:, 0] / self.first[:, 0].sum()

    @property
    def responsibilities(self) -> Array:
        """The largest is one."""
        return self.first[:, 0] / self.first[:, 0].max()

    @property
    def effective_size(self) -> float:
        return float(1 / np.square(self.regression_weights).sum())


def preimage_weights(
    population: Population, posterior: Posterior, basins: Basins, preimage_ndim: int
) -> PreimageWeights:
    inside = basins.of_component == basins.selected
    peak = posterior.coordinates[basins.peaks[basins.selected]]
    offsets, shares = population.means[inside] - peak, population.shares[inside]
    spread = np.average(population.covariances[inside] + offsets[:, :, None] * offsets[:, None], axis=0, weights=shares)
    variances, axes = np.linalg.eigh(spread)
    standardise = (axes / np.sqrt(variances))[:, ::-1]
    d = len(peak)
    bandwidth = _BANDWIDTH * 2 * float(gammaincinv(d / 2, 0.5))

    # A Gaussian posterior times the kernel exp(-|u|² / bandwidth) is another Gaussian.
    means = (posterior.means[:, inside] - peak) @ standardise
    covariances = standardise.T @ posterior.covariances[:, inside] @ standardise
    shrink = np.linalg.inv(np.eye(d) + 2 * covariances / bandwidth)
    centres = np.einsum("nkij,nkj->nki", shrink, means)
    kernel = (
        posterior.shares[:, inside]
        * np.sqrt(np.linalg.det(shrink))
        * np.exp(-(means * centres).sum(axis=2) / bandwidth)
    )

    slopes = min(preimage_ndim, int((variances > _SLOPE_VARIANCE).sum()))
    design = np.concatenate([np.ones((*kernel.shape, 1)), centres[..., :slopes]], axis=2)
    second = design[..., :, None] * design[..., None, :]
    second[..., 1:, 1:] += (shrink @ covariances)[..., :slopes, :slopes]
    second = np.einsum("n,nk,nkij->nij", 1 - basins.junk, kernel, second)
    return PreimageWeights(second[:, 0], second, bandwidth)
