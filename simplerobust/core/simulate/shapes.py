"""Random molecules of many builds, as clouds of beads about one unit in radius."""

import numpy as np

from simplerobust.core.imaging.rotations import from_euler, random_rotations
from simplerobust.core.types import Array

BUILDS = ("globular", "elongated", "ring", "barrel", "shell", "membrane", "loose")


def _directions(rng: np.random.Generator, count: int) -> Array:
    vectors = rng.standard_normal((count, 3))
    return vectors / np.linalg.norm(vectors, axis=1, keepdims=True)


def _ball(rng: np.random.Generator, count: int) -> Array:
    return _directions(rng, count) * rng.random((count, 1)) ** (1 / 3)


def _domains(rng: np.random.Generator, beads: int, domains: int, extent: Array, size: float) -> Array:
    """Ellipsoids of about `size`, scattered over an ellipsoid whose half axes are `extent`, cut by clefts."""
    each = max(beads // domains, 4)
    lobes = _ball(rng, each * domains).reshape(domains, each, 3) * size * rng.uniform(0.6, 1.4, (domains, 1, 3))
    points = (lobes @ random_rotations(rng, domains) + (_ball(rng, domains) * extent)[:, None]).reshape(-1, 3)
    waves = _directions(rng, 40) * rng.uniform(6, 20, (40, 1))
    clefts = np.cos(points @ waves.T + rng.uniform(0, 2 * np.pi, 40)).sum(axis=1)
    return points[clefts > np.quantile(clefts, rng.uniform(0.15, 0.6))]


def _copies(unit: Array, order: int) -> Array:
    turns = from_euler(np.c_[np.arange(order) * 360 / order, np.zeros((order, 2))])
    return (unit @ turns).reshape(-1, 3)


def random_shape(rng: np.random.Generator, build: str) -> tuple[Array, Array]:
    """The beads `(n, 3)` of the ordered part, and of a disordered belt, which only a membrane protein has."""
    beads = 24_000
    belt = np.empty((0, 3))
    if build in ("ring", "barrel"):
        order = int(rng.integers(2, 9))
        unit = _domains(rng, beads // order, int(rng.integers(2, 7)), np.array([0.35, 0.35, 0.6]), 0.42)
        ordered = _copies(unit + np.array([rng.uniform(0.35, 0.7), 0, rng.uniform(0.2, 0.7)]), order)
        if build == "barrel":
            ordered = np.vstack([ordered, ordered * [1, -1, -1]])
    elif build == "shell":
        unit = _directions(rng, beads // 8) * rng.uniform(rng.uniform(0.55, 0.8), 1, (beads // 8, 1))
        ordered = _copies(np.vstack([unit, unit * [1, -1, -1]]), 4)
    elif build == "loose":
        ordered = _domains(rng, beads, int(rng.integers(12, 40)), rng.uniform(0.7, 1, 3), rng.uniform(0.14, 0.25))
    else:
        extent = np.array([0.6, 0.6, rng.uniform(1.2, 2)]) if build == "elongated" else rng.uniform(0.55, 1, 3)
        ordered = _domains(rng, beads, int(rng.integers(8, 30)), extent, rng.uniform(0.33, 0.6))
        if build == "membrane":
            belt = _ball(rng, beads // 4) * [1.1, 1.1, 0.4] + [0, 0, 0.5]
    # One bead to a cell makes the density even, as a protein's is. Gaps between the beads give it texture.
    cell, gaps = rng.uniform(0.05, 0.12), rng.uniform(0, 0.3)
    both = np.vstack([ordered, belt])
    kept = np.unique(np.floor(both / cell) @ [1, 1e3, 1e6], return_index=True)[1]
    kept = kept[rng.random(len(kept)) > gaps]
    ordered, belt = both[kept[kept < len(ordered)]], both[kept[kept >= len(ordered)]]
    whole = np.vstack([ordered, belt])
    centre = whole.mean(axis=0)
    radius = np.percentile(np.linalg.norm(whole - centre, axis=1), 95)
    return (ordered - centre) / radius, (belt - centre) / radius
