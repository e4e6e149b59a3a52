"""Noise spectra, for each optics group of one half set."""

from dataclasses import dataclass
from functools import partial

import numpy as np

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.spectra import Disc, disc, translated
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.particles import Particles, Poses, spread_rows
from simplerobust.core.passes import Workers, partition
from simplerobust.core.types import Array

_SAMPLE = (250, 1000)  # particles that measure a spectrum: fewer of a large box, whose shells hold more samples
_SAMPLE_PER_GROUP = 50
_OUTLIER_POWER = 3
_POOLED_WEIGHT = 5  # a small group leans on the pooled spectrum as on this many particles


@dataclass(frozen=True)
class Noise:
    """The variance `(groups, shells)` of a sample's real or imaginary part, up to Nyquist."""

    variance: Array

    def of(self, particles: Particles, rows: Array) -> "Noise":
        """For `particles[rows]`, which numbers its groups anew."""
        return Noise(self.variance[np.unique(particles.optics_group[rows])])

    def whitening(self, groups: Array, samples: Disc) -> Array:
        """Gains `(n, samples)` that give noise unit variance. An image's mean says nothing, so its gain is zero."""
        gains = 1 / np.sqrt(self.variance[groups, : samples.radius + 1])
        gains[:, 0] = 0
        return samples.from_shells(gains)

    def balance(self, groups: Array, samples: Disc) -> Array:
        """Weights `(n, samples)` of the groups against each other, near one in every shell."""
        return samples.from_shells(self.variance.mean(axis=0) / self.variance[groups])

    def trust(self, spectra: Array, groups: Array, samples: Disc) -> Array:
        """One for each image of a batch, but less for one with many times the others' power, as gold or ice gives."""
        power = np.empty(len(spectra), np.float32)
        _power(spectra, self.whitening(groups, disc(samples.box, min(samples.radius, 20))), power)
        return np.minimum(1, _OUTLIER_POWER * np.median(power) / (power + np.float32(1e-20))) ** 2


@kernel
def _power(spectra: Array, whitening: Array, out: Array) -> None:
    for i in range(len(out)):
        total = np.float32(0)
        for s in range(whitening.shape[1]):
            real, imag = spectra[i, 0, s] * whitening[i, s], spectra[i, 1, s] * whitening[i, s]
            total += real * real + imag * imag
        out[i] = total


def _sample(particles: Particles, rows: Array) -> Array:
    """Some of `rows`, with every optics group among them."""
    chosen = [rows[spread_rows(len(rows), int(np.clip(64000 // particles.box, *_SAMPLE)))]]
    for group in range(particles.optics_group.max() + 1):
        members = rows[particles.optics_group[rows] == group]
        chosen.append(members[spread_rows(len(members), _SAMPLE_PER_GROUP)])
    return np.unique(np.concatenate(chosen))


def _typical(power: Array, groups: Array, count: int) -> Array:
    """Mean spectrum of each group, with the few images that hold gold or a hot pixel scaled down."""
    floor = max(float(power.mean()), 1e-30) * 1e-9
    variance = np.empty((count, power.shape[1]))
    for group in np.unique(groups):
        members = power[groups == group]
        excess = (members / (np.median(members, axis=0) + floor))[:, 1:].mean(axis=1)
        power[groups == group] = members / np.maximum(1, excess / (2 * np.median(excess) + 1e-30))[:, None]
    pooled = power.mean(axis=0) + floor
    for group in range(count):
        members = power[groups == group]
        level = (members / pooled)[:, 1:].mean() if len(members) else 1.0
        variance[group] = (members.sum(axis=0) + _POOLED_WEIGHT * level * pooled) / (len(members) + _POOLED_WEIGHT)
    return variance + floor


def _image_power(particles: Particles, rows: Array) -> Array:
    samples = particles.disc()
    return samples.shell_means(np.square(particles.spectra(rows, samples)).mean(axis=1))


def image_noise(particles: Particles, workers: Workers) -> Noise:
    """The images' own power: an upper bound, for use before there is a map to subtract."""
    rows = _sample(particles, np.arange(len(particles)))
    power = np.concatenate(list(workers.map(_image_power, particles, partition(rows, 64)))).astype(float)
    return Noise(_typical(power, particles.optics_group[rows], particles.optics_group.max() + 1))


def _residual_power(
    lattice: Lattice, grid: Array, particles: Particles, rows: Array, poses: Poses, contrast: Array
) -> Array:
    samples = lattice.samples
    ctf = particles.transfer(rows, samples) * contrast[:, None].astype(np.float32)
    centred = translated(particles.spectra(rows, samples), samples, poses.shifts, np.ones_like(ctf))
    residual = centred - ctf[:, None] * project(lattice, grid, poses.rotations)
    return samples.shell_means(np.square(residual).mean(axis=1))


def residual_noise(
    particles: Particles,
    rows: Array,
    poses: Poses,
    contrast: Array,
    lattice: Lattice,
    grid: Array,
    previous: Noise,
    workers: Workers,
) -> Noise:
    """The power that a map leaves unexplained in `rows`. Shells beyond the lattice stay as they were."""
    rows, task = _sample(particles, rows), partial(_residual_power, lattice, grid)
    parts = workers.map(task, particles, partition(rows, 64), lambda batch: (batch, poses[batch], contrast[batch]))
    power, variance = np.concatenate(list(parts)).astype(float), previous.variance.copy()
    groups = particles.optics_group[rows]
    present = np.unique(groups)
    variance[present, : lattice.samples.radius + 1] = _typical(power, groups, len(variance))[present]
    return Noise(variance)
