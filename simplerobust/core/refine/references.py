"""Alignment references. This is the only place where the halves meet during refinement."""

from dataclasses import dataclass, replace

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import random_rotations
from simplerobust.core.imaging.spectra import disc
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.imaging.volumes import filtered, last_shell, low_pass_gains, resampled, shell_correlation
from simplerobust.core.particles import spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.assembly import FSC_THRESHOLD
from simplerobust.core.refine.reconstruct import Insertions, PosedHalf, accumulate, map_lattice
from simplerobust.core.types import Array

SHARED_ANGSTROM = 40.0
_HAND_BOX = 63  # odd, so that flipping every axis keeps the origin
_OTHER_HAND = -0.3  # correlation


@dataclass(frozen=True)
class References:
    volumes: list[Array]
    radius: int  # the last shell worth aligning
    fsc: Array  # under the spherical mask

    @property
    def information(self) -> float:
        """The area under the FSC: unlike a threshold crossing, it grows smoothly as the maps improve."""
        return float(np.clip(self.fsc[: self.radius + 1], 0, 1).sum())


def starting_references(volume: Array, shell: float, diameter: float) -> References:
    """The user's map, low-passed at `shell`, for both halves."""
    gains = low_pass_gains(shell)
    small = resampled(volume, min(len(volume), 2 * len(gains) + 12))
    start = masks.flattened(filtered(small, gains), masks.sphere(len(small), diameter))
    return References([start / np.abs(start).max()] * 2, len(gains) - 1, gains)


def has_symmetry(volume: Array, diameter: float, group: PointGroup) -> bool:
    """Whether a map looks alike, at low resolution, from all the symmetry mates of a view."""
    lattice = Lattice(disc(len(volume), round(5 / diameter)), 2.0)
    grid, views = lattice.transform(volume), random_rotations(np.random.default_rng(0), 50)
    slices = np.array([project(lattice, grid, views @ operator) for operator in group.operators])
    slices = slices[..., lattice.samples.shell >= 2]
    return bool(np.square(slices.mean(axis=0)).mean() > 0.75 * np.square(slices).mean())


def rough_map(half: PosedHalf, diameter: float, group: PointGroup, workers: Workers) -> Array:
    """Of some particles at their given poses, fine enough to show the hand."""
    lattice = map_lattice(half.particles, round(10 / diameter))
    insertions = Insertions.plain(half.poses, spread_rows(len(half.particles), 2000))
    rough = accumulate(half.particles, insertions, half.noise, lattice, group, workers).solve(0.05)[0]
    return masks.flattened(rough, masks.sphere(lattice.box, diameter))


def poses_fit(rough: Array, volume: Array, diameter: float) -> bool:
    """Whether a `rough_map` is like `volume`, in the same frame."""
    curve = shell_correlation(rough, masks.flattened(resampled(volume, len(rough)), masks.sphere(len(rough), diameter)))
    return bool(curve[2 : round(6 / diameter)].mean() > 0.7)


def next_references(
    halves: list[NormalEquations], field_angstrom: float, diameter: float, workers: Workers
) -> References:
    """Wiener-filter each half by their FSC, and share the lowest shells so that both keep one frame."""
    lattice = halves[0].lattice
    sphere = masks.sphere(lattice.box, diameter)

    def solved(**ridge: Array) -> list[Array]:
        return workers.both(lambda half: masks.flattened(half.solve(keep=1, **ridge)[0], sphere), halves)

    curve = shell_correlation(*solved())
    curve = curve[: lattice.samples.radius + 1]
    radius = min(lattice.samples.radius, max(4, last_shell(curve, FSC_THRESHOLD) + 1))
    signal = np.clip(curve, 1e-3, 0.999)
    signal[:3] = signal[:4].max()
    signal[radius + 1 :] = 1e-3
    first, second = solved(ridge=(1 - signal) / signal)
    apart = filtered((first - second) / 2, np.ones(int(field_angstrom / SHARED_ANGSTROM) + 1))
    return References([first - apart, second + apart], radius, curve)


def handed_part(volume: Array, diameter: float) -> Array:
    """What changes sign when a map is inverted through its centre, as a unit vector."""
    small = resampled(volume, _HAND_BOX) * masks.sphere(_HAND_BOX, diameter)
    part: Array = (small - np.flip(small)).ravel()
    return part / (np.linalg.norm(part) + np.float32(1e-30))


def inverted_halves(references: References, hand: Array, diameter: float) -> list[bool]:
    """Which halves are mirror images: of each other, or of the user's map, whose `handed_part` is `hand`.

    A small particle of high symmetry has no hand at the starting resolution, so each half takes one by chance.
    """
    first, second = (handed_part(volume, diameter) for volume in references.volumes)
    opposed = bool(first @ second < _OTHER_HAND)
    flipped = bool((first - second if opposed else first + second) @ hand / 2 < _OTHER_HAND)
    return [flipped, flipped != opposed]


def with_prior(references: References, earlier: References, strength: float, shell: int) -> References:
    """The maximum a posteriori under a prior about each half's own `earlier` map, up to `shell`.

    The prior's precision is `strength` times the data's at every frequency.
    """
    gains = np.full(shell + 1, strength / (1 + strength))
    pairs = zip(references.volumes, earlier.volumes, strict=True)
    return replace(references, volumes=[now + filtered(resampled(old, len(now)) - now, gains) for now, old in pairs])
