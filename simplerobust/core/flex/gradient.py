"""The low-rank model's passes over the particles."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from simplerobust.core.flex.residuals import CONTRAST, MODES, Evidence, Fit
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import POSE_TERMS
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.types import Array

Fitter = Callable[[Particles, Array, Poses, Array], Fit]  # `Model.fit`, given its noise and nuisance


def weigh(
    fitter: Fitter, particles: Particles, rows: Array, poses: Poses, expected: Array
) -> tuple[Evidence, Evidence]:
    """A batch's evidence about the modes, and about the contrast."""
    fit = fitter(particles, rows, poses, expected)
    return fit.evidence(MODES), fit.evidence(CONTRAST)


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
            design = np.c_[np.ones(len(rows)), fit.mean[:, POSE_TERMS:]]
            spread = np.pad(fit.covariance[:, POSE_TERMS:], ((0, 0), (1, 0), (0, 1)))
            mixture = design[:, :, None] * np.c_[-fit.mean, np.ones(len(rows))][:, None] - spread
            mixture *= fit.trust[:, None, None]
            data = mixture.astype(np.float32) @ fit.images.reshape(*fit.images.shape[:2], -1)
            data = data.reshape(len(rows), self.volumes, 2, -1)
            data *= fit.amplitude[:, None, None]
            outer = design[:, :, None] * design[:, None]
            covariance = np.pad(spread[:, :, POSE_TERMS:-1], ((0, 0), (0, 0), (1, 0)))
            curvature = (outer + self.damping * covariance) * fit.trust[:, None, None]
            sums.equations[fold].add(poses.rotations, data, np.square(fit.amplitude), curvature)
            np.add.at(sums.moments, views, outer + covariance)
        return sums
