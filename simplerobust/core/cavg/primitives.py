"""Filters, thresholds and regions of stacks `(n, box, box)` of float32 images, as SIMPLE defines them.

The filters keep few frequencies, so they are products with a thin Fourier basis, which is faster than an FFT.
"""

from __future__ import annotations

from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from scipy import ndimage

from simplerobust.core.types import Array

_TAPER = 10  # Fourier pixels, inside the cutoff
_WINDOW = 10  # pixels on each side


def _frequencies(box: int, cutoff: int) -> Array:
    return (np.arange(np.clip(2 * cutoff - 1, 1, box)) + 1) // 2


@lru_cache(16)
def _basis(box: int, cutoff: int) -> Array:
    """Orthonormal columns: the constant, then a cosine and a sine for each frequency below `cutoff`."""
    frequencies = _frequencies(box, cutoff)
    phases = 2 * np.pi / box * np.outer(np.arange(box), frequencies)
    phases[:, 2::2] -= np.pi / 2
    waves = np.cos(phases)
    return (waves / np.linalg.norm(waves, axis=0)).astype(np.float32)


def _both_axes(matrix: Array, images: Array) -> Array:
    """`matrix @ image @ matrix.T`, with the larger of the two products done as one."""
    rows, columns = matrix.shape
    if rows > columns:
        return ((matrix @ images).reshape(-1, columns) @ matrix.T).reshape(-1, rows, rows)
    return matrix @ (images.reshape(-1, columns) @ matrix.T).reshape(-1, columns, rows)


class LowPass:
    """Images without the frequencies beyond `resolution` Å."""

    def __init__(self, images: Array, pixel_size: float, resolution: float) -> None:
        self.box = images.shape[-1]
        self.cutoff = int(np.float32(self.box) * np.float32(pixel_size) / np.float32(resolution))
        self.basis = _basis(self.box, self.cutoff)
        frequencies = _frequencies(self.box, self.cutoff)
        inside = np.clip((self.cutoff - np.hypot(frequencies[:, None], frequencies)) / _TAPER, 0, 1)
        self.coefficients = _both_axes(self.basis.T, images) * np.sin(np.pi / 2 * inside, dtype=np.float32) ** 2
        self.images = _both_axes(self.basis, self.coefficients)

    def local_variance(self) -> Array:
        """The variance in a window about each pixel, cut off at the borders."""
        near = np.abs(np.arange(self.box)[:, None] - np.arange(self.box)) <= _WINDOW
        widths = near.sum(1, dtype=np.float32)
        average, counts = near / widths[:, None], np.outer(widths, widths)
        wide = _basis(self.box, 2 * self.cutoff - 1)  # squaring doubles the frequencies
        variance = _both_axes(average @ wide, _both_axes(wide.T, np.square(self.images)))
        means = _both_axes(average @ self.basis, self.coefficients)
        variance -= np.square(means, out=means)
        variance *= counts / (counts - 1)
        return variance


def otsu_foreground(images: Array) -> Array:
    """Pixels from the centre of Otsu's bin, of 256, upwards. A constant image is all foreground."""
    flat = images.reshape(len(images), -1)
    low = flat.min(1, keepdims=True)
    step = np.maximum((flat.max(1, keepdims=True) - low) / np.float32(255), np.float32(1e-30))
    levels = flat - low
    levels *= 1 / step
    bins = np.rint(levels).astype(np.uint8)
    histograms = np.array([np.bincount(row, minlength=256) for row in bins])
    counts, sums = histograms.cumsum(1, float), (histograms * np.arange(256)).cumsum(1, float)
    between = (sums[:, -1:] * counts - sums * counts[:, -1:]) ** 2 / np.maximum(counts * (counts[:, -1:] - counts), 1)
    return (levels >= between[:, :-1].argmax(1).astype(np.float32)[:, None]).reshape(images.shape)


@lru_cache(4)
def disc(box: int, radius: float) -> Array:
    offsets = np.arange(box) - box // 2
    return np.hypot(offsets[:, None], offsets) <= radius


@dataclass(frozen=True)
class Regions:
    """The 8-connected regions of all masks, in raster order. Lengths are in pixels."""

    image: Array
    area: Array
    displacement: Array  # of the centroid from the box's centre
    reach: Array  # from the centroid to the farthest pixel
    outside: Array  # pixels that are not in the disc

    @staticmethod
    def of(masks: Array, inside: Array) -> Regions:
        count, box, _ = masks.shape
        sheet = np.zeros((count, box + 1, box + 1), bool)  # a blank row and column keep images and rows apart
        sheet[:, 1:, 1:] = masks
        labels, regions = ndimage.label(sheet.reshape(-1, box + 1), np.ones((3, 3)))
        # Everything else comes from the runs of pixels along rows, which are few.
        starts, stops = np.flatnonzero(np.diff(sheet.ravel(), append=False)).reshape(-1, 2).T + 1
        region, lengths = labels.ravel()[starts] - 1, stops - starts
        image, row, first = np.unravel_index(starts, sheet.shape)
        row, first = row - 1, first - 1

        def total(values: Array) -> Array:
            return np.bincount(region, values, regions)

        area, middle = total(lengths), first + (lengths - 1) / 2
        y, x = total(lengths * row) / area, total(lengths * middle) / area
        reach, owner = np.zeros(regions), np.zeros(regions, int)
        np.maximum.at(reach, region, np.hypot(row - y[region], np.abs(middle - x[region]) + (lengths - 1) / 2))
        owner[region] = image
        before = np.pad(~inside, ((0, 0), (1, 0))).cumsum(1)
        outside = total(before[row, first + lengths] - before[row, first])
        return Regions(owner, area, np.hypot(y - box // 2, x - box // 2), reach, outside)


def square_means(images: Array, start: int, stop: int) -> tuple[Array, Array]:
    """Each image's mean inside the square `[start, stop)`, and outside it. An empty part gives 0."""
    box = images.shape[-1]
    within = (np.arange(box) >= start) & (np.arange(box) < stop)
    sums = _both_axes(np.array([within, ~within], np.float32), images).astype(float).reshape(-1, 4)
    area = within.sum() ** 2
    return sums[:, 0] / max(area, 1), sums[:, 1:].sum(1) / max(box**2 - area, 1)
