"""The reconstruction pass, which every estimator shares."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations, channel_count
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.spectra import translated
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.passes import Workers, partition
from simplerobust.core.refine.noise import Noise
from simplerobust.core.types import Array

_BATCH_SAMPLES = 2**17


@dataclass(frozen=True)
class PosedHalf:
    particles: Particles
    poses: Poses
    noise: Noise


@dataclass(frozen=True)
class Insertions:
    """What goes into a reconstruction. A particle may appear at several poses.

    Image ``y`` adds ``first * ctf * y`` to the right-hand sides and ``second * ctf**2`` to the matrix.
    """

    rows: Array
    poses: Poses
    first: Array  # (n, Q)
    second: Array  # (n, Q, Q)

    @staticmethod
    def plain(poses: Poses, rows: Array | None = None) -> Insertions:
        """Each particle, or each of `rows`, once and at full weight."""
        rows = np.arange(len(poses.shifts)) if rows is None else rows
        return Insertions(rows, poses[rows], np.ones((len(rows), 1)), np.ones((len(rows), 1, 1)))


def map_lattice(particles: Particles, radius: int | None = None) -> Lattice:
    """The lattice on which maps are reconstructed, up to Nyquist by default."""
    return Lattice(particles.disc(radius), 1.5)


def accumulate(
    particles: Particles, insertions: Insertions, noise: Noise, lattice: Lattice, group: PointGroup, workers: Workers
) -> NormalEquations:
    samples, volumes = lattice.samples, insertions.first.shape[1]

    def insert(part: Array) -> NormalEquations:
        equations = NormalEquations(lattice, group, volumes)
        for batch in partition(part, max(16, _BATCH_SAMPLES // (samples.size * volumes))):
            rows, poses = insertions.rows[batch], insertions.poses[batch]
            spectra, ctf = particles.spectra(rows, samples), particles.transfer(rows, samples)
            groups = particles.optics_group[rows]
            gain = ctf * noise.trust(spectra, groups, samples)[:, None]
            if len(noise.variance) > 1:
                gain *= noise.balance(groups, samples)
            data = translated(spectra, samples, poses.shifts, gain)[:, None]
            first = insertions.first[batch, :, None, None].astype(np.float32)
            equations.add(poses.rotations, data * first, gain * ctf, insertions.second[batch])
        return equations

    # A partition must be large enough for its insertions to outweigh clearing and adding its grid.
    partitions = partition(np.arange(len(insertions.rows)), max(1024, 48 * samples.radius))
    return workers.sum(insert, partitions, 4 * math.prod(lattice.shape) * channel_count(volumes))


def half_map(equations: NormalEquations) -> Array:
    """The unfiltered map. The box's corners, which few projections pass through, hold only noise and are cleared."""
    return masks.flattened(equations.solve(keep=1)[0], masks.sphere(equations.lattice.box, 0.98))


def standard_halves(halves: list[PosedHalf], group: PointGroup, workers: Workers) -> list[Array]:
    """The raw reconstruction: unfiltered half maps of all particles, each at one pose, with no model's weights."""

    def reconstruct(half: PosedHalf) -> Array:
        lattice = map_lattice(half.particles)
        return half_map(accumulate(half.particles, Insertions.plain(half.poses), half.noise, lattice, group, workers))

    workers.progress.stage("Reconstructing", sum(len(half.particles) for half in halves))
    return workers.both(reconstruct, halves)
