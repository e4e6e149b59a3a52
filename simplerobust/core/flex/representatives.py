"""Denoised representatives of the particles, for alignment (`objfun_den`)."""

import numpy as np

from simplerobust.core.flex.landscape import Deformation
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.spectra import translated
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.types import Array


class Representatives:
    """Each particle's own conformation, projected at the pose that it has now. They stay frozen after that.

    Scoring ``(1 - weight)`` of the image and `weight` of its representative by squared distance is
    the same as scoring their weighted mean, so the search itself needs no change.
    """

    def __init__(
        self,
        particles: Particles,
        poses: Poses,
        deformation: Deformation,
        coordinates: Array,
        radius: int,
        weight: float,
    ) -> None:
        self.particles, self.poses, self.weight = particles, poses[np.arange(len(particles))], weight
        self.lattice = Lattice(particles.disc(radius), 2.0)
        self.grids = [self.lattice.transform(volume) for volume in (deformation.mean, *deformation.modes)]
        self.design = np.c_[np.ones(len(particles)), coordinates].astype(np.float32)

    def blend(self, rows: Array, spectra: Array) -> None:
        """Mix the representatives into `spectra`, in the shells that both have."""
        samples, poses = self.lattice.samples, self.poses[rows]
        slices = np.einsum(
            "nq,qnps->nps", self.design[rows], [project(self.lattice, g, poses.rotations) for g in self.grids]
        )
        denoised = translated(slices, samples, -poses.shifts, self.particles.transfer(rows, samples))
        shared = spectra[:, :, : samples.size]
        shared += self.weight * (denoised[:, :, : shared.shape[2]] - shared)
