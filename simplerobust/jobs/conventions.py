"""Conventions that a particle file does not state, recognised from a sample of its images."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from simplerobust.core.imaging.rotations import angles_between
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, Poses, spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.noise import image_noise
from simplerobust.core.refine.reconstruct import Insertions, accumulate, map_lattice
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cryosparc import is_cs
from simplerobust.formats.particles import ParticleFile

_SURE, _LIKELY = 5, 3.5  # standard errors
_FEWEST = 20  # images that can be judged
_REPEATS = 0.2  # a correlation between two maps that their noise does not reach
_POSED_SAMPLE = 2000
_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])
_OTHER_UNITS = 3  # groups whose noise differs by this factor were scaled differently
_MIXED_UNITS = 10  # likewise the faintest and the strongest tenth of one group
_SAFE_LEVELS = (1e-4, 1e6)  # of a spectrum's amplitude: far outside, its higher powers leave the range of float32


def _sample(particles: Particles, rows: Array, most: int) -> Array:
    """Some of `rows`, and the same images whatever their order in the file."""
    return np.sort(rows[np.argsort(particles.image[rows], kind="stable")][spread_rows(len(rows), most)])


def _refuse_mixed_units(file: ParticleFile, rows: Array, levels: Array) -> None:
    """One noise spectrum cannot serve both, and the fainter images would count for nothing."""
    faint, strong = np.argsort(levels)[[len(rows) // 10, -1 - len(rows) // 10]]
    if len(rows) >= _FEWEST and levels[strong] > _MIXED_UNITS * levels[faint]:
        first, second = file.table["rlnImageName"].iloc[rows[[strong, faint]]]
        raise InputError(
            f"{file.path} mixes intensity scales in one optics group: {first} is "
            f"{levels[strong] / levels[faint]:.3g} times as strong as {second}. "
            "Give each source its own optics group, or normalise the stacks."
        )


def _measure(file: ParticleFile, rows: Array) -> tuple[float, float]:
    """Some images' amplitude, and by how many standard errors their middle is brighter than their rim."""
    particles, samples = file.particles, file.particles.disc(12)
    spectra = particles.spectra(rows, samples).astype(float)
    levels = np.sqrt(np.square(spectra[:, :, samples.shell > samples.radius // 2]).mean(axis=(1, 2)))
    if not levels.any():
        return 0.0, 0.0
    _refuse_mixed_units(file, rows[levels > 0], levels[levels > 0])
    lowest = np.abs(samples.k).sum(axis=0) == 1
    middle = (spectra[:, 0] * np.sign(particles.transfer(rows, samples)))[:, lowest].sum(axis=1)
    error = middle.std(ddof=1) / np.sqrt(len(rows)) if len(rows) >= _FEWEST else 0
    return float(np.median(levels[levels > 0])), middle.mean() / error if error else 0.0


def level_groups(file: ParticleFile, protein: str, note: Callable[[str], None]) -> None:
    """Make protein white in every optics group, and bring groups in other units to the largest one's."""
    particles, counts = file.particles, np.bincount(file.particles.optics_group)
    members = np.split(np.argsort(particles.optics_group, kind="stable"), np.cumsum(counts)[:-1])
    usual = int(np.clip(2000 // len(counts), _FEWEST, 400))
    for most in (usual, 10 * usual):  # a faint molecule takes more images
        levels, scores = np.array([_measure(file, _sample(particles, rows, most)) for rows in members]).T
        together = scores.sum() / np.sqrt(len(scores))
        if protein != "auto" or abs(together) > _SURE or most >= counts.max():
            break
    for group in np.flatnonzero(levels == 0)[:1]:
        raise InputError(
            f"{file.path}: the particle images of optics group {file.optics['rlnOpticsGroup'][group]} are blank. "
            "Extract them again, or remove them."
        )
    black = np.full(len(counts), protein == "black")
    if protein == "auto":
        # A group that cannot tell follows the others.
        black = np.where(np.abs(scores) > _SURE, scores < 0, together < -_LIKELY)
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


def _rough_maps(particles: Particles, rows: Array, poses: Poses, group: PointGroup, workers: Workers) -> Array:
    """Two flattened maps at low resolution, each from every other image of `rows`."""
    chosen, lattice = particles[rows], map_lattice(particles, 16)
    noise = image_noise(chosen, workers)
    parts = [Insertions.plain(poses[rows], np.flatnonzero(chosen.image % 2 == part)) for part in (0, 1)]
    maps = [accumulate(chosen, part, noise, lattice, group, workers).solve(0.3)[0] for part in parts]
    return np.array([(volume - volume.mean()).ravel() for volume in maps], float)


def _is_better(maps: Array, than: Array, if_unsure: bool = False) -> bool:
    """The right convention adds images up to the stronger map. Its effect must repeat in both maps to count."""
    first, second = maps - than
    if first @ second <= _REPEATS * np.sqrt((first @ first) * (second @ second)):
        return if_unsure
    return bool(maps[0] @ maps[1] > than[0] @ than[1])


def centre_odd_boxes(file: ParticleFile, group: PointGroup, workers: Workers, note: Callable[[str], None]) -> None:
    """An odd box's origin may be one pixel past the middle."""
    odd = file.optics["rlnImageSize"].to_numpy() % 2
    if file.poses is None or not odd.any():
        return
    angstrom = odd * file.optics["rlnImagePixelSize"].to_numpy()
    moved = replace(file.particles, optics=file.particles.optics.recentred(angstrom))
    rows = _sample(moved, np.flatnonzero(odd[moved.optics_group]), _POSED_SAMPLE)
    if not np.ptp(moved.image[rows]):
        return
    maps, than = (_rough_maps(each, rows, file.poses, group, workers) for each in (moved, file.particles))
    if _is_better(maps, than):
        note("The images' origin lies one pixel past the middle of their odd box, as relion_project leaves it.")
        file.particles = moved


def placed_group(file: ParticleFile, group: PointGroup, workers: Workers, note: Callable[[str], None]) -> PointGroup:
    """`group` with its axes where the poses have them: RELION's, or a quarter turn about z from there.

    cryoSPARC puts a two-fold axis of Dn along y and RELION along x, and I1 and I2 differ likewise.
    """
    matrices = (_QUARTER_TURN @ each @ _QUARTER_TURN.T for each in (group.operators, group.exact, group.cosets))
    turned = PointGroup(group.name, *matrices)
    if file.poses is None or angles_between(turned.operators, np.eye(3)[None], group.operators).max() < 0.01:
        return group
    rows = _sample(file.particles, np.arange(len(file.particles)), _POSED_SAMPLE)
    maps, than = (_rough_maps(file.particles, rows, file.poses, each, workers) for each in (turned, group))
    if not _is_better(maps, than, if_unsure=group.name.startswith("D") and is_cs(file.path)):
        return group
    note(
        f"The poses have the axes of {group.name} a quarter turn about z from RELION's, as cryoSPARC has those of Dn. "
        "The maps and poses stay in that setting."
    )
    return turned
