"""Noisy particle images of given maps."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging.ctf import ctf_coefficients, evaluate_ctf
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import random_rotations
from simplerobust.core.imaging.spectra import disc, to_images, translated
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.passes import partition
from simplerobust.core.types import Array

MICROSCOPE = {"voltage": 300.0, "spherical_aberration": 2.7, "amplitude_contrast": 0.1}


@dataclass(frozen=True)
class Simulation:
    images: Array
    pixel_size: float
    state: Array  # which map each image shows
    poses: Poses
    defocus: Array  # (n, 3): U and V in Å, and the angle

    @property
    def particles(self) -> Particles:
        count, box = self.images.shape[:2]
        u, v, angle = self.defocus.T
        ctf = ctf_coefficients(box * self.pixel_size, u, v, angle, **MICROSCOPE)
        ids = np.arange(count)
        return Particles(self.images.__getitem__, ids, box, self.pixel_size, ctf, np.zeros(count, int), ids)


def simulate_particles(
    rng: np.random.Generator, volumes: list[Array], shares: list[float], count: int, pixel_size: float, snr: float
) -> Simulation:
    """Random views, shifts of a pixel and contrast that varies by a tenth. `snr` is a ratio of variances."""
    box = len(volumes[0])
    defocus = rng.uniform(9000, 24000, count)
    result = Simulation(
        np.empty((count, box, box), np.float32),
        pixel_size,
        rng.choice(len(volumes), count, p=shares),
        Poses(random_rotations(rng, count), rng.standard_normal((count, 2))),
        np.c_[defocus + rng.uniform(0, 500, count), defocus, rng.uniform(0, 180, count)],
    )
    samples, ctf = disc(box, box), result.particles.ctf
    lattice = Lattice(samples, 3.0)
    for state in np.unique(result.state):
        grid = lattice.transform(volumes[state])
        for rows in partition(np.flatnonzero(result.state == state), 256):
            gains = evaluate_ctf(ctf[rows], samples) * rng.normal(1, 0.1, (len(rows), 1))
            slices = project(lattice, grid, result.poses.rotations[rows])
            result.images[rows] = to_images(translated(slices, samples, -result.poses.shifts[rows], gains), samples)
    scale = np.sqrt(snr / result.images[:500].var())
    for image in result.images:
        image[:] = image * scale + rng.standard_normal((box, box), np.float32)
    return result
