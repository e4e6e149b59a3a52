"""Conventions that a particle file does not state, recognised from a sample of its images."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, Poses, spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.noise import image_noise
from simplerobust.core.refine.reconstruct import Insertions, accumulate, map_lattice
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.particles import ParticleFile

_SURE = 5  # standard errors
_OTHER_UNITS = 3  # groups whose noise differs by this factor were scaled differently
_SAFE_LEVELS = (1e-4, 1e6)  # of a spectrum's amplitude: far outside, its higher powers leave the range of float32


def _sample(particles: Particles, rows: Array, most: int) -> Array:
    """Some of `rows`, and the same images whatever their order in the file."""
    return np.sort(rows[np.argsort(particles.image[rows], kind="stable")][spread_rows(len(rows), most)])


def _measure(particles: Particles, rows: Array) -> tuple[float, float]:
    """Some images' amplitude, and by how many standard errors their middle is brighter than their rim."""
    samples = particles.disc(12)
    spectra = particles.spectra(rows, samples).astype(float)
    levels = np.sqrt(np.square(spectra[:, :, samples.shell > samples.radius // 2]).mean(axis=(1, 2)))
    if not levels.any():
        return 0.0, 0.0
    lowest = np.abs(samples.k).sum(axis=0) == 1
    middle = (spectra[:, 0] * np.sign(particles.transfer(rows, samples)))[:, lowest].sum(axis=1)
    error = middle.std(ddof=1) / np.sqrt(len(rows)) if len(rows) >= 20 else 0
    return float(np.median(levels[levels > 0])), middle.mean() / error if error else 0.0


def level_groups(file: ParticleFile, protein: str, note: Callable[[str], None]) -> None:
    """Make protein white in every optics group, and bring groups in other units to the largest one's."""
    particles, counts = file.particles, np.bincount(file.particles.optics_group)
    members = np.split(np.argsort(particles.optics_group, kind="stable"), np.cumsum(counts)[:-1])
    most = int(np.clip(2000 // len(counts), 20, 400))
    levels, scores = np.array([_measure(particles, _sample(particles, rows, most)) for rows in members]).T
    for group in np.flatnonzero(levels == 0)[:1]:
        raise InputError(
            f"{file.path}: the particle images of optics group {file.optics['rlnOpticsGroup'][group]} are blank. "
            "Extract them again, or remove them."
        )
    black = np.full(len(counts), protein == "black")
    if protein == "auto":
        # A group that cannot tell follows the others.
        black = np.where(np.abs(scores) > _SURE, scores < 0, scores.sum() / np.sqrt(len(scores)) < -_SURE)
    if black.any():
        which = "these images" if black.all() else f"{black.sum()} of the {len(black)} optics groups"
        note(f"Protein is black in {which}, so their contrast was inverted.")

    # Normalising each image's pixels, as extraction does, gives each pixel size units of its own.
    pixel_sizes = file.optics["rlnImagePixelSize"].to_numpy()
    main = np.argmax(counts * (pixel_sizes == particles.pixel_size))
    other_units = np.abs(np.log(levels / levels[main])) > np.log(_OTHER_UNITS)
    if other_units.any():
        note(f"{other_units.sum()} of the {len(counts)} optics groups were brought to the intensity scale of the rest.")
    factors = np.where(other_units | (np.abs(pixel_sizes / particles.pixel_size - 1) > 0.05), levels[main] / levels, 1)
    if not _SAFE_LEVELS[0] < levels[main] < _SAFE_LEVELS[1]:
        factors *= particles.box / levels[main]
    if black.any() or (factors != 1).any():
        optics = particles.optics.scaled(np.where(black, -factors, factors), particles.box)
        file.particles = replace(particles, optics=optics)


def centre_odd_boxes(file: ParticleFile, group: PointGroup, workers: Workers, note: Callable[[str], None]) -> None:
    """An odd box's origin may be one pixel past the middle. The right origin adds up to the stronger map."""
    odd = file.optics["rlnImageSize"].to_numpy() % 2
    if file.poses is None or not odd.any():
        return
    angstrom = odd * file.optics["rlnImagePixelSize"].to_numpy()
    moved = replace(file.particles, optics=file.particles.optics.recentred(angstrom))
    rows = _sample(moved, np.flatnonzero(odd[moved.optics_group]), 1000)
    plain, other = (_strength(each[rows], file.poses[rows], group, workers) for each in (file.particles, moved))
    if other > plain:
        note("The images' origin lies one pixel past the middle of their odd box, as relion_project leaves it.")
        file.particles = moved


def _strength(particles: Particles, poses: Poses, group: PointGroup, workers: Workers) -> float:
    """The power of a rough map, which grows with the agreement between its images."""
    noise, lattice = image_noise(particles, workers), map_lattice(particles, 16)
    return float(accumulate(particles, Insertions.plain(poses), noise, lattice, group, workers).solve(0.3)[0].var())
