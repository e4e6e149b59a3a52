"""Fourier shell correlation by direction, and within cones (Tan et al. 2017)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from simplerobust.core.imaging.volumes import last_shell
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import Array

CELLS = 12, 24
CONE_DEGREES = 20.0  # from the axis to the side
_SIDE = 14  # cells along the edge of a cube, onto whose faces directions are projected
_FEWEST_SHELLS = 3  # that a cone's curve is averaged over
_TOO_UNEVEN = 1.5  # worst resolution over best
_SURE_DEVIATIONS = 5.0


@kernel
def _add_products(first: Array, second: Array, sums: Array) -> None:
    box = len(first)
    for i in range(box):
        z = i if 2 * i <= box else i - box
        for j in range(box):
            y = j if 2 * j <= box else j - box
            for x in range(first.shape[2]):
                shell = int(np.sqrt(np.float32(x * x + y * y + z * z)) + 0.5)
                if shell > box // 2:
                    break
                if x >= abs(y) and x >= abs(z):
                    face, out, u, v = 0, max(x, 1), y, z
                elif abs(y) >= abs(z):
                    face, out, u, v = 1, y, z, x
                else:
                    face, out, u, v = 2, z, x, y
                scale = 0.4999 * _SIDE / out
                cell = (face * _SIDE + int(u * scale + _SIDE / 2)) * _SIDE + int(v * scale + _SIDE / 2)
                a, b = first[i, j, x], second[i, j, x]
                weight = 1.0 if x else 0.5  # this plane holds both Friedel mates
                sums[cell, shell, 0] += weight * a.real * b.real + weight * a.imag * b.imag
                sums[cell, shell, 1] += weight * a.real * a.real + weight * a.imag * a.imag
                sums[cell, shell, 2] += weight * b.real * b.real + weight * b.imag * b.imag


def _cell_directions() -> Array:
    u, v = (np.indices((_SIDE, _SIDE)).reshape(2, -1) + 0.5) * 2 / _SIDE - 1
    face = np.column_stack([np.ones_like(u), u, v]) / np.sqrt(1 + u**2 + v**2)[:, None]
    return np.concatenate([np.roll(face, axis, axis=1) for axis in range(3)])


def correlation(sums: Array) -> Array:
    power = np.sqrt(sums[..., 1] * sums[..., 2])
    curves = np.divide(sums[..., 0], power, out=np.zeros_like(power), where=power > 0)
    curves[..., 0] = 1
    return curves


def fsc_scatter(mask: Array) -> Array:
    """The standard deviation in each shell of the FSC of pure noise under a mask."""
    independent = 4 * np.pi * np.maximum(1, np.arange(len(mask) // 2 + 1)) ** 2 * float(mask.mean())
    return independent**-0.5


def sphere_directions() -> Array:
    """The middles `(*CELLS, 3)` of cells of equal area, by cos(tilt) from -1 to 1 and rot from -180° to 180°."""
    z, rot = np.meshgrid(*(np.linspace(-1, 1, 2 * count + 1)[1::2] for count in CELLS), indexing="ij")
    rot *= np.pi
    return np.stack([np.sqrt(1 - z**2) * np.cos(rot), np.sqrt(1 - z**2) * np.sin(rot), z], axis=-1)


class Products:
    """The products of two transforms, added up by direction and shell."""

    def __init__(self, first: Array, second: Array) -> None:
        self._sums = np.zeros((3 * _SIDE**2, len(first) // 2 + 1, 3))
        _add_products(first, second, self._sums)

    def by_shell(self) -> Array:
        """`(shells, 3)`: the cross product, and the power of each transform."""
        return self._sums.sum(axis=0)

    def fsc(self) -> Array:
        return correlation(self.by_shell())

    def conical_fsc(self, axes: Array) -> Array:
        """The curves `(..., shells)` in the double cones about `axes` `(..., 3)`."""
        inside = np.abs(axes @ _cell_directions().T) >= np.cos(np.deg2rad(CONE_DEGREES))
        # Each shell counts alike in the average, whatever its power.
        sums = self._sums / (self._sums[..., 1:].sum(axis=(0, 2))[:, None] + 1e-300)
        return correlation(ndimage.uniform_filter1d(np.tensordot(inside, sums, 1), _FEWEST_SHELLS, axis=-2))


@dataclass(frozen=True)
class Directional:
    shells: Array  # for each of `sphere_directions`, the last one that is resolved
    lowest_fsc: Array  # of all the cones, in each shell
    highest_fsc: Array
    is_anisotropic: bool

    @staticmethod
    def of(cones: Array, fsc: Array, scatter: Array, threshold: float, top: int) -> Directional:
        """`scatter` is the `fsc_scatter` of the whole shells. No cone is credited beyond the shell `top`."""
        shells = np.minimum(np.apply_along_axis(last_shell, -1, cones, threshold), top)
        # A cone's crossing is noisy. Its shortfall over all resolved shells, in Fisher's z, tells whether it is real.
        resolved = slice(3, last_shell(fsc, threshold) + 1)
        samples = (1 - np.cos(np.deg2rad(CONE_DEGREES))) / scatter[resolved] ** 2
        whole, parts = (np.arctanh(np.clip(curve[..., resolved], -0.9, 0.9)) for curve in (fsc, cones))
        shortfall = (whole - parts) @ samples / np.sqrt(samples.sum() + 1e-9)
        uneven = (_TOO_UNEVEN * shells < shells.max()) & (shortfall > _SURE_DEVIATIONS)
        return Directional(shells, cones.min(axis=(0, 1)), cones.max(axis=(0, 1)), bool(uneven.any()))
