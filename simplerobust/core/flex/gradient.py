"""The low-rank model's passes over the particles."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from simplerobust.core.flex.residuals import MODES, Evidence, Fit
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import POSE_TERMS
from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.types import Array

Fitter = Callable[[Particles, Array, Poses, Array], Fit]  # `Model.fit`, given its noise and nuisance


def weigh(
    fitter: Fitter, samples: Disc, particles: Particles, rows: Array, poses: Poses, expected: Array
) -> tuple[Evidence, Evidence]:
    """A batch's evidence about the modes, and about its contrasts."""
    fit = fitter(particles, rows, poses, expected)
    return fit.evidence(MODES), fit.contrasts(samples)


@dataclass(frozen=True)
class Sums:
    """The additive statistics of one round."""

    equations: list[NormalEquations]  # one for each fold of the particles
    moments: Array  # the sum of E[(1, z) (1, z)'] in each bin of views

    def arrays(self) -> list[Array]:
        return [self.moments, *(equations.grid for equations in self.equations)]


@dataclass(frozen=True)
class Gradient:
    """The task that sums the likelihood's gradient by `volumes`, the mean and the modes, and its curvature."""

    fitter: Fitter
    lattice: Lattice
    group: PointGroup
    volumes: int
    folds: int
    views: int
    damping: float  # the share of the posterior covariance that counts in the curvature

    def __call__(self, particles: Particles, pieces: Iterable[tuple]) -> Sums:
        sums = Sums(
            [NormalEquations(self.lattice, self.group, self.volumes) for _ in range(self.folds)],
            np.zeros((self.views, self.volumes, self.volumes)),
        )
        for rows, poses, expected, views, fold in pieces:
            fit = self.fitter(particles, rows, poses, expected)
            data = np.empty((len(rows), self.volumes, *fit.images.shape[2:]), np.float32)
            curvature = np.empty((len(rows), self.volumes, self.volumes))
            _expected_residuals(fit.images, fit.amplitude, fit.trust, fit.mean, fit.covariance, data)
            _expected_designs(fit.trust, fit.mean, fit.covariance, self.damping, views, curvature, sums.moments)
            sums.equations[fold].add(poses.rotations, data, np.square(fit.amplitude), curvature)
        return sums


@kernel
def _expected_residuals(
    images: Array, amplitude: Array, trust: Array, mean: Array, covariance: Array, out: Array
) -> None:
    """E[g (r - the images of all latent values)] for each g in (1, z), weighted for back-projection."""
    last, size = mean.shape[1], amplitude.shape[1]
    for i in range(len(out)):
        for q in range(out.shape[1]):
            own = POSE_TERMS + q - 1
            design = mean[i, own] if q else 1.0
            for part in range(2):
                total, factor = out[i, q, part], np.float32(trust[i] * design)
                for s in range(size):
                    total[s] = factor * images[i, last, part, s]
                for p in range(last):
                    factor = np.float32(trust[i] * (design * mean[i, p] + (covariance[i, own, p] if q else 0.0)))
                    for s in range(size):
                        total[s] -= factor * images[i, p, part, s]
                for s in range(size):
                    total[s] *= amplitude[i, s]


@kernel
def _expected_designs(
    trust: Array, mean: Array, covariance: Array, damping: float, views: Array, curvature: Array, moments: Array
) -> None:
    """E[(1, z) (1, z)']: damped and weighted in each particle's `curvature`, and whole in its view's `moments`."""
    for i in range(len(curvature)):
        for q in range(curvature.shape[1]):
            for r in range(curvature.shape[1]):
                first, second = POSE_TERMS + q - 1, POSE_TERMS + r - 1
                outer = (mean[i, first] if q else 1.0) * (mean[i, second] if r else 1.0)
                spread = covariance[i, first, second] if q and r else 0.0
                curvature[i, q, r] = trust[i] * (outer + damping * spread)
                moments[views[i], q, r] += outer + spread
