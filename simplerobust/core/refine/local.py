"""Local resolution and the nonuniform filter, from the halves' correlation in bands of frequency under a window.

Each band is worked on the smallest grid that holds it, and its statistics on a grid that just samples the window.
"""

from itertools import pairwise

import numpy as np
from ducc0 import fft

from simplerobust.core.imaging.volumes import along_axes, forward, shells
from simplerobust.core.refine.sharpening import figure_of_merit
from simplerobust.core.types import Array

_FIRST_SHELL = 4  # lower ones are the molecule's outline, and have no place in it
_BAND_RATIO = 1.2
# The Gaussian window's deviation, in wavelengths: of the whole map's resolution, and at least of the band.
_WINDOW, _LEAST_WINDOW = 1.8, 1.2


def _centres(top: int) -> list[int]:
    """Bands are triangles that reach from one neighbour's centre to the other's, so that they add up to one."""
    centres = [top]
    while centres[-1] >= _FIRST_SHELL + 2:
        centres.append(min(centres[-1] - 2, round(centres[-1] / _BAND_RATIO)))
    return centres[::-1]


def _corners(size: int) -> list[tuple[slice, ...]]:
    """Where the frequencies of a box of `size` lie in a transform, be it of that size or larger."""
    halves = slice(0, (size + 1) // 2), slice(-(size // 2), None)
    return [(z, y, slice(0, size // 2 + 1)) for z in halves for y in halves]


def _band(transform: Array, gains: Array) -> Array:
    """The filtered volume, on the smaller grid of `gains`."""
    cropped = np.empty(gains.shape, np.complex64)
    for corner in _corners(len(gains)):
        np.multiply(transform[corner], gains[corner], out=cropped[corner])
    return fft.c2r(cropped, lastsize=len(gains), forward=False, inorm=2, allow_overwriting_input=True)


def local_analysis(average: Array, difference: Array, shell: int, top: int, threshold: float) -> tuple[Array, Array]:
    """From the transforms of the halves' mean and half their difference, whose overall resolution is at `shell`.

    Returns a small volume of the last shell, `top` at most, at which the local FSC is above `threshold`;
    and the transform of the mean, with each band weighted in each place by its local figure of merit.
    """
    box, centres = len(average), _centres(top)
    coarse = int(np.clip(shell / 2, min(box, 24), 96))
    places = (np.arange(coarse) - coarse // 2) / coarse + (box // 2) / box
    weighted = np.zeros_like(average)
    reached = np.full((coarse,) * 3, centres[0], np.float32)
    lowest = np.ones_like(reached)  # the lowest FSC so far
    for (before, centre), (_, after) in pairwise(pairwise([0, *centres, top + 1])):
        size = min(box, fft.good_size(2 * after + max(4, shell // 5), True))
        triangle = np.interp(np.arange(size // 2 + 2), [before, centre, after], [not before, 1, 0])
        gains = triangle.astype(np.float32)[shells(size)]
        band = _band(average, gains)
        if before:
            offsets = places[:, None] - np.arange(size) / size
            window = np.exp(-0.5 * (offsets / max(_WINDOW / shell, _LEAST_WINDOW / centre)) ** 2)
            window[window < 1e-7] = 0
            squares = _band(difference, gains)
            noise = along_axes(window, np.square(squares, out=squares))
            total = along_axes(window, np.square(band, out=squares))
            fsc = (total - noise) / (total + noise + np.float32(1e-9 * total.max() + 1e-37))
            step = np.where(fsc < threshold, (lowest - threshold) / np.maximum(lowest - fsc, 1e-6), 1)
            reached += (centre - before) * step * (lowest >= threshold)
            lowest = np.minimum(lowest, fsc)
            if lowest.max() < threshold / 2:
                break
            tent = np.maximum(0, 1 - coarse * np.abs(offsets.T))
            weight = figure_of_merit(fsc) * np.clip(2 * lowest / threshold - 1, 0, 1)
            band *= along_axes(tent / tent.sum(axis=1, keepdims=True), weight)
        transform = forward(band)
        for corner in _corners(size):
            weighted[corner] += transform[corner]
    return reached, weighted
