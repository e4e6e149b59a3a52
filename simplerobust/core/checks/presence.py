"""Whether the images hold the map, or were only turned until their noise looked like it."""

from functools import partial

import numpy as np

from simplerobust.core.checks.sample import Sample
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.spectra import Disc, disc, to_images
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.imaging.volumes import filtered, shell_correlation
from simplerobust.core.particles import MemoryCache, spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.align import SLOTS, Aligner
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.polish import Priors
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array

_SEARCHED = 32, 500  # images of each half: first, and if those leave a doubt
_BEYOND_CHANCE = 7.0  # deviations: no search of all poses finds such a match in noise
_LEAST_GAIN, _SURE = 0.3, 4.0  # of log likelihood, and in standard errors
_COMPARED_WAVES = 10  # across the molecule
MOST_UNEXPLAINED = 0.2


def _fsc(samples: list[Sample]) -> Array:
    return np.clip(shell_correlation(*(each.volume for each in samples)), 0.01, 1)


def _priors(sample: Sample, diameter: float) -> Priors:
    return Priors(0.3, 0.05 * diameter * sample.particles.box, np.deg2rad(15))


def _view_matches(sample: Sample) -> Array:
    """By how many deviations of its noise each image matches the part of its projection that depends on the view."""
    disc, expected = sample.lattice.samples, sample.slices.copy()
    expected[:, 0] -= disc.from_shells(disc.shell_means(expected[:, 0]))
    expected *= sample.transfer[:, None]
    match, power = (np.einsum("nps,nps->n", expected, each) for each in (sample.images, expected))
    return match / (np.sqrt(power) + 1e-30)


def _scrambled(spectra: Array, samples: Disc, rng: np.random.Generator) -> Array:
    """With each ring of each transform turned by another angle.

    That keeps an image's spectrum and any round blob that a picker chose it for, and is no change at all to noise.
    """
    turned = []
    for ring in np.split(spectra[:, 0] + 1j * spectra[:, 1], np.flatnonzero(np.diff(samples.shell)) + 1, axis=1):
        places = np.arange(ring.shape[1]) + rng.integers(2 * ring.shape[1], size=(len(ring), 1))
        turned.append(np.take_along_axis(np.c_[ring, ring.conj()], places % (2 * ring.shape[1]), 1))
    return np.stack([(whole := np.concatenate(turned, axis=1)).real, whole.imag], axis=1)


def _gains(count: int, fsc: Array, diameter: float, group: PointGroup, workers: Workers, sample: Sample) -> Array:
    """How much better some images fit the map at their best poses than scrambled copies do at theirs."""
    rows, samples = spread_rows(len(sample.particles), count), sample.lattice.samples
    particles, noise = sample.particles[rows], sample.noise.of(sample.particles, rows)
    rows, scores = np.arange(len(rows)), []
    spectra = particles.spectra(rows, samples)  # not centred: the given shifts were fitted, and would favour them
    aligner = Aligner(particles, noise, filtered(sample.volume, fsc), samples.radius, diameter, group)
    priors, lost = _priors(sample, diameter), np.ones(len(rows), bool)
    for each in (spectra, _scrambled(spectra, samples, np.random.default_rng(0))):
        particles.cache, found = MemoryCache(samples, each), Candidates.empty(len(rows), SLOTS)
        aligner.align(found, rows, lost, np.zeros((len(rows), 2)), priors, None, np.random.default_rng(0), workers)
        scores.append(found.score[:, 0])
    return scores[0] - scores[1]


def holds_particles(samples: list[Sample], diameter: float, group: PointGroup, workers: Workers) -> bool:
    """Given poses prove nothing unless they match beyond chance, so both the images and a control are searched anew."""
    if np.quantile(np.concatenate(list(map(_view_matches, samples))), 0.75) > _BEYOND_CHANCE:
        return True
    for count in _SEARCHED:
        gains = np.concatenate(workers.both(partial(_gains, count, _fsc(samples), diameter, group, workers), samples))
        if gains.mean() > max(_LEAST_GAIN, _SURE * gains.std() / np.sqrt(len(gains))):
            return True
    return False


def _powers(sample: Sample, diameter: float) -> Array:
    """For each image, `(n, 2)`: the power that the map leaves in the molecule's place, and that of its detail there."""
    radius = min(round(_COMPARED_WAVES / diameter), sample.lattice.samples.radius - 1)
    small = disc(2 * radius + 2, radius)
    transfer, images = sample.transfer[:, None, : small.size], sample.images[..., : small.size]
    expected = sample.slices[..., : small.size] * transfer
    contrast = (expected * images).sum(axis=(1, 2)) / (np.square(expected).sum(axis=(1, 2)) + 1e-30)
    expected *= contrast[:, None, None]

    def power(spectra: Array) -> Array:
        spectra = spectra * np.sign(transfer)
        spectra[:, 0] -= small.from_shells(small.shell_means(spectra[:, 0]))
        return np.square(to_images(spectra, small))

    def regions(power: Array) -> tuple[Array, Array]:
        distance = masks.radii(power.shape[1])[power.shape[1] // 2]
        return power[:, distance < 0.33 * diameter].mean(axis=1), power[:, distance > 0.45 * diameter].mean(axis=1)

    # Images that were masked have less noise further out, in the finest shells too.
    fine = disc(2 * (last := sample.lattice.samples.radius - 1) + 2, last)
    noise = regions(np.square(to_images(sample.images[:64, :, : fine.size] * (fine.shell > 0.75 * last), fine)))
    inside, outside = regions(power(images - expected))
    return np.c_[inside - outside * max(1, noise[0].mean() / noise[1].mean()), regions(power(expected))[0]]


def _polished(sample: Sample, fsc: Array, diameter: float, group: PointGroup, workers: Workers) -> Sample:
    count, radius, poses = len(sample.particles), sample.lattice.samples.radius, sample.poses
    aligner = Aligner(sample.particles, sample.noise, filtered(sample.volume, fsc), radius, diameter, group)
    found, rows, priors = Candidates.empty(count, SLOTS), np.arange(count), _priors(sample, diameter)
    found[:, 0] = Candidates.at(poses.rotations, poses.shifts, np.zeros(count))
    for _ in range(2):
        aligner.align(found, rows, np.zeros(count, bool), poses.shifts, priors, None, np.random.default_rng(0), workers)
    return Sample.of(PosedHalf(sample.particles, found.best, sample.noise), rows, sample.volume, diameter, radius)


def unexplained(samples: list[Sample], diameter: float, group: PointGroup, workers: Workers) -> float:
    """A typical image's signal that the map misses, over the detail that it explains, at the least.

    The first is the residual's excess over its power further out. Neighbours lie there, so this errs on the low side.
    """

    def ratio(samples: list[Sample]) -> float:
        powers = np.concatenate([_powers(sample, diameter) for sample in samples])
        left, explained = powers[powers[:, 1] >= np.quantile(powers[:, 1], 0.3)].T  # the rest may be junk
        return float((np.median(left) - 2 * left.std() / np.sqrt(len(left))) / (np.median(explained) + 1e-30))

    if (value := ratio(samples)) <= MOST_UNEXPLAINED:
        return value
    # Rough poses leave as much, but they only blur the map.
    return ratio([_polished(sample, _fsc(samples), diameter, group, workers) for sample in samples])
