"""Soft masks, and the size of a molecule. Lengths here are fractions of the box's width."""

import numpy as np
from scipy import ndimage

from simplerobust.core.imaging.volumes import along_axes, filtered, low_pass_gains, resampled, soft_edge
from simplerobust.core.types import Array

_WORKING_BOX = 48
_WIDEST = 0.95


def radii(box: int) -> Array:
    """Each voxel's distance from the origin."""
    square = ((np.arange(box, dtype=np.float32) - box // 2) / box) ** 2
    return np.sqrt(square[:, None, None] + square[:, None] + square)


def sphere(box: int, diameter: float) -> Array:
    return soft_edge(radii(box) - diameter / 2, 0.06)


def flattened(volume: Array, mask: Array) -> Array:
    """The volume under a mask, with the solvent's level taken as zero."""
    solvent = 1 - mask
    return (volume - np.vdot(volume, solvent) / max(solvent.sum(), np.float32(1))) * mask


def spherical(volume: Array) -> Array:
    """The average over all turns about the origin."""
    rings = np.unique(np.rint(np.square(radii(len(volume)) * len(volume))), return_inverse=True)[1].ravel()
    return (np.bincount(rings, volume.ravel()) / np.bincount(rings))[rings].reshape(volume.shape)


def centred(volume: Array) -> Array:
    """Moved so that its dense part's centre of mass is the origin."""
    offset = np.subtract(len(volume) // 2, ndimage.center_of_mass(np.maximum(volume - 0.2 * volume.max(), 0)))
    return np.fft.ifftn(ndimage.fourier_shift(np.fft.fftn(volume), offset)).real.astype(np.float32)


def is_inverted(volume: Array) -> bool:
    """Whether the molecule is darker than the solvent: its voxels make the long tail of the histogram."""
    smooth = filtered(resampled(volume, _WORKING_BOX), low_pass_gains(10)).astype(float)
    return bool(np.mean((smooth - np.median(smooth)) ** 3) < 0)


def _molecule(volume: Array, shell: float, level: float, diameter: float) -> Array:
    """Voxels of a small, low-passed copy that stand above the solvent, without specks.

    `level` is a share of the highest density. Where nothing stands out, the whole sphere is returned.
    """
    smooth = filtered(resampled(volume, _WORKING_BOX), low_pass_gains(shell))
    distance = radii(_WORKING_BOX)
    solvent = smooth[(distance > 0.42) & (distance < 0.5)]
    smooth -= np.median(solvent)
    noise = 1.48 * np.median(np.abs(solvent - np.median(solvent)))
    inside = distance <= diameter / 2
    labels, count = ndimage.label(inside & (smooth > max(level * np.quantile(smooth[inside], 0.998), 3 * noise)))
    if count == 0:
        return inside
    sizes = np.bincount(labels.ravel())
    sizes[0] = 0
    return (sizes > 0.02 * sizes.max())[labels]


def estimate_diameter(volume: Array) -> float:
    """The diameter of a sphere about the origin that holds the molecule with room to spare."""
    molecule = _molecule(volume, 10, 0.15, _WIDEST)
    return float(min(_WIDEST, 2.1 * radii(_WORKING_BOX)[molecule].max() + 0.04))


def envelope(volume: Array, box: int, diameter: float, shell: float, level: float, grow: float, edge: float) -> Array:
    """A mask of size `box` on the density above `level` at the resolution `shell`, grown and given a soft edge."""
    distance = ndimage.distance_transform_edt(~_molecule(volume, shell, level, diameter)) / _WORKING_BOX
    return soft_edge(_interpolated(distance, box) - grow, edge)


def _tents(positions: Array, size: int, step: float) -> Array:
    """Weights `(positions, size)` of linear interpolation. A wider tent averages what a longer `step` leaves out."""
    tent = np.maximum(0, 1 - np.abs(np.clip(positions, 0, size - 1)[:, None] - np.arange(size)) / max(1, step))
    return tent / tent.sum(axis=1, keepdims=True)


def _interpolated(volume: Array, box: int, field_ratio: float = 1.0) -> Array:
    old, step = len(volume), field_ratio * len(volume) / box
    return along_axes(_tents((np.arange(box) - box // 2) * step + old // 2, old, step), volume)


def sampled(mask: Array, positions: Array, step: float) -> Array:
    """A mask of any shape at `positions` `(3, box)` along z, y and x, in voxels `step` apart. Outside it is zero."""
    for size, along in zip(mask.shape, positions, strict=True):
        tents = _tents(along, size, step) * (np.abs(along - (size - 1) / 2) <= size / 2)[:, None]
        mask = np.tensordot(mask, tents.astype(np.float32), (0, 1))
    return mask


def resized(mask: Array, box: int, field_ratio: float = 1.0) -> Array:
    """A mask on another grid, without the ripples that `resampled` would give its edge."""
    return np.clip(_interpolated(mask, box, field_ratio), 0, 1)
