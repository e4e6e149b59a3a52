"""The sign and the intensity scale of the images, which a particle file does not state."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simplerobust.core.checks.signs import Signs, has_dark_molecule
from simplerobust.core.particles import Particles
from simplerobust.core.passes import Workers, partition
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.particles import ParticleFile
from simplerobust.jobs.conventions import sample_rows

_SURE, _LIKELY = 5, 3.5  # standard errors
_FEWEST = 20  # images that can be judged
_OTHER_UNITS = 3  # groups whose noise differs by this factor were scaled differently
_MIXED_UNITS = 1.25  # likewise the images of one group, leaving out the faintest and the strongest few
_BANDS_AGREE, _NOISY = 1.6, 0.12
_RUN = 50  # images in a row of one stack, which most probably have one sign
_SAFE_LEVELS = (1e-4, 1e6)  # of a spectrum's amplitude: far outside, its higher powers leave the range of float32


@dataclass(frozen=True)
class _Measures:
    """Of each image."""

    level: Array  # its amplitude at low resolution
    fine_level: Array  # and where there is only noise
    middle: Array  # how much brighter its middle is than its rim
    profile: Array  # (n, shells): its rotational average, in units of its noise

    @staticmethod
    def of(particles: Particles, rows: Array) -> _Measures:
        samples, coarse = particles.disc(), particles.disc(12)
        spectra = particles.spectra(rows, samples)
        peak = np.abs(spectra).max(axis=(1, 2))[:, None].astype(float)
        power = samples.shell_means(np.square(spectra / np.float32(peak[..., None] + 1e-30)).mean(axis=1)) * peak**2
        lasts = coarse.radius, samples.radius * 7 // 8
        level, fine = (np.sqrt(power[:, last // 2 + 1 : last + 1].mean(axis=1)) for last in lasts)
        real = spectra[:, 0, : coarse.size] * np.sign(particles.transfer(rows, coarse)).astype(float)
        middle = real[:, np.abs(coarse.k).sum(axis=0) == 1].sum(axis=1)
        return _Measures(level, fine, middle, coarse.shell_means(real)[:, 1:7] / (level[:, None] + 1e-300))

    @staticmethod
    def read(particles: Particles, rows: Array, workers: Workers) -> _Measures:
        batches = partition(rows, 2**20 // particles.box**2)
        parts = [vars(each).values() for each in workers.map(_Measures.of, particles, batches)]
        return _Measures(*map(np.concatenate, zip(*parts, strict=True)))


def _by_group(values: Array, groups: Array, summary: Callable[[Array], float]) -> Array:
    order = np.argsort(groups, kind="stable")
    return np.array([summary(part) for part in np.split(values[order], np.cumsum(np.bincount(groups))[:-1])])


def _typical(levels: Array) -> float:
    """One image's own level, so that it lies in a cluster if there are two."""
    return float(np.quantile(levels[levels > 0], 0.5, method="lower")) if levels.any() else 0.0


def _significance(values: Array) -> float:
    error = values.std(ddof=1) / np.sqrt(len(values)) if len(values) >= _FEWEST else 0
    return float(values.mean() / error) if error else 0.0


def _relative(measures: _Measures, groups: Array) -> list[Array]:
    """Both levels of each image, over those of its group."""
    levels = measures.level, measures.fine_level
    return [np.where(each > 0, each / (_by_group(each, groups, _typical)[groups] + 1e-300), 1) for each in levels]


def _scales(measures: _Measures, groups: Array) -> Array:
    """Each image's scale within its group. A filter changes one band, and a scale both."""
    coarse, fine = _relative(measures, groups)
    return np.where(np.abs(np.log(fine / coarse)) < np.log(_BANDS_AGREE), fine, 1)


