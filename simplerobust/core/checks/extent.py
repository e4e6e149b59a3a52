"""Whether the mask and the reference have the molecule's size, and the reference its hand."""

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import filtered, forward, low_pass_gains, resampled, shell_products
from simplerobust.core.types import Array

_BOX = 31  # odd, so that flipping an axis keeps the origin
MOST_OUTSIDE = 0.15
LEAST_LIKENESS = 0.4
_SCALES = 1.04 ** np.arange(-12, 13)


def share_outside(halves: list[Array], diameter: float) -> float:
    """The share of the molecule's dense voxels that lie outside a sphere."""
    small = filtered(resampled(halves[0], _BOX) + resampled(halves[1], _BOX), low_pass_gains(10))
    radii = masks.radii(_BOX)
    small -= np.median(small[(radii > 0.44) & (radii < 0.5)])
    dense = np.maximum(small - 0.25 * np.quantile(small, 0.998), 0) * (radii < 0.48)
    return float(dense[radii > diameter / 2 + 0.02].sum() / (dense.sum() + 1e-30))


def likeness(volume: Array, reference: Array, last: int) -> float:
    """The mean correlation of two maps of one box, in the shells up to `last` that the reference has."""
    a, b = (forward(masks.flattened(each, masks.sphere(len(each), 0.9))) for each in (volume, reference))
    cross, own, other = (shell_products(*pair)[2 : last + 1] for pair in ((a, b), (a, a), (b, b)))
    ratio = other / (own + 1e-300) + 1e-300
    weights = np.arange(2, len(cross) + 2) * np.minimum(1, 30 * ratio / ratio[:2].mean())
    return float(np.average(cross / (np.sqrt(own * other) + 1e-300), weights=weights))


def best_scale(volume: Array, reference: Array, last: int) -> tuple[float, float, float]:
    """By how much the reference must grow to be most like the map up to shell `last`; that likeness, and its own."""
    volume, reference = resampled(volume, _BOX), resampled(reference, min(len(reference), 2 * _BOX))
    values = [likeness(volume, resampled(reference, _BOX, 1 / scale), int(np.clip(last, 6, 10))) for scale in _SCALES]
    return float(_SCALES[np.argmax(values)]), max(values), values[len(values) // 2]


def is_rescaled(scale: float, best: float, own: float) -> bool:
    """From the results of `best_scale`."""
    return abs(np.log(scale)) > 0.09 and best > 0.65 and best > own + 0.12


def is_mirrored(volume: Array, reference: Array) -> bool:
    """Whether the reference is clearly more like a mirror image of the map, in a plane of the box or its centre."""
    last, volume, reference = min(len(volume) // 2 - 1, 14), resampled(volume, _BOX), resampled(reference, _BOX)
    # Flipping an even box moves its origin by a voxel, so each map is taken about its centre of mass.
    volume, reference = masks.centred(volume), masks.centred(reference)
    mirrored = max(likeness(np.flip(volume, axes), reference, last) for axes in (0, 1, 2, (0, 1, 2)))
    plain = likeness(volume, reference, last)
    return mirrored > 0.5 and mirrored - plain > max(0.04, 0.25 * (1 - plain))
