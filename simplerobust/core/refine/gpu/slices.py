"""Reading central slices from a grid on the GPU, and adding them to one."""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from simplerobust.core.imaging.backproject import NormalEquations, Slices, lower_triangles
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.refine.gpu.runtime import (
    blocks_for,
    cuda,
    device_function,
    download,
    empty,
    gpu_kernel,
    resident,
    upload,
)
from simplerobust.core.types import Array

_F = np.float32


@device_function
def cell(rotation: Any, kx: _F, ky: _F, oversampling: _F, half: int) -> tuple:
    """One sample as `lattice.locate` finds it: the lowest corner, the place in the cell, and the Friedel sign."""
    x = (kx * rotation[0, 0] + ky * rotation[1, 0]) * oversampling
    sign = _F(-1) if x < 0 else _F(1)
    x *= sign
    y = (kx * rotation[0, 1] + ky * rotation[1, 1]) * oversampling * sign + _F(half)
    z = (kx * rotation[0, 2] + ky * rotation[1, 2]) * oversampling * sign + _F(half)
    corner = np.int32(x), np.int32(y), np.int32(z)
    return corner, (x - _F(corner[0]), y - _F(corner[1]), z - _F(corner[2])), sign


@device_function
def _line(grid: Any, x: int, y: int, z: int, part: int, place: _F) -> tuple[_F, _F]:
    slope = grid[z, y, x + 1, part] - grid[z, y, x, part]
    return grid[z, y, x, part] + slope * place, slope


@device_function
def _plane(grid: Any, x: int, y: int, z: int, part: int, place: tuple) -> tuple[_F, _F, _F]:
    low, low_x = _line(grid, x, y, z, part, place[0])
    high, high_x = _line(grid, x, y + 1, z, part, place[0])
    return low + (high - low) * place[1], low_x + (high_x - low_x) * place[1], high - low


@device_function
def interpolate(grid: Any, corner: tuple, place: tuple, part: int) -> tuple[_F, _F, _F, _F]:
    """The real or imaginary part, and its slopes along x, y and z."""
    near, near_x, near_y = _plane(grid, corner[0], corner[1], corner[2], part, place)
    far, far_x, far_y = _plane(grid, corner[0], corner[1], corner[2] + 1, part, place)
    z = place[2]
    return near + (far - near) * z, near_x + (far_x - near_x) * z, near_y + (far_y - near_y) * z, far - near


@device_function
def moved(real: _F, imag: _F, turns: _F, gain: _F) -> tuple[_F, _F]:
    """One sample as `spectra.translate` leaves it."""
    angle = (turns - _F(math.floor(turns + _F(0.5)))) * _F(2 * math.pi)
    sine, cosine = gain * _F(math.sin(angle)), gain * _F(math.cos(angle))
    return real * cosine + imag * sine, imag * cosine - real * sine


@gpu_kernel
def _project(grid: Any, oversampling: _F, rotations: Any, k: Any, out: Any) -> None:
    i, s = divmod(cuda.grid(1), k.shape[1])
    if i < len(rotations):
        corner, place, sign = cell(rotations[i], k[0, s], k[1, s], oversampling, grid.shape[2] - 1)
        out[i, 0, s] = interpolate(grid, corner, place, 0)[0]
        out[i, 1, s] = interpolate(grid, corner, place, 1)[0] * sign


def project(lattice: Lattice, grid: Array, rotations: Array) -> Array:
    k, out = resident(lattice.samples.k), empty((len(rotations), 2, lattice.samples.size))
    _project(blocks_for(out.size // 2), resident(grid), _F(lattice.oversampling), upload(rotations, _F), k, out)
    return download(out)


@gpu_kernel
def _clear(values: Any) -> None:
    at = cuda.grid(1)
    if at < len(values):
        values[at] = 0


@gpu_kernel
def _insert(grid: Any, oversampling: _F, mates: Any, k: Any, data: Any, weights: Any, moments: Any) -> None:
    """Four neighbouring threads share a sample, so that their atomic additions fall into one line of memory."""
    sample, lane = divmod(cuda.grid(1), 4)
    i, s = divmod(sample, k.shape[1])
    if i >= len(data):
        return
    sides = 2 * data.shape[1]
    for mate in range(mates.shape[1]):
        (x, y, z), place, sign = cell(mates[i, mate], k[0, s], k[1, s], oversampling, grid.shape[2] - 1)
        for channel in range(lane, sides + moments.shape[1], 4):
            if channel < sides:
                value = data[i, channel // 2, channel % 2, s] * (sign if channel % 2 else _F(1))
            else:
                value = weights[i, s] * moments[i, channel - sides]
            for dz in range(2):
                for dy in range(2):
                    for dx in range(2):
                        share = abs((place[0] - _F(1 - dx)) * (place[1] - _F(1 - dy)) * (place[2] - _F(1 - dz)))
                        cuda.atomic.add(grid, (z + dz, y + dy, x + dx, channel), value * share)


def backproject(equations: NormalEquations, batches: Iterable[Slices]) -> None:
    """Fill empty equations. The order of atomic additions varies, so the last bits do too."""
    grid, lattice = empty(equations.grid.shape), equations.lattice
    _clear(blocks_for(grid.size), grid.reshape(grid.size))
    for rotations, data, weights, moments in batches:
        _insert(
            blocks_for(4 * weights.size), grid, _F(lattice.oversampling),
            upload(rotations[:, None] @ equations.group.cosets, _F), resident(lattice.samples.k), upload(data),
            upload(weights), upload(lower_triangles(moments)),
        )  # fmt: skip
    download(grid, equations.grid)
