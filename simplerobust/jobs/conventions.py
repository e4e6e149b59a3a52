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
from simplerobust.formats.cryosparc import is_cs
from simplerobust.formats.particles import ParticleFile

_REPEATS = 0.2  # a correlation between two maps that their noise does not reach
_POSED_SAMPLE = 2000
_QUARTER_TURN = np.array([[0, -1, 0], [1, 0, 0], [0, 0, 1]])


def sample_rows(particles: Particles, rows: Array, most: int) -> Array:
    """Some of `rows`, and the same images whatever their order in the file."""
    return np.sort(rows[np.argsort(particles.image[rows], kind="stable")][spread_rows(len(rows), most)])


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
    rows = sample_rows(moved, np.flatnonzero(odd[moved.optics_group]), _POSED_SAMPLE)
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
    rows = sample_rows(file.particles, np.arange(len(file.particles)), _POSED_SAMPLE)
    maps, than = (_rough_maps(file.particles, rows, file.poses, each, workers) for each in (turned, group))
    if not _is_better(maps, than, if_unsure=group.name.startswith("D") and is_cs(file.path)):
        return group
    note(
        f"The poses have the axes of {group.name} a quarter turn about z from RELION's, as cryoSPARC has those of Dn. "
        "The maps and poses stay in that setting."
    )
    return turned
