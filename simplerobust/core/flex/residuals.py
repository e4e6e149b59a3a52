"""Each particle's whitened residual, beside the images that could explain it.

The model is ``r = C P U z + T t + noise``. The columns of U are the modes. T holds the nuisance
images: the projection of the mean map, for contrast, and its derivatives by the pose.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging.lattice import Lattice, locate, scratch
from simplerobust.core.imaging.project import POSE_TERMS, linearise, read_slice
from simplerobust.core.imaging.spectra import Disc, translate
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.linalg import gram, invert
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.refine.noise import Noise
from simplerobust.core.types import Array

_F = np.float32
MODES = slice(POSE_TERMS, None)  # among the latent values
_WORST_MISFIT = 1.2  # a residual with more power than this, in units of the noise, is taken as noisier


@dataclass(frozen=True)
class Evidence:
    """What images say about their coordinates z: the likelihood ``exp(score.z - z.information.z / 2)``.

    The unshrunk estimate is ``information^-1 score`` and its noise covariance is ``information^-1``.
    This form stays finite for a view that cannot see a mode.
    """

    score: Array  # (n, modes)
    information: Array  # (n, modes, modes)

    def __getitem__(self, rows: Array) -> Evidence:
        return Evidence(self.score[rows], self.information[rows])

    def dimmed(self, contrast: Array) -> Evidence:
        """For images that show every change at this share of its strength."""
        return Evidence(self.score * contrast[:, None], self.information * np.square(contrast)[:, None, None])

    def without(self, count: int) -> Evidence:
        """With the first coordinates integrated out under their unit prior."""
        first, rest = np.s_[:count], np.s_[count:]
        gain = self.information[:, rest, first] @ np.linalg.inv(self.information[:, first, first] + np.eye(count))
        score = self.score[:, rest] - (gain @ self.score[:, first, None])[..., 0]
        return Evidence(score, self.information[:, rest, rest] - gain @ self.information[:, first, rest])

    @staticmethod
    def joined(parts: list[Evidence]) -> Evidence:
        return Evidence(np.concatenate([p.score for p in parts]), np.concatenate([p.information for p in parts]))


@dataclass(frozen=True)
class Fit:
    """The E step for a batch. The latent values are t, then z."""

    images: Array  # (n, latents + 1, 2, samples): one for each latent value, then the residual
    amplitude: Array  # (n, samples): CTF over noise
    products: Array  # (n, latents + 1, latents + 1), of the images
    trust: Array  # (n,), at most one
    mean: Array  # (n, latents)
    covariance: Array  # (n, latents, latents)
    precision: Array  # (latents,), of the prior
    expected: Array  # (n, latents): the prior's mean

    def evidence(self, latents: slice) -> Evidence:
        """About some latent values, with the others integrated out."""
        precision = np.linalg.inv(self.covariance[:, latents, latents])
        score = np.einsum("nij,nj->ni", precision, self.mean[:, latents]) - (self.precision * self.expected)[:, latents]
        return Evidence(score, precision - np.diag(self.precision[latents]))

    def contrasts(self, samples: Disc) -> Evidence:
        """About the contrasts, less one, of three images: the detail of the projection at the particle's own place
        along the modes, scaled to the mean's; the mean's detail; and the mean's rotational average.
        """
        mean, image = self.images[:, 0], self.images[:, -1] + self.images[:, 0]
        own = mean + np.einsum("nq,nqps->nps", self.mean[:, MODES].astype(_F), self.images[:, POSE_TERMS:-1])
        weights = np.bincount(samples.shell) / (samples.shell_means(np.square(self.amplitude)) + 1e-30)

        def products(first: Array, second: Array) -> Array:
            one, other = (samples.shell_means(self.amplitude * each[:, 0]) for each in (first, second))
            rings = (weights * one * other).sum(axis=1)
            return np.column_stack([np.einsum("nps,nps->n", first, second) - rings, rings])

        power, own_power = (np.maximum(products(each, each), 1e-9) for each in (mean, own))
        match = np.c_[(products(own, image) * np.sqrt(power / own_power))[:, 0], products(mean, image)]
        power = power[:, [0, 0, 1]]
        return Evidence((match - power) * self.trust[:, None], (power * self.trust[:, None])[..., None] * np.eye(3))


def mode_lattice(particles: Particles, radius: int, diameter: float) -> Lattice:
    """Modes are known to a few percent at best, so a coarse lattice costs nothing in accuracy."""
    return Lattice(particles.disc(radius), max(1.0, 1.5 * diameter))


class Model:
    """A mean map and modes, ready to be projected as far as shell `radius`."""

    def __init__(self, particles: Particles, radius: int, diameter: float, mean: Array, modes: Array) -> None:
        self.mean_lattice = Lattice(particles.disc(radius), 2.0)
        self.mean_grid = self.mean_lattice.transform(mean)
        self.lattice = mode_lattice(particles, radius, diameter)
        self.grids = np.empty((len(modes), *self.lattice.shape, 2), _F)
        for grid, mode in zip(self.grids, modes, strict=True):
            grid[:] = self.lattice.transform(mode)

    def fit(
        self, noise: Noise, nuisance: Array, particles: Particles, rows: Array, poses: Poses, expected: Array
    ) -> Fit:
        """`nuisance` holds the prior variances of t. `expected` holds each row's prior mean of z."""
        samples, count = self.lattice.samples, POSE_TERMS + len(self.grids)
        whitening = noise.whitening(particles.optics_group[rows], samples)
        fit = Fit(
            np.empty((len(rows), count + 1, 2, samples.size), _F),
            particles.transfer(rows, samples) * whitening,
            np.empty((len(rows), count + 1, count + 1)),
            np.empty(len(rows)),
            np.empty((len(rows), count)),
            np.empty((len(rows), count, count)),
            np.r_[1 / nuisance, np.ones(len(self.grids))],
            np.c_[np.zeros((len(rows), POSE_TERMS)), expected],
        )
        _draw(
            self.mean_grid, self.mean_lattice.oversampling, self.grids, self.lattice.oversampling, samples.k,
            np.ascontiguousarray(particles.spectra(rows, samples)), whitening, fit.amplitude,
            poses.rotations.astype(_F), poses.shifts.astype(float) / samples.box, fit.images, fit.products,
        )  # fmt: skip
        _posteriors(fit.products, fit.precision, fit.expected, 2 * samples.size, fit.trust, fit.mean, fit.covariance)
        return fit