def _level_images(
    file: ParticleFile, sample: _Measures, groups: Array, protein: str, workers: Workers, note: Callable[[str], None]
) -> bool:
    """Give the images of each group one scale and sign, if the sample shows that they lack them."""
    particles = file.particles
    if len(groups) < 5 * _FEWEST:
        return False

    def profiles(measures: _Measures, groups: Array) -> Array:
        return measures.profile * np.where(_by_group(measures.middle, groups, np.sum) < 0, -1, 1)[groups, None]

    low, high = np.quantile(_scales(sample, groups), [0.03, 0.97])
    chance = np.exp(8 / particles.box)  # a small box has few samples to measure a level by
    # Without noise to measure, as in a simulation, the levels are the molecule's and the bands vary apart.
    bands = np.log(np.divide(*_relative(sample, groups)))
    noisy = np.median(np.abs(bands - np.median(bands))) < _NOISY
    scaled, signs = (
        high / low > (_MIXED_UNITS * chance if noisy else _OTHER_UNITS**2),
        Signs.fit(profiles(sample, groups)),
    )
    mixed = protein == "auto" and signs.is_mixed
    if not scaled and not mixed:
        return False
    workers.progress.stage("Measuring each image's scale and sign", len(particles))
    every, gain = _Measures.read(particles, np.arange(len(particles)), workers), np.ones(len(particles))
    if scaled:
        gain /= _scales(every, particles.optics_group)
        note(f"The images of one optics group differ {high / low:.3g}-fold in intensity, so each was normalised.")
    if mixed:
        runs = np.unique(
            file.stacks.file_index.astype(int) * 2**32 + (file.stacks.numbers - 1) // _RUN, return_inverse=True
        )[1]
        opposed = signs.opposed(profiles(every, particles.optics_group), runs)
        gain[opposed] *= -1
        note(f"One optics group mixes black and white particles: {opposed.sum()} were given the sign of the others.")
    file.particles = replace(particles, gain=gain.astype(np.float32))
    return True


def _measure_groups(particles: Particles, protein: str, workers: Workers) -> tuple[_Measures, Array]:
    """A sample of each optics group, and the group of each of its images."""
    counts = np.bincount(particles.optics_group)
    members = np.split(np.argsort(particles.optics_group, kind="stable"), np.cumsum(counts)[:-1])
    usual = int(np.clip(2000 // len(counts), _FEWEST, 400))
    for most in (usual, 10 * usual):  # a faint molecule takes more images
        rows = np.concatenate([sample_rows(particles, each, most) for each in members])
        sample, groups = _Measures.read(particles, rows, workers), particles.optics_group[rows]
        scores = _by_group(sample.middle, groups, _significance)
        if protein != "auto" or abs(scores.sum()) > _SURE * np.sqrt(len(scores)) or most >= counts.max():
            break
    return sample, groups


def _black_groups(sample: _Measures, groups: Array, protein: str) -> Array:
    scores = _by_group(sample.middle, groups, _significance)
    if protein != "auto":
        return np.full(len(scores), protein == "black")
    # A group that cannot tell follows the others.
    return np.where(np.abs(scores) > _SURE, scores < 0, scores.sum() < -_LIKELY * np.sqrt(len(scores)))


def level_images(file: ParticleFile, protein: str, workers: Workers, note: Callable[[str], None]) -> None:
    """Make protein white in every image, and bring those in other units to the largest group's."""
    sample, groups = _measure_groups(file.particles, protein, workers)
    if _level_images(file, sample, groups, protein, workers, note):
        sample, groups = _measure_groups(file.particles, protein, workers)
    particles, levels = file.particles, _by_group(sample.level, groups, _typical)
    for group in np.flatnonzero(levels == 0)[:1]:
        raise InputError(
            f"{file.path}: the particle images of optics group {file.optics['rlnOpticsGroup'][group]} are blank. "
            "Extract them again, or remove them."
        )
    # Normalising each image's pixels, as extraction does, gives each pixel size units of its own.
    pixel_sizes, counts = file.optics["rlnImagePixelSize"].to_numpy(), np.bincount(particles.optics_group)
    main = np.argmax(counts * (pixel_sizes == particles.pixel_size))
    other_units = np.abs(np.log(levels / levels[main])) > np.log(_OTHER_UNITS)
    if other_units.any():
        note(f"{other_units.sum()} of the {len(counts)} optics groups were brought to the intensity scale of the rest.")
    factors = np.where(other_units | (np.abs(pixel_sizes / particles.pixel_size - 1) > 0.05), levels[main] / levels, 1)
    if not _SAFE_LEVELS[0] < levels[main] < _SAFE_LEVELS[1]:
        factors *= particles.box / levels[main]

    def levelled(black: Array) -> Particles:
        if not black.any() and (factors == 1).all():
            return particles
        return replace(particles, optics=particles.optics.scaled(np.where(black, -factors, factors), particles.box))

    black = _black_groups(sample, groups, protein)
    # Subtraction can leave the middle of a white particle dark. With poses, the map's own detail tells better.
    if protein == "auto" and file.poses is not None and black.any():
        rows = sample_rows(particles, np.arange(len(particles)), 600)
        black ^= has_dark_molecule(levelled(black)[rows], file.poses[rows], workers)
    if black.any():
        which = "these images" if black.all() else f"{black.sum()} of the {len(black)} optics groups"
        note(f"Protein is black in {which}, so their contrast was inverted.")
    file.particles = levelled(black)
