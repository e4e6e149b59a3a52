"""Half sets that share no noise: all images of one molecule lie in one half."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd
lazy from scipy.sparse import coo_array
lazy from scipy.sparse.csgraph import connected_components
lazy from scipy.spatial import KDTree

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.particle_tables import Columns

FEWEST_PARTICLES = 4
PICK = ["rlnMicrographName", "rlnCoordinateX", "rlnCoordinateY"]
_MOST_SUBUNITS = 60  # images that symmetry expansion and subtraction make of one pick
_MOST_PICKS = 20  # of one molecule
_NEAR = 0.15  # of the box. Two molecules are never so close, even if the coordinates count pixels twice as large.
_MICROGRAPH = 6000.0  # Å
_SMALLEST_HALF = 1 / 3


def _components(first: Array, second: Array, count: int) -> Array:
    links = coo_array((np.ones(len(first), bool), (first, second)), (count, count))
    return connected_components(links, directed=False)[1]


def _coordinate_unit(columns: Columns) -> float | None:
    for name in ("rlnMicrographPixelSize", "rlnMicrographOriginalPixelSize"):
        for table in (columns.table, columns.optics):
            if name in table and (unit := pd.to_numeric(table[name], errors="coerce").median()) > 0:
                return float(unit)
    return None


def _places(columns: Columns, pick: Array, shifts: Array | None, pixel_size: Array, field: float) -> Array:
    """For each distinct pick, a number that it shares with the picks near it."""
    rows = np.unique(pick, return_index=True)[1]
    centres = columns.table[PICK[1:]].iloc[rows].apply(pd.to_numeric, errors="coerce").to_numpy(float)
    # Without a stated unit they count the images' pixels, or finer ones if the micrograph would be too wide.
    centres = centres * (_coordinate_unit(columns) or min(np.median(pixel_size), _MICROGRAPH / np.ptp(centres)))
    centres = centres if shifts is None else centres - shifts[rows]
    if not np.isfinite(centres).all():
        return np.arange(len(rows))
    points = np.c_[centres, pd.factorize(columns.table[PICK[0]])[0][rows] * field]
    distance, nearest = KDTree(points, balanced_tree=False).query(points, [2, 3], distance_upper_bound=_NEAR * field)
    near = np.isfinite(distance)
    places = _components(np.nonzero(near)[0], nearest[near], len(rows))
    made_up = np.bincount(places).max() > _MOST_PICKS or places.max() < FEWEST_PARTICLES
    return np.arange(len(rows)) if made_up else places


def _linked(columns: Columns, image: Array, places: Callable[[Array], Array]) -> Array:
    """Numbers that are shared by copies of an image, and by picks to which `places` gives one number."""
    # Simulated and converted files may make up one place, or a few, for all their particles.
    if not all(name in columns.table for name in PICK) or columns.table["rlnCoordinateX"].nunique() < 3:
        return image
    picks = columns.table[PICK].assign(image=image).groupby(PICK, sort=False, dropna=False)
    if picks["image"].nunique().max() > min(_MOST_SUBUNITS, len(image) / 4):
        return image
    place, count = places(pick := picks.ngroup().to_numpy())[pick], image.max() + 1
    return np.unique(_components(image, count + place, count + place.max() + 1)[image], return_inverse=True)[1]


def molecules(columns: Columns, image: Array, shifts: Array | None, pixel_size: Array, field: float) -> Array:
    """A number for each particle that is shared by copies of its image, and by other picks of the same molecule.

    `shifts` and the box's width `field` are in Å.
    """
    return _linked(columns, image, lambda pick: _places(columns, pick, shifts, pixel_size, field))


def _at_random(molecule: Array) -> Array:
    return (np.random.default_rng(0).permutation(molecule.max() + 1) % 2 + 1)[molecule]


def first_half_sets(columns: Columns, image: Array) -> Array:
    """Those of release 0.1.0, in which its checkpoints list the particles."""
    given = columns.numbers("rlnRandomSubset", 0)
    if np.isin(given, (1, 2)).all() and min(np.count_nonzero(given == number) for number in (1, 2)) >= 2:
        return given.astype(int)
    return _at_random(_linked(columns, image, lambda pick: np.arange(pick.max() + 1)))


def half_sets(columns: Columns, molecule: Array, posed: bool, notes: list[str]) -> Array:
    """1 or 2 for each particle."""
    given, first = columns.numbers("rlnRandomSubset", 0), np.unique(molecule, return_index=True)[1]
    if len(first) < FEWEST_PARTICLES:
        raise InputError(f"{columns.path} repeats too few images; two half sets need at least {FEWEST_PARTICLES}.")
    complete, half = np.isin(given, (1, 2)).all(), given[first][molecule].astype(int)
    counts = [int(np.count_nonzero(half == number)) for number in (1, 2)]
    smaller = min(counts)
    # A small set is uneven by chance.
    fewest = max(FEWEST_PARTICLES / 2, _SMALLEST_HALF * len(half) - math.sqrt(len(half)))
    if complete and smaller >= fewest:
        if moved := np.count_nonzero(half != given):
            notes.append(
                f"{moved} particles are duplicates of one in the other half set: the same image, or another pick of "
                "the same molecule. They were moved to its half, as their common noise would inflate the resolution."
            )
        return half
    cause = "The input has no complete half sets (rlnRandomSubset)"
    if complete and smaller:
        cause = f"The input's half sets are uneven, with {counts[0]} and {counts[1]} particles"
    notes.append(
        f"{cause}, so the particles were split at random."
        + " Its poses were not found in these halves, so the resolution may be optimistic." * posed
    )
    return _at_random(molecule)
