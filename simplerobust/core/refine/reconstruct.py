"""The reconstruction pass, which every estimator shares."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations, Slices, grid_bytes
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.spectra import Disc, translated
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.manifest import Origin
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.passes import Summation, Workers, image_batches
from simplerobust.core.refine.noise import Noise
from simplerobust.core.types import Array

_BATCH_SAMPLES = 2**19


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
    origin: Origin = field(default_factory=Origin)

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, batch: Array) -> Insertions:
        return Insertions(self.rows[batch], self.poses[batch], self.first[batch], self.second[batch], self.origin)

    @staticmethod
    def plain(poses: Poses, rows: Array | None = None) -> Insertions:
        """Each particle, or each of `rows`, once and at full weight."""
        rows = np.arange(len(poses.shifts)) if rows is None else rows
        return Insertions(rows, poses[rows], np.ones((len(rows), 1)), np.ones((len(rows), 1, 1)))


def map_lattice(particles: Particles, radius: int | None = None) -> Lattice:
    """The lattice on which maps are reconstructed, up to Nyquist by default."""
    return Lattice(particles.disc(radius), 1.5)


def _weighted(particles: Particles, noise: Noise, samples: Disc, batch: Insertions) -> Slices:
    spectra, ctf = particles.spectra(batch.rows, samples), particles.transfer(batch.rows, samples)
    groups = particles.optics_group[batch.rows]
    gain = ctf * noise.trust(spectra, groups, samples)[:, None]
    if len(noise.variance) > 1:
        gain *= noise.balance(groups, samples)
    data = translated(spectra, samples, batch.poses.shifts, gain)[:, None]
    if batch.first.shape[1] > 1 or (batch.first != 1).any():
        data = data * batch.first[:, :, None, None].astype(np.float32)
    gain *= ctf
    return batch.poses.rotations, data, gain, batch.second


def _insert(
    noise: Noise, lattice: Lattice, group: PointGroup, volumes: int, particles: Particles,
    pieces: Iterable[tuple[Insertions]],
) -> NormalEquations:  # fmt: skip
    equations = NormalEquations(lattice, group, volumes)
    equations.add_all(_weighted(particles, noise, lattice.samples, *each) for each in pieces)
    return equations


def partition_size(lattice: Lattice) -> int:
    """Enough particles for their insertions to outweigh clearing and adding a grid."""
    return max(1024, 48 * lattice.samples.radius)


def accumulate(
    particles: Particles, insertions: Insertions, noise: Noise, lattice: Lattice, group: PointGroup, workers: Workers
) -> NormalEquations:
    volumes = insertions.first.shape[1]
    task = partial(_insert, noise, lattice, group, volumes)
    batches = image_batches(np.arange(len(insertions)), min(256, _BATCH_SAMPLES // (lattice.samples.size * volumes)))
    costs = partition_size(lattice), grid_bytes(lattice, volumes)
    return workers.sum(Summation(task, particles, batches, lambda b: (insertions[b],), *costs, insertions.origin))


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