@kernel
def _draw(
    mean_grid: Array, mean_oversampling: float, grids: Array, oversampling: float, k: Array, spectra: Array,
    whitening: Array, amplitude: Array, rotations: Array, shifts: Array, images: Array, products: Array,
) -> None:  # fmt: skip
    size, last = k.shape[1], images.shape[1] - 1
    node, place = scratch(size)
    rows = images.reshape(len(images), last + 1, 2 * size)
    for i in range(len(images)):
        linearise(mean_grid, mean_oversampling, rotations[i], k, node, place, amplitude[i], images[i])
        locate(rotations[i], k, 0, oversampling, grids.shape[3] - 1, node, place)
        for q in range(len(grids)):
            read_slice(grids[q], node, place, amplitude[i], images[i, POSE_TERMS + q])
        translate(spectra[i], k, shifts[i, 0], shifts[i, 1], whitening[i], images[i, last])
        for s in range(2 * size):
            rows[i, last, s] -= rows[i, 0, s]
        gram(rows[i], products[i])


@kernel
def _posteriors(
    products: Array, precision: Array, expected: Array, values: int, trust: Array, mean: Array, covariance: Array
) -> None:
    last = len(precision)
    for i in range(len(products)):
        unexplained = products[i, last, last] - products[i, 0, last] ** 2 / (products[i, 0, 0] + precision[0])
        trust[i] = min(1.0, _WORST_MISFIT * values / unexplained) ** 2
        for p in range(last):
            for q in range(last):
                covariance[i, p, q] = trust[i] * products[i, p, q]
            covariance[i, p, p] += precision[p]
        invert(covariance[i])
        for p in range(last):
            mean[i, p] = 0
            for q in range(last):
                mean[i, p] += covariance[i, p, q] * (trust[i] * products[i, q, last] + precision[q] * expected[i, q])


def nuisance_variances(products: Array) -> tuple[Array, bool]:
    """The errors of contrast and pose, from how much of each nuisance image the residuals hold.

    Poses that were fitted to these very frequencies leave less than noise would. Their errors
    follow the noise, so their images must be projected out altogether: the prior becomes flat,
    and the second result is true.
    """
    score, information = products[:, :POSE_TERMS, -1], np.einsum("npp->np", products)[:, :POSE_TERMS] + 1e-30
    variances = np.empty(POSE_TERMS)
    for terms in (slice(0, 1), slice(4, 6), slice(1, 4)):
        ratio = np.square(score[:, terms]) / information[:, terms]
        excess = np.minimum(ratio, np.quantile(ratio, 0.995)).mean() - 1
        fitted = bool(excess < -0.05)
        variances[terms] = (100 if fitted else max(excess, 0.1)) / information[:, terms].mean()
    variances[0] = max(variances[0], 0.15**2)
    return variances, fitted
