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
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.passes import partition
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.polish import Batch, Priors
from simplerobust.core.types import Array

_F = np.float32
_RINGS_PER_SHELL = 3
_KEPT_POWER = 0.985  # of what depends on orientation, when harmonics and radial terms are cut
_SHIFT_RANGE = 2.7  # standard deviations
_MOST_SHIFTS = 60
PEAKS = 96


def _shift_grid(step: float, deviation: float) -> Array:
    """A hexagonal grid, in pixels, over the likely shifts."""
    row, column = np.mgrid[-6:7, -6:7].reshape(2, -1)
    points = step * np.c_[column + row / 2, row * np.sqrt(3) / 2]
    distance = np.hypot(*points.T)
    order = np.argsort(distance, kind="stable")[: _MOST_SHIFTS + 1]
    return points[order[distance[order] <= max(_SHIFT_RANGE * deviation, 1.01 * step)]]


def _enough(power: Array) -> int:
    return int(np.searchsorted(np.cumsum(power), _KEPT_POWER * power.sum())) + 1


class CoarseSearch:
    """Templates of one reference at the Euler angles `views`, turned in steps of `degrees`.

    `weight` is the typical (CTF / noise)² of each sample.
    """

    def __init__(
        self, lattice: Lattice, grid: Array, samples: Disc, weight: Array, views: Array, degrees: float, priors: Priors
    ) -> None:
        self.samples, self.priors = samples, priors
        self.views = views
        self.psi = np.linspace(0, 360, round(360 / degrees), endpoint=False)
        self.shifts = _shift_grid(0.36 * samples.box / samples.radius, priors.shift)

        radius = np.floor(np.hypot(*samples.k) * _RINGS_PER_SHELL + 0.5) / _RINGS_PER_SHELL
        rings, ring = np.unique(np.minimum(radius, samples.reach), return_inverse=True)
        harmonics, power = self._harmonics(lattice, grid, rings)
        self.power = np.ascontiguousarray(power[:, ring].T)

        # For each harmonic, a few radial terms describe every direction.
        scale = np.sqrt(np.bincount(ring, weight) + 1e-9 * weight.max()).astype(_F)
        harmonics *= scale
        values, vectors = np.linalg.eigh((harmonics.conj().transpose(0, 2, 1) @ harmonics).real)
        values, vectors = values[:, ::-1], vectors[:, :, ::-1]
        count = 1 + _enough(values[1:].sum(axis=1))
        terms = 1 + _enough(values[1:count].sum(axis=0))
        vectors = np.ascontiguousarray(vectors[:count, :, :terms])
        templates = (harmonics[:count] @ vectors).transpose(0, 2, 1)
        self.templates = np.concatenate([templates.real, templates.imag], axis=1)  # (m, 2 terms, views)

        # By Friedel symmetry, even harmonics see only an image's real part and odd ones its imaginary part.
        m = np.arange(count)
        waves = np.exp(1j * np.outer(m, np.arctan2(samples.k[1], samples.k[0]))) * np.where(m % 2, -2j, 2)[:, None]
        waves[0] /= 2
        basis = (waves[:, :, None] * (vectors / scale[:, None])[:, ring]).transpose(1, 0, 2).astype(np.complex64)
        self.basis = [np.ascontiguousarray(basis[:, part::2]).view(_F).reshape(samples.size, -1) for part in (0, 1)]
        turns = np.outer(np.deg2rad(self.psi), m)
        self.turns = np.stack([np.cos(turns), -np.sin(turns)], axis=2).reshape(len(turns), -1).astype(_F)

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

    def search(self, batch: Batch, rows: Array) -> Candidates:
        """The `PEAKS` best orientations of some rows of a batch, each at its best shift."""
        size, shifts = self.samples.size, len(self.shifts)
        count, width, views = self.templates.shape
        amplitude = batch.amplitude[rows, :size]
        gains, power = amplitude * batch.whitening[rows, :size], np.square(amplitude) @ self.power
        penalty = (np.square(self.shifts).sum(axis=1) / (2 * self.priors.shift**2)).astype(_F)
        left = np.empty((count, 2, shifts, width), _F)
        by_harmonic = np.empty((count, 2 * shifts, views), _F)
        match = np.empty((len(self.psi), shifts * views), _F)
        peak, score = np.zeros((len(rows), PEAKS, 3), np.int64), np.full((len(rows), PEAKS), -np.inf, _F)
        for i, row in enumerate(rows):
            copies = batch.spectra[[row] * shifts, :, :size]
            moved = translated(copies, self.samples, self.shifts, gains[[i] * shifts])
            _arrange(moved[:, 0] @ self.basis[0], moved[:, 1] @ self.basis[1], left)
            np.matmul(left.reshape(count, -1, width), self.templates, out=by_harmonic)
            np.matmul(self.turns, by_harmonic.reshape(2 * count, -1), out=match)
            _find_peaks(match.reshape(-1, shifts, views), power[i], penalty, self.priors.contrast**-2, peak[i], score[i])
        angles = self.views[peak[..., 2].ravel()]
        angles[:, 2] = self.psi[peak[..., 0].ravel()]
        return Candidates.at(from_euler(angles).reshape(len(rows), PEAKS, 3, 3), self.shifts[peak[..., 1]], score)


@kernel
def _arrange(even: Array, odd: Array, left: Array) -> None:
    """Lay out an image's complex coefficients so that a real matrix product multiplies by them."""
    terms = left.shape[3] // 2
    for m in range(len(left)):
        source = odd if m % 2 else even
        for shift in range(left.shape[2]):
            for term in range(terms):
                at = 2 * (m // 2 * terms + term)
                real, imag = source[shift, at], source[shift, at + 1]
                left[m, 0, shift, term], left[m, 0, shift, terms + term] = real, -imag
                left[m, 1, shift, term], left[m, 1, shift, terms + term] = imag, real


@kernel
def _find_peaks(match: Array, power: Array, penalty: Array, precision: float, peak: Array, score: Array) -> None:
    """Keep the best (psi, shift, view) in order, scored at their best contrast."""
    best = np.empty(len(power), _F)
    for psi in range(len(match)):
        for view in range(len(best)):
            best[view] = -_F(precision)
        for shift in range(match.shape[1]):
            cost = penalty[shift]
            for view in range(len(best)):
                value = match[psi, shift, view] - cost
                best[view] = value if value > best[view] else best[view]
        for view in range(len(best)):
            best[view] = (best[view] + _F(precision)) ** 2 / (_F(2) * (power[view] + _F(precision + 1e-20)))
        for view in range(len(best)):
            at = len(score) - 1
            if best[view] > score[at]:
                while at and best[view] > score[at - 1]:
                    score[at], peak[at, 0], peak[at, 2] = score[at - 1], peak[at - 1, 0], peak[at - 1, 2]
                    at -= 1
                score[at], peak[at, 0], peak[at, 2] = best[view], psi, view
    for at in range(len(score)):
        psi, view = peak[at, 0], peak[at, 2]
        for shift in range(match.shape[1]):
            if match[psi, shift, view] - penalty[shift] > match[psi, peak[at, 1], view] - penalty[peak[at, 1]]:
                peak[at, 1] = shift
