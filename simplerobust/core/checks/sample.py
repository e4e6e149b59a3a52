"""Some images beside the projections of a map that holds none of their noise."""

from __future__ import annotations

from dataclasses import dataclass

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.spectra import translated
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.refine.noise import Noise
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array


@dataclass(frozen=True)
class Sample:
    particles: Particles
    poses: Poses
    noise: Noise
    volume: Array  # masked, and as small as the lattice allows
    lattice: Lattice
    whitening: Array  # (n, samples)
    transfer: Array  # (n, samples)
    images: Array  # (n, 2, samples): centred and whitened
    slices: Array  # (n, 2, samples): whitened, without the CTF

    @staticmethod
    def of(half: PosedHalf, rows: Array, volume: Array, diameter: float, radius: int) -> Sample:
        lattice, poses = Lattice(half.particles.disc(radius), 1.5), half.poses[rows]
        disc, small = lattice.samples, resampled(volume, lattice.box)
        small = masks.flattened(small, masks.sphere(lattice.box, diameter))
        whitening = half.noise.whitening(half.particles.optics_group[rows], disc)
        images = translated(half.particles.spectra(rows, disc), disc, poses.shifts, whitening)
        slices = project(lattice, lattice.transform(small), poses.rotations) * whitening[:, None]
        own = half.particles[rows], poses, half.noise.of(half.particles, rows)
        return Sample(*own, small, lattice, whitening, half.particles.transfer(rows, disc), images, slices)
