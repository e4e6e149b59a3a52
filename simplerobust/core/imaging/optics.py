"""What sets the stored images of an optics group apart from plain images on the map's grid."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import lru_cache
from math import comb

import numpy as np

from simplerobust.core.imaging.ctf import electron_wavelength, evaluate_ctf
from simplerobust.core.imaging.spectra import Disc, resampled_spectra, shift_phases, to_spectra
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import Array

_F = np.float32
# Premultiplied images are cropped afterwards, so some noise remains at the CTF's zeros: this share of its variance.
_NOISE_AT_ZEROS = _F(0.03)


@lru_cache(maxsize=16)
def _zernike_turns(samples: Disc, field_angstrom: float, parity: int, count: int) -> Array:
    """The first `count` even or odd Zernike polynomials over 2 pi, `(count, samples)`, in RELION's order.

    That is by degree, then from the highest sine to the highest cosine. They are not normalised, and take 1/Å.
    """
    x, y = samples.k.astype(float) / field_angstrom
    radius, angle = np.hypot(x, y), np.arctan2(y, x)
    basis = np.empty((count, samples.size), _F)
    orders = [(n, m) for n in range(parity, 2 * count + 1, 2) for m in range(-n, n + 1, 2)]
    for row, (n, m) in zip(basis, orders, strict=False):
        last = (n - abs(m)) // 2
        factors = {n - 2 * j: (-1) ** j * comb(n - j, j) * comb(n - 2 * j, last - j) for j in range(last + 1)}
        radial = sum(factor * radius**power for power, factor in factors.items())
        row[:] = radial * (np.sin(-m * angle) if m < 0 else np.cos(m * angle)) / (2 * np.pi)
    return basis


def beam_tilt_terms(milliradians: Array, kilovolts: Array, spherical_aberration: Array) -> Array:
    """The first five odd Zernike coefficients of `(n, 2)` beam tilts, whose phase is -2 pi Cs L^2 s^2 (tilt . s)."""
    x, y = -2e4 * np.pi / 3 * spherical_aberration * electron_wavelength(kilovolts) ** 2 * milliradians.T
    return np.column_stack([2 * y, 2 * x, np.zeros(len(x)), y, x])


@kernel
def _border_level(images: Array) -> Array:
    """The solvent's level, which must become zero: the CTF would multiply an offset tenfold."""
    levels, box = np.empty(len(images), _F), images.shape[1]
    for i in range(len(images)):
        total = 0.0
        for at in range(box):
            total += images[i, 0, at] + images[i, -1, at] + images[i, at, 0] + images[i, at, -1]
        levels[i] = total / (4 * box)
    return levels


@dataclass(frozen=True)
class Optics:
    """Each field has one row for each optics group, or is None where no group needs it."""

    resampled: Array | None = None  # whether the images have another box, pixel size or magnification than the map
    stretch: Array | None = None  # (groups, 2, 2): takes a position in stored pixels to one in the map's pixels
    odd: Array | None = None  # (groups, terms): Zernike coefficients of the images' phase, with beam tilt
    even: Array | None = None  # (groups, terms): Zernike coefficients that add to RELION's CTF phase
    gain: Array | None = None  # (groups, shells): corrects sign, scale and MTF; zero beyond the images' Nyquist
    flipped: Array | None = None  # whether the images were multiplied by the CTF's sign
    premultiplied: Array | None = None  # whether they were multiplied by the CTF

    def __getitem__(self, groups: Array) -> Optics:
        return Optics(*(None if rows is None else rows[groups] for rows in vars(self).values()))

    def scaled(self, factors: Array, box: int) -> Optics:
        """With each group's images multiplied by its factor."""
        gain = np.ones(box // 2 + 1) if self.gain is None else self.gain
        return replace(self, gain=(factors[:, None] * gain).astype(_F))

    def recentred(self, angstrom: Array) -> Optics:
        """With each group's origin further along x and y by its distance: a linear phase, as the first two terms."""
        odd = np.zeros((len(angstrom), 2), _F) if self.odd is None else self.odd.copy()
        odd[:, :2] -= 2 * np.pi * angstrom[:, None]
        return replace(self, odd=odd)

    def layouts(self, groups: Array) -> Array:
        """Labels of the images that `transform` takes together: their group if it is resampled, or else -1."""
        return np.full(len(groups), -1) if self.resampled is None else np.where(self.resampled[groups], groups, -1)

    def transform(self, images: Array, layout: int, samples: Disc) -> Array:
        """Spectra on the map's grid, of stored images of one layout."""
        if layout < 0 or self.stretch is None:
            spectra = to_spectra(images, samples)
            spectra[:, 0, 0] -= _border_level(images) * samples.box**2
            return spectra
        return resampled_spectra(images - _border_level(images)[:, None, None], self.stretch[layout], samples)

    def correct(self, spectra: Array, groups: Array, ctf: Array, samples: Disc, field_angstrom: float) -> None:
        """Make `spectra`, in place, equal `transfer` times the projection, plus noise that depends on the shell."""
        if self.odd is not None:
            shift_phases(spectra, -self.odd[groups] @ _zernike_turns(samples, field_angstrom, 1, self.odd.shape[1]))
        if self.gain is not None:
            spectra *= samples.from_shells(self.gain[groups])[:, None]
        if self.premultiplied is not None:
            rows = self.premultiplied[groups]
            values = self._ctf(groups[rows], ctf[rows], samples, field_angstrom)
            spectra[rows] /= np.sqrt(values**2 + _NOISE_AT_ZEROS)[:, None]

    def transfer(self, groups: Array, ctf: Array, samples: Disc, field_angstrom: float) -> Array:
        """What multiplies the projection in corrected spectra, `(n, samples)`."""
        values = self._ctf(groups, ctf, samples, field_angstrom)
        if self.flipped is not None:
            np.abs(values, out=values, where=self.flipped[groups, None])
        if self.premultiplied is not None:
            rows = self.premultiplied[groups]
            square = values[rows] ** 2
            values[rows] = square / np.sqrt(square + _NOISE_AT_ZEROS)
        if self.gain is not None and not self.gain[:, samples.radius].all():
            values *= samples.from_shells(self.gain[groups] != 0)
        return values

    def _ctf(self, groups: Array, ctf: Array, samples: Disc, field_angstrom: float) -> Array:
        if self.even is None:
            return evaluate_ctf(ctf, samples)
        turns = -self.even[groups] @ _zernike_turns(samples, field_angstrom, 0, self.even.shape[1])
        return evaluate_ctf(ctf, samples, turns)
