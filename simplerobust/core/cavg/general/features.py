"""What is measured of each class. Every feature but `size` is higher for a better class.

Amplitudes are relative to the class's own height above the solvent, and frequencies count cycles per particle
diameter, so neither grey scale nor sampling plays a part.
"""

from dataclasses import dataclass

import numpy as np
from scipy import fft, ndimage

from simplerobust.core.cavg.general.frame import RADIUS, SIDE, Frame, distances, without_rings
from simplerobust.core.types import Array
from simplerobust.errors import InputError

FEATURES = {
    "clarity": "log of the fine structure in the particle over that in the solvent",
    "detail": "log of the fine structure in the particle, less the solvent's",
    "quiet": "minus the log of the fine structure in the solvent",
    "clean": "minus the log of the coarse structure in the solvent",
    "outline": "log of the particle's area over the area of its blurred rim",
    "evenness": "how evenly the fine structure covers the particle",
    "centring": "minus the distance of the density from the centre, in particle radii",
    "size": "log of the particle's area over a typical class's",
    "population": "log of the population",
    "resolution": "minus the log of the resolution in Å",
}
SMALLEST_BOX = 16
_BATCH = 32

_R = distances(SIDE)
_Y, _X = (np.mgrid[:SIDE, :SIDE] - SIDE // 2).astype(np.float32) / np.float32(RADIUS)
_K = (2 * RADIUS * np.hypot(fft.fftfreq(SIDE)[:, None], fft.rfftfreq(SIDE))).astype(np.float32)
# About 5 to 10 cycles per diameter: the finest band that a box of 32 pixels still holds.
_FINE = np.exp(-((_K / 9.5) ** 4)) - np.exp(-((_K / 5.5) ** 4))
_WITHIN_IMAGE = np.pad(np.ones((1, 3, 3), bool), ((1, 1), (0, 0), (0, 0)))


@dataclass(frozen=True)
class Measurements:
    values: Array  # (n, features). NaN is not known; a row of NaN is an unusable class
    faults: list[str]  # why a class is unusable, or ""
    inverted: bool  # whether protein was dark


def _filtered(spectra: Array, gain: Array) -> Array:
    return fft.irfft2(spectra * gain, (SIDE, SIDE))


def _smoothed(spectra: Array, reach: float) -> Array:
    return _filtered(spectra, np.exp(-np.square(_K / reach)))


def _ramp(values: Array, zero: float, one: float) -> Array:
    return np.clip((values - zero) / (one - zero), 0, 1)


def _mean(values: Array, weights: Array) -> Array:
    return np.einsum("...ij,...ij->...", values, weights) / (weights.sum(axis=(1, 2)) + 1e-3)


def _robust_power(values: Array, weights: Array) -> Array:
    """The mean square if the values are Gaussian. One spot or edge adds little to it."""
    return np.pi / 2 * _mean(np.abs(values), weights) ** 2


def _log_rms(power: Array, floor: float) -> Array:
    return np.log(np.maximum(power, 0) + floor**2) / 2


def _central(density: Array) -> Array:
    """The pieces of `density` that reach into the middle."""
    pieces, count = ndimage.label(density > 0, _WITHIN_IMAGE)
    central = np.zeros(count + 1, bool)
    central[pieces[:, _R < 0.75 * RADIUS]] = True
    return density * central[pieces]


def _image_features(images: Array, field_radius: float) -> dict[str, Array]:
    """Of images in the common frame, whose pixels beyond `field_radius` mean nothing."""
    field = _ramp(_R, field_radius + 0.5, field_radius - 0.5)
    spectra = fft.rfft2(images)
    coarse = _smoothed(spectra, 4)
    height = np.maximum(coarse[:, _R < 1.1 * RADIUS].max(axis=1), 0.1 * np.abs(coarse).max(axis=(1, 2))) + 1e-6
    coarse, fine = coarse / height[:, None, None], _filtered(spectra, _FINE) / height[:, None, None]

    density = _ramp(coarse, 0.2, 0.4) * field
    particle = _central(density)
    rim = _ramp(np.abs(coarse - 0.3), 0.2, 0) * field
    # The margin stands in for the solvent when a class leaves none.
    margin = field * np.clip(_R - min(1.3 * RADIUS, field_radius - 3), 0, 1)
    solvent = _ramp(_smoothed(fft.rfft2(particle), 2.2), 0.12, 0) * field + np.float32(0.02) * margin

    # The microscope puts a dark halo of the particle's own shape around it. That is no clutter.
    halo = without_rings(_smoothed(fft.rfft2(particle * coarse), 1), solvent)
    clutter = without_rings(coarse, solvent)
    depth = np.minimum(_mean(halo * clutter, solvent) / (_mean(halo**2, solvent) + 1e-9), 0)
    clutter -= depth[:, None, None] * halo

    noise, structure = _robust_power(without_rings(fine, solvent), solvent), _robust_power(fine, particle)
    area = particle.sum(axis=(1, 2))
    return {
        "clarity": _log_rms(structure, 1e-3) - _log_rms(noise, 1e-3),
        "detail": _log_rms(structure - noise, 3e-3),
        "quiet": -_log_rms(noise, 1e-3),
        "clean": -_log_rms(_mean(clutter**2, solvent), 3e-3),
        "outline": np.log((area + 1) / (rim.sum(axis=(1, 2)) + 1)),
        "evenness": _log_rms(structure, 3e-4) - _log_rms(_mean(fine**2, particle), 3e-4),
        "centring": -np.hypot(_mean(_X, density * coarse), _mean(_Y, density * coarse)),
        "size": np.log(area / (np.pi * RADIUS**2) + 0.02),
    }


def image_faults(images: Array) -> list[str]:
    """Why each image cannot be measured, or ""."""
    low, high = (each.astype(float) for each in (images.min(axis=(1, 2)), images.max(axis=(1, 2))))
    finite = np.isfinite(low) & np.isfinite(high)
    low, high = np.where(finite, low, 0), np.where(finite, high, 0)
    # Resampling leaves rounding errors in a constant image.
    empty = high - low <= 1e-6 * np.maximum(high, -low)
    return np.select([~finite, empty], ["the image has NaN or infinite pixels", "the image is empty"], "").tolist()


def _log_of_stated(values: Array | None, usable: Array, below: float = np.inf) -> Array:
    """NaN where no value is stated. One value for a whole set is a placeholder."""
    logs = np.full(len(usable), np.nan)
    if values is not None:
        values = np.asarray(values, float)
        stated = usable & (values > 0) & (values < below)
        if len(np.unique(values[stated])) > 1:
            logs[stated] = np.log(values[stated])
    return logs


def measure(
    images: Array, population: Array | None = None, resolution: Array | None = None, sign: float | None = None
) -> Measurements:
    """The features of one set `(n, box, box)`. Populations are counts or shares, and resolutions are in Å.

    `sign` is 1 if protein is white and −1 if it is dark; the images tell when it is left out.
    """
    if images.ndim != 3 or images.shape[1] != images.shape[2] or images.shape[1] < SMALLEST_BOX:
        size = " × ".join(map(str, images.shape[1:]))
        raise InputError(f"Class averages must be square and at least {SMALLEST_BOX} pixels wide, not {size}.")
    faults = image_faults(images)
    if population is not None and np.any(np.asarray(population) > 0):
        faults = [
            fault or ("the class has no particles" if each == 0 else "")
            for fault, each in zip(faults, population, strict=True)
        ]
    usable = np.array([not fault for fault in faults], bool)
    values = np.full((len(images), len(FEATURES)), np.nan)
    if not usable.any():
        return Measurements(values, faults, sign == -1)
    rows = np.flatnonzero(usable)
    frame = Frame.survey(images, rows, sign)
    columns = dict(zip(FEATURES, values.T, strict=True))
    placed = frame.place(images, rows)
    field_radius = frame.field_radius(placed)
    for batch in (slice(start, start + _BATCH) for start in range(0, len(rows), _BATCH)):
        for name, column in _image_features(placed[batch], field_radius).items():
            columns[name][rows[batch]] = column
    columns["population"][:] = _log_of_stated(population, usable)
    columns["resolution"][:] = -_log_of_stated(resolution, usable, below=999)  # RELION's mark for "none"
    return Measurements(values, faults, frame.sign < 0)
