"""Exhaustive search over directions, in-plane angles and shifts, at low resolution.

A projection is written as ``sum over m of p_m(radius) exp(i m angle)``. Turning it in its plane
multiplies harmonic m by ``exp(i m psi)``, so one matrix product per harmonic scores all directions
and shifts, and one Fourier sum over the harmonics gives all in-plane angles.
"""

import numpy as np

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import from_euler
from simplerobust.core.imaging.spectra import Disc, translated
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.passes import partition
from simplerobust.core.refine.candidates import Candidates, distinct_slots
from simplerobust.core.refine.polish import Batch, Priors
from simplerobust.core.types import Array

_F = np.float32
_RINGS_PER_SHELL = 3
_KEPT_POWER = 0.985  # of what depends on orientation, when harmonics and radial terms are cut
_SHIFT_RANGE = 2.7  # standard deviations
_SHIFT_RINGS = 4, 9  # the fewest that are allowed, and the most
_BLOCK_SCORES = 40000
_HOPELESS = 14.0  # log odds against the best peak
_PEAKS = 80


def _shift_step(samples: Disc) -> float:
    return 0.36 * samples.box / samples.radius


def shift_rings(samples: Disc, deviation: float) -> int:
    """How many rings of shifts are worth their cost, for picks that are off by `deviation` pixels."""
    return int(np.clip(2.1 * deviation / _shift_step(samples), *_SHIFT_RINGS))


def _shift_grid(step: float, deviation: float, rings: int) -> Array:
    """A hexagonal grid, in pixels, over the likely shifts."""
    row, column = np.mgrid[-rings - 2 : rings + 3, -rings - 2 : rings + 3].reshape(2, -1)
    points = step * np.c_[column + row / 2, row * np.sqrt(3) / 2]
    distance = np.hypot(*points.T)
    order = np.argsort(distance, kind="stable")[: 3 * rings * (rings + 1) + 1]
    return points[order[distance[order] <= max(_SHIFT_RANGE * deviation - step / 2, 1.01 * step)]]


def _enough(power: Array) -> int:
    return int(np.searchsorted(np.cumsum(power), _KEPT_POWER * power.sum())) + 1


