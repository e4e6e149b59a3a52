"""Central slices of a volume, and their derivatives by the pose."""

import math
from typing import Any

import numpy as np

from simplerobust.core.imaging.lattice import Lattice, locate, look_ahead, scratch
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.simd import lane, load4
from simplerobust.core.types import Array

_F = np.float32
# The rows that `linearise` writes: the slice, then its derivatives by three turns and two shifts.
POSE_TERMS = 6


@kernel
def _interpolate(grid: Array, node: int, y: np.float32, z: np.float32) -> tuple[Any, Any, Any]:
    """Value and slopes along y and z, each for the two complex neighbours along x."""
    at, row = 2 * node, 2 * grid.shape[2]
    plane = row * grid.shape[1]
    near, far = load4(grid, at), load4(grid, at + plane)
    near_slope, far_slope = load4(grid, at + row) - near, load4(grid, at + plane + row) - far
    near = near + near_slope * y
    slope_z = far + far_slope * y - near
    return near + slope_z * z, near_slope + (far_slope - near_slope) * z, slope_z


@kernel
def _between(pair: Any, x: np.float32) -> tuple[np.float32, np.float32]:
    real, imag = lane(pair, 0), lane(pair, 1)
    return real + (lane(pair, 2) - real) * x, imag + (lane(pair, 3) - imag) * x


@kernel
def read_slice(grid: Array, node: Array, place: Array, gain: Array, out: Array) -> None:
    """Write the located slice, times a gain per sample, into `(2, samples)`."""
    for s in range(len(node)):
        look_ahead(grid, node, s)
        real, imag = _between(_interpolate(grid, node[s], place[1, s], place[2, s])[0], place[0, s])
        out[0, s] = real * gain[s]
        out[1, s] = imag * gain[s] * place[3, s]


@kernel
def linearise(
    grid: Array, oversampling: float, rotation: Array, k: Array, node: Array, place: Array, gain: Array, out: Array
) -> None:
    """Write a slice and its derivatives, times a gain per sample, into `(POSE_TERMS, 2, samples)`.

    Turns are in radians about the image's x, y and z axes, as `turned` applies them. Shifts are
    in boxes. `node` and `place` are scratch.
    """
    locate(rotation, k, 0, oversampling, grid.shape[2] - 1, node, place)
    for s in range(len(node)):
        look_ahead(grid, node, s)
        value, slope_y, slope_z = _interpolate(grid, node[s], place[1, s], place[2, s])
        out[0, 0, s], out[0, 1, s] = _between(value, place[0, s])
        out[1, 0, s], out[1, 1, s] = lane(value, 2) - lane(value, 0), lane(value, 3) - lane(value, 1)
        out[2, 0, s], out[2, 1, s] = _between(slope_y, place[0, s])
        out[3, 0, s], out[3, 1, s] = _between(slope_z, place[0, s])
    (xx, xy, xz), (yx, yy, yz), (zx, zy, zz) = rotation
    for part in range(2):
        # Across Friedel mates the real part is even and its slope odd; the imaginary part is the reverse.
        # Each loop below touches few rows of `out`, or LLVM would not vectorise it.
        value, by_x, by_y, by_z = out[0, part], out[1, part], out[2, part], out[3, part]
        for s in range(len(node)):
            value[s] *= gain[s] * place[3, s] if part else gain[s]
        for s in range(len(node)):
            scale = _F(oversampling) * (gain[s] if part else gain[s] * place[3, s])
            x, y, z = by_x[s] * scale, by_y[s] * scale, by_z[s] * scale
            place[0, s] = zx * x + zy * y + zz * z
            place[1, s] = k[1, s] * (xx * x + xy * y + xz * z) - k[0, s] * (yx * x + yy * y + yz * z)
        for s in range(len(node)):
            by_x[s], by_y[s], by_z[s] = -k[1, s] * place[0, s], k[0, s] * place[0, s], place[1, s]
        quarter_turn = _F(-2 * np.pi) if part else _F(2 * np.pi)
        for axis in range(2):
            by_shift = out[4 + axis, 1 - part]
            for s in range(len(node)):
                by_shift[s] = quarter_turn * k[axis, s] * value[s]


@kernel
def turned(rotation: Array, x: float, y: float, z: float, out: Array) -> None:
    """Turn an orientation by a rotation vector in the image's frame."""
    angle = math.sqrt(x * x + y * y + z * z) + 1e-12
    x, y, z = x / angle, y / angle, z / angle
    sine, cosine = math.sin(angle), math.cos(angle)
    for column in range(3):
        a, b, c = rotation[0, column], rotation[1, column], rotation[2, column]
        along = (x * a + y * b + z * c) * (1 - cosine)
        out[0, column] = a * cosine + (y * c - z * b) * sine + x * along
        out[1, column] = b * cosine + (z * a - x * c) * sine + y * along
        out[2, column] = c * cosine + (x * b - y * a) * sine + z * along


@kernel
def _project(grid: Array, oversampling: float, rotations: Array, k: Array, gain: Array, out: Array) -> None:
    node, place = scratch(k.shape[1])
    for i in range(len(rotations)):
        locate(rotations[i], k, 0, oversampling, grid.shape[2] - 1, node, place)
        read_slice(grid, node, place, gain, out[i])


def project(lattice: Lattice, grid: Array, rotations: Array, k: Array | None = None) -> Array:
    """Slices `(n, 2, samples)` of a grid, on the lattice's disc or at frequencies `k` within it."""
    k = lattice.samples.k if k is None else k
    out = np.empty((len(rotations), 2, k.shape[1]), _F)
    _project(grid, lattice.oversampling, np.ascontiguousarray(rotations, _F), k, np.ones(k.shape[1], _F), out)
    return out
