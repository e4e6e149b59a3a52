"""A made-up molecule: three fixed lobes, and an arm on a hinge. Lengths are in Å."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from simplerobust.core.imaging.rotations import from_euler
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.types import Array

_HINGE = np.array([0.0, 12.0, 0.0])
# Centres and half axes of ellipsoids.
_BODY = (((0, -24, 0), (48, 34, 34)), ((-50, 6, 10), (22, 30, 22)), ((30, -48, -26), (24, 20, 24)))
_ARM = (((6, 46, 0), (28, 34, 26)),)


def _beads(rng: np.random.Generator, lobes: tuple) -> Array:
    """Short rods, 11 Å or more apart, that fill the lobes."""
    centres = np.full((1, 3), 1e6)
    for centre, half_axes in lobes:
        points = rng.uniform(-1, 1, (1500, 3))
        for point in points[np.square(points).sum(axis=1) < 1] * half_axes + centre:
            if np.square(centres - point).sum(axis=1).min() > 11**2:
                centres = np.vstack([centres, point])
    directions = rng.standard_normal((len(centres) - 1, 1, 3))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    return (centres[1:, None] + directions * np.linspace(-5, 5, 7)[:, None]).reshape(-1, 3)


def render(atoms: Array, box: int, pixel_size: float) -> Array:
    """The density of equal Gaussian atoms at `(n, 3)` positions."""
    fine = 3 * box
    edges = (np.arange(fine + 1) - fine // 2 - 0.5) * pixel_size / 3
    counts = np.histogramdd(atoms[:, ::-1], [edges] * 3)[0].astype(np.float32)
    return resampled(ndimage.gaussian_filter(counts, 1.0), box)


@dataclass(frozen=True)
class Molecule:
    body: Array
    arm: Array

    @staticmethod
    def grow(rng: np.random.Generator) -> Molecule:
        return Molecule(_beads(rng, _BODY), _beads(rng, _ARM))

    def swung_arm(self, degrees: float) -> Array:
        """The arm's atoms, turned about z."""
        return (self.arm - _HINGE) @ from_euler(np.array([[degrees, 0, 0]]))[0].T + _HINGE

    def atoms(self, degrees: float) -> Array:
        return np.vstack([self.body, self.swung_arm(degrees)])