class CoarseSearch:
    """Templates of one reference at the Euler angles `views`, turned in steps of `degrees`.

    `weight` is the typical (CTF / noise)² of each sample.
    """

    def __init__(
        self,
        lattice: Lattice,
        grid: Array,
        samples: Disc,
        weight: Array,
        views: Array,
        degrees: float,
        priors: Priors,
        rings_of_shifts: int,
    ) -> None:
        self.samples, self.priors = samples, priors
        self.views = views
        self.psi = np.linspace(0, 360, 2 * round(180 / degrees), endpoint=False)
        self.shifts = _shift_grid(_shift_step(samples), priors.shift, rings_of_shifts)
        self.penalty = (np.square(self.shifts).sum(axis=1) / (2 * priors.shift**2)).astype(_F)
        self.rotations = (from_euler(np.outer(self.psi, [0, 0, 1]))[:, None] @ from_euler(views)).astype(_F)

        radius = np.floor(np.hypot(*samples.k) * _RINGS_PER_SHELL + 0.5) / _RINGS_PER_SHELL
        rings, ring = np.unique(np.minimum(radius, samples.reach), return_inverse=True)
        harmonics, power = self._harmonics(lattice, grid, rings)
        self.power = np.ascontiguousarray(power[:, ring].T)

        # For each harmonic, a few radial terms describe every direction.
        scale = np.sqrt(np.bincount(ring, weight) + 1e-9 * weight.max()).astype(_F)
        harmonics *= scale
        values, vectors = np.linalg.eigh((harmonics.conj().transpose(0, 2, 1) @ harmonics).real)
        values, vectors = values[:, ::-1], vectors[:, :, ::-1]
        count = max(2, 1 + _enough(values[1:].sum(axis=1)))
        terms = 1 + _enough(values[1:count].sum(axis=0))
        vectors = np.ascontiguousarray(vectors[:count, :, :terms])
        templates = (harmonics[:count] @ vectors).transpose(0, 2, 1)
        templates = np.concatenate([templates.real, templates.imag], axis=1)  # (m, 2 terms, views)
        # Views go in blocks whose scores fit the cache, and harmonics in the order even, odd.
        m = np.r_[0:count:2, 1:count:2]
        size = max(32, _BLOCK_SCORES // (len(self.psi) * len(self.shifts)) // 16 * 16)
        self.blocks = [np.ascontiguousarray(templates[m, :, at : at + size]) for at in range(0, len(views), size)]

        # By Friedel symmetry, even harmonics see only an image's real part and odd ones its imaginary part.
        self.basis, self.turns = [], []
        for parity, factor in ((m[m % 2 == 0], 2), (m[m % 2 == 1], -2j)):
            waves = np.exp(1j * np.outer(np.arctan2(samples.k[1], samples.k[0]), parity)) * np.where(parity, factor, 1)
            basis = waves[:, :, None] * (vectors[parity] / scale[:, None])[:, ring].transpose(1, 0, 2)
            self.basis.append(np.ascontiguousarray(basis, np.complex64).view(_F).reshape(samples.size, -1))
            turns = np.outer(np.deg2rad(self.psi[: len(self.psi) // 2]), parity)
            self.turns.append(np.stack([np.cos(turns), -np.sin(turns)], axis=2).reshape(len(turns), -1).astype(_F))

    def _harmonics(self, lattice: Lattice, grid: Array, rings: Array) -> tuple[Array, Array]:
        """Harmonics `(m, views, rings)` of each view, and its mean power `(views, rings)`."""
        count = 8 * int(np.ceil(self.samples.radius * 0.6))
        angles = np.arange(count) * 2 * np.pi / count
        k = np.array([np.outer(rings, np.cos(angles)).ravel(), np.outer(rings, np.sin(angles)).ravel()], _F)
        waves = (np.exp(-1j * np.outer(angles, np.arange(count // 2))) / count).astype(np.complex64)
        harmonics, power = [], []
        for views in partition(self.views, 64):
            slices = project(lattice, grid, from_euler(views), k).reshape(len(views), 2, len(rings), count)
            harmonics.append((slices[:, 0] + 1j * slices[:, 1]) @ waves)
            power.append(2 * np.square(slices).mean(axis=(1, 3)))
        return np.ascontiguousarray(np.concatenate(harmonics).transpose(2, 0, 1)), np.concatenate(power)

    def candidates(self, batch: Batch, rows: Array, slots: int, group: PointGroup) -> Candidates:
        """For some rows of a batch: the best peaks that are not neighbours on the grid."""
        peak, score = self._peaks(batch, rows)
        rotations = self.rotations[peak[..., 0], peak[..., 2]]
        kept = distinct_slots(rotations, score, slots, _HOPELESS, 1.5 * self.psi[1], group)
        at = np.arange(len(kept))[:, None], kept
        return Candidates.at(rotations[at], self.shifts[peak[at][..., 1]], np.where(kept < 0, -np.inf, score[at]))

    def _peaks(self, batch: Batch, rows: Array) -> tuple[Array, Array]:
        """The `_PEAKS` best (psi, shift, view) of each row, and their scores."""
        size, shifts = self.samples.size, len(self.shifts)
        count, width = self.blocks[0].shape[:2]
        amplitude = batch.amplitude[rows, :size]
        gains, power = amplitude * batch.whitening[rows, :size], np.square(amplitude) @ self.power
        left = np.empty((len(rows), count, 2 * shifts, width), _F)
        for part in partition(np.arange(len(rows)), 8):
            copies = np.repeat(part, shifts)
            moved = translated(
                batch.spectra[rows[copies], :, :size], self.samples, np.tile(self.shifts, (len(part), 1)), gains[copies]
            )
            _arrange(moved[:, 0] @ self.basis[0], moved[:, 1] @ self.basis[1], left[part[0] : part[-1] + 1])
        peak, score = np.zeros((len(rows), _PEAKS, 3), np.int64), np.full((len(rows), _PEAKS), -np.inf, _F)
        first, (even, odd) = 0, self.turns
        for block in self.blocks:
            _score(left, block, even, odd, first, power, self.penalty, self.priors.contrast**-2, peak, score)
            first += block.shape[2]
        return peak, score


@kernel
def _arrange(even: Array, odd: Array, left: Array) -> None:
    """Lay out the images' complex coefficients so that a real matrix product multiplies by them."""
    shifts, terms = left.shape[2] // 2, left.shape[3] // 2
    evens = even.shape[1] // (2 * terms)
    for i in range(len(left)):
        for m in range(left.shape[1]):
            source, start = (even, 2 * m * terms) if m < evens else (odd, 2 * (m - evens) * terms)
            for shift in range(shifts):
                for term in range(terms):
                    real, imag = (
                        source[i * shifts + shift, start + 2 * term],
                        source[i * shifts + shift, start + 2 * term + 1],
                    )
                    left[i, m, shift, term], left[i, m, shift, terms + term] = real, -imag
                    left[i, m, shifts + shift, term], left[i, m, shifts + shift, terms + term] = imag, real


@kernel
def _score(
    left: Array, templates: Array, even_turns: Array, odd_turns: Array, first: int, power: Array, penalty: Array,
    precision: float, peak: Array, score: Array,
) -> None:  # fmt: skip
    """Score the views from `first` on at their best shift and contrast, and keep the top (psi, shift, view)."""
    count, shifts, views = len(templates), len(penalty), templates.shape[2]
    by_harmonic = np.empty((count, 2 * shifts, views), _F)
    flat, split = by_harmonic.reshape(2 * count, shifts * views), even_turns.shape[1]
    even, odd = np.empty((len(even_turns), shifts * views), _F), np.empty((len(even_turns), shifts * views), _F)
    best, prior = np.empty(views, _F), _F(precision)
    for i in range(len(left)):
        for m in range(count):
            np.dot(left[i, m], templates[m], by_harmonic[m])
        np.dot(even_turns, flat[:split], even)
        np.dot(odd_turns, flat[split:], odd)
        energy = power[i, first:]
        for psi in range(2 * len(even)):
            # Half a turn changes only the sign of the odd harmonics.
            row, sign = psi % len(even), _F(1) if psi < len(even) else _F(-1)
            for view in range(views):
                best[view] = -prior
            for shift in range(shifts):
                start, cost = np.uint64(shift * views), penalty[shift]
                for view in range(views):
                    value = even[row, start + np.uint64(view)] + sign * odd[row, start + np.uint64(view)] - cost
                    best[view] = value if value > best[view] else best[view]
            for view in range(views):  # the log likelihood at the best contrast
                best[view] = (best[view] + prior) * (best[view] + prior) / (_F(2) * (energy[view] + prior + _F(1e-20)))
            for view in range(views):
                if best[view] > score[i, -1]:
                    chosen, most = 0, -np.inf
                    for shift in range(shifts):
                        value = even[row, shift * views + view] + sign * odd[row, shift * views + view] - penalty[shift]
                        if value > most:
                            chosen, most = shift, value
                    at = score.shape[1] - 1
                    while at and best[view] > score[i, at - 1]:
                        score[i, at] = score[i, at - 1]
                        for p in range(3):
                            peak[i, at, p] = peak[i, at - 1, p]
                        at -= 1
                    score[i, at], peak[i, at, 0], peak[i, at, 1], peak[i, at, 2] = best[view], psi, chosen, first + view
