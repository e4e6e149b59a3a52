"""Shell-wise filters, Fourier shell correlation, and resampling of cubic volumes."""

from functools import lru_cache

import numpy as np
from ducc0 import fft

from simplerobust.core.types import Array

_F = np.float32
_AXES = (-3, -2, -1)


def forward(volumes: Array) -> Array:
    """Real FFT over the last three axes."""
    return fft.r2c(volumes.astype(_F, copy=False), axes=[volumes.ndim + axis for axis in _AXES])


def backward(transforms: Array) -> Array:
    axes = [transforms.ndim + axis for axis in _AXES]
    return fft.c2r(transforms, axes=axes, lastsize=transforms.shape[-2], forward=False, inorm=2)


@lru_cache(maxsize=8)
def shells(box: int) -> Array:
    """The shell of each element of `forward`'s result; the corners count as shell ``box // 2 + 1``."""
    square = np.fft.fftfreq(box, 1 / box).astype(_F) ** 2
    distance = np.sqrt(square[:, None, None] + square[:, None] + square[: box // 2 + 1])
    return np.minimum(np.rint(distance), box // 2 + 1).astype(np.int16)


def shell_products(first: Array, second: Array) -> Array:
    """Inner product of two transforms within each shell up to Nyquist."""
    product = first.real * second.real + first.imag * second.imag
    product[..., 0] /= 2  # this plane holds both Friedel mates
    return np.bincount(shells(len(first)).ravel(), product.ravel())[: len(first) // 2 + 1]


def shell_correlation(first: Array, second: Array) -> Array:
    """The FSC of two volumes, by shell."""
    a, b = forward(first), forward(second)
    power = shell_products(a, a) * shell_products(b, b)
    curve = np.divide(shell_products(a, b), np.sqrt(power), out=np.zeros_like(power), where=power > 0)
    curve[0] = 1
    return curve


def last_shell(curve: Array, threshold: float) -> int:
    """The last shell before a curve falls below a threshold. The first two are too small to judge."""
    below = np.flatnonzero(curve[3:] < threshold)
    return int(below[0]) + 2 if len(below) else len(curve) - 1


def filtered(volumes: Array, gains: Array) -> Array:
    """Scale each shell by `(..., shells)` gains; shells without a gain vanish."""
    box = volumes.shape[-1]
    padded = np.zeros((*gains.shape[:-1], box // 2 + 2), _F)
    count = min(gains.shape[-1], box // 2 + 1)
    padded[..., :count] = gains[..., :count]
    return backward(forward(volumes) * padded[..., shells(box)])


def low_pass_gains(radius: float) -> Array:
    """A cosine edge, two shells wide, that passes half of the amplitude at shell `radius`."""
    return soft_edge(np.arange(int(radius) + 2) - radius + 1, 2)


def soft_edge(distance: Array, width: float) -> Array:
    """One up to distance zero, then a cosine that reaches zero at `width`."""
    return (0.5 + 0.5 * np.cos(_F(np.pi / width) * np.clip(distance, 0, width))).astype(_F)


def along_axes(matrix: Array, volumes: Array) -> Array:
    """Apply one `(new, old)` matrix along each of the last three axes."""
    matrix = matrix.astype(_F)
    planes = matrix @ (volumes.astype(_F, copy=False) @ matrix.T)
    size = len(matrix)
    return (matrix @ planes.reshape(*planes.shape[:-2], -1)).reshape(*planes.shape[:-3], size, size, size)


def resampled(volumes: Array, box: int, field_ratio: float = 1.0) -> Array:
    """Band-limited resampling about the origin, which keeps the sum of the voxels.

    `field_ratio` is the new box's width over the old one's. What lies outside the old box is zero.
    """
    old = volumes.shape[-1]
    if old == box and field_ratio == 1:
        return volumes
    positions = (np.arange(box) - box // 2) * field_ratio / box
    offsets = positions[:, None] - (np.arange(old) - old // 2) / old
    frequencies = np.arange(1, np.ceil(min(old, box / field_ratio) / 2))
    matrix = (1 + 2 * np.cos(2 * np.pi * offsets[..., None] * frequencies).sum(axis=-1)) * field_ratio / box
    return along_axes(matrix * (np.abs(positions[:, None]) <= 0.5), volumes)
