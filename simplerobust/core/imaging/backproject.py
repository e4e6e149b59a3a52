"""Normal equations in Fourier space: the one back-projection kernel, and the solve at each node.

For Q volumes that are estimated together, each node holds Q complex right-hand sides and the
lower triangle of a Q by Q matrix, interleaved. Q = 1 is the standard reconstruction.
"""

import math
from collections.abc import Iterable
from typing import Any

import numpy as np

from simplerobust.core.imaging.lattice import Lattice, locate, look_ahead, scratch
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.simd import add_at, joined, load4, load8, vector4
from simplerobust.core.types import Array

_F = np.float32
# Samples inserted for a whole batch before the next ones, so that a thin shell of the grid stays in the cache.
_BAND = 512
_POOLED_SAMPLES = 2**22

Slices = tuple[Array, Array, Array, Array]  # the arguments of `NormalEquations.add`


@kernel
def _spread_yz(grid: Array, at: int, value: Any, y: np.float32, z: np.float32) -> None:
    row = grid.shape[3] * grid.shape[2]
    far = value * z
    for layer, start in ((value - far, at), (far, at + row * grid.shape[1])):
        upper = layer * y
        add_at(grid, start, layer - upper)
        add_at(grid, start + row, upper)


@kernel
def _spread(grid: Array, at: int, value: Any, x: np.float32, y: np.float32, z: np.float32) -> None:
    """Share some channels of one sample among the corners of its cell."""
    right = value * x
    _spread_yz(grid, at, value - right, y, z)
    _spread_yz(grid, at + grid.shape[3], right, y, z)


@kernel
def _insert(grid: Array, node: Array, place: Array, values: Array) -> None:
    """Add `(samples, channels)` values to the grid. The channels are a multiple of four."""
    channels = grid.shape[3]
    wide = channels - channels % 8
    for s in range(len(node)):
        look_ahead(grid, node, s)
        x, y, z, at = place[0, s], place[1, s], place[2, s], node[s] * channels
        for channel in range(0, wide, 8):
            _spread(grid, at + channel, load8(values, s * channels + channel), x, y, z)
        if wide < channels:
            _spread(grid, at + wide, load4(values, s * channels + wide), x, y, z)


@kernel
def _insert_single(
    grid: Array, node: Array, place: Array, real: Array, imag: Array, weight: Array, moment: float
) -> None:
    """For one volume, two neighbours along x fit one register."""
    for s in range(len(node)):
        look_ahead(grid, node, s)
        value = vector4(real[s], imag[s] * place[3, s], weight[s] * moment, _F(0))
        right = value * place[0, s]
        _spread_yz(grid, 4 * node[s], joined(value - right, right), place[1, s], place[2, s])


@kernel
def _backproject(
    grid: Array, oversampling: float, rotations: Array, k: Array, data: Array, weights: Array, moments: Array
) -> None:
    volumes = data.shape[1]
    band = _BAND if volumes == 1 else _BAND // 2
    for first in range(0, k.shape[1], band):
        count = min(band, k.shape[1] - first)
        node, place = scratch(count)
        values = np.zeros((count, grid.shape[3]), _F)
        for i in range(len(rotations)):
            locate(rotations[i], k, first, oversampling, grid.shape[2] - 1, node, place)
            weight = weights[i, first:]
            if volumes == 1:
                _insert_single(grid, node, place, data[i, 0, 0, first:], data[i, 0, 1, first:], weight, moments[i, 0])
                continue
            for q in range(volumes):
                real, imag = data[i, q, 0, first:], data[i, q, 1, first:]
                for s in range(count):
                    values[s, 2 * q] = real[s]
                    values[s, 2 * q + 1] = imag[s] * place[3, s]
            for m in range(moments.shape[1]):
                moment = moments[i, m]
                for s in range(count):
                    values[s, 2 * volumes + m] = weight[s] * moment
            _insert(grid, node, place, values)


@kernel
def _gather(grid: Array, operators: Array, volumes: int, x: int, y: int, z: int, out: Array) -> None:
    """Sum a node over its symmetry mates, and over Friedel mates where both are stored."""
    half = grid.shape[2] - 1
    for channel in range(len(out)):
        out[channel] = 0
    for g in range(len(operators)):
        u = operators[g, 0, 0] * x + operators[g, 0, 1] * y + operators[g, 0, 2] * z
        v = operators[g, 1, 0] * x + operators[g, 1, 1] * y + operators[g, 1, 2] * z
        w = operators[g, 2, 0] * x + operators[g, 2, 1] * y + operators[g, 2, 2] * z
        for sign in (1, -1):
            if sign * u >= 0:
                for channel in range(len(out)):
                    value = grid[half + sign * w, half + sign * v, sign * u, channel]
                    out[channel] += value * sign if channel < 2 * volumes and channel % 2 else value


@kernel
def _shell_weights(grid: Array, oversampling: float, operators: int, volumes: int, shells: int) -> Array:
    """Mean of each diagonal element in each shell, as `_gather` would give it."""
    half = grid.shape[2] - 1
    sums, counts = np.zeros((volumes, shells)), np.zeros(shells)
    for z in range(-half, half + 1):
        for y in range(-half, half + 1):
            for x in range(half + 1):
                shell = int(np.sqrt(_F(x * x + y * y + z * z)) / oversampling + 0.5)
                if shell >= shells:
                    break
                counts[shell] += 1 if x else 0.5
                for q in range(volumes):
                    sums[q, shell] += grid[half + z, half + y, x, 2 * volumes + q * (q + 3) // 2]
    return sums * operators / counts


@kernel
def _solve(grid: Array, oversampling: float, reach: float, operators: Array, ridge: Array, out: Array) -> None:
    half, volumes = grid.shape[2] - 1, len(ridge)
    node, pivot = np.empty(grid.shape[3]), np.empty(volumes)
    for z in range(-half, half + 1):
        for y in range(-half, half + 1):
            for x in range(half + 1):
                radius = np.sqrt(_F(x * x + y * y + z * z)) / oversampling
                if radius >= reach:
                    break
                _gather(grid, operators, volumes, x, y, z, node)
                # Gaussian elimination of the symmetric system, stored as its lower triangle.
                for q in range(volumes):
                    column = 2 * volumes + q
                    diagonal = node[column + q * (q + 1) // 2] + ridge[q, int(radius + 0.5)]
                    pivot[q] = 1 / diagonal if diagonal > 0 else 0
                    for r in range(q + 1, volumes):
                        factor = node[column + r * (r + 1) // 2] * pivot[q]
                        node[2 * r] -= factor * node[2 * q]
                        node[2 * r + 1] -= factor * node[2 * q + 1]
                        for c in range(q + 1, r + 1):
                            node[2 * volumes + r * (r + 1) // 2 + c] -= factor * node[column + c * (c + 1) // 2]
                for q in range(volumes - 1, -1, -1):
                    for part in range(2):
                        value = node[2 * q + part]
                        for r in range(q + 1, volumes):
                            value -= node[2 * volumes + q + r * (r + 1) // 2] * node[2 * r + part]
                        node[2 * q + part] = value * pivot[q]
                for q in range(len(out)):
                    out[q, half + z, half + y, x, 0], out[q, half + z, half + y, x, 1] = node[2 * q], node[2 * q + 1]


def channel_count(volumes: int) -> int:
    """Floats at each node, rounded up to whole vectors."""
    return 4 * math.ceil(volumes * (volumes + 5) / 8)


def grid_bytes(lattice: Lattice, volumes: int) -> int:
    return 4 * math.prod(lattice.shape) * channel_count(volumes)


class NormalEquations:
    """Additive statistics of a least-squares fit of `volumes` volumes to central slices."""

    def __init__(self, lattice: Lattice, group: PointGroup, volumes: int = 1) -> None:
        self.lattice, self.group, self.volumes = lattice, group, volumes
        # Unlike np.zeros, np.full asks for huge pages, which scattered writes need.
        self.grid = np.full((*lattice.shape, channel_count(volumes)), 0, _F)

    def arrays(self) -> list[Array]:
        return [self.grid]

    def add(self, rotations: Array, data: Array, weights: Array, moments: Array) -> None:
        """Insert `data` `(n, Q, 2, samples)`, and `weights` `(n, samples)` times `moments` `(n, Q, Q)`."""
        lower = np.ascontiguousarray(moments[:, np.tri(self.volumes, dtype=bool)], _F)
        for coset in self.group.cosets:
            mates = np.ascontiguousarray(rotations @ coset, _F)
            _backproject(self.grid, self.lattice.oversampling, mates, self.lattice.samples.k, data, weights, lower)

    def add_all(self, batches: Iterable[Slices]) -> None:
        """Insert small batches together, where enough slices to cover a shell fit in memory; see `_BAND`."""
        samples, pool, filled = self.lattice.samples, None, 0
        room = 4 * samples.radius
        for slices in batches:
            count = len(slices[0])
            if 2 * count > room or room * samples.size * self.volumes > _POOLED_SAMPLES:
                self.add(*slices)
                continue
            pool = pool or [np.empty((room, *part.shape[1:]), part.dtype) for part in slices]
            if filled + count > room:
                self.add(*(part[:filled] for part in pool))
                filled = 0
            for part, values in zip(pool, slices, strict=True):
                part[filled : filled + count] = values
            filled += count
        if pool:
            self.add(*(part[:filled] for part in pool))

    def solve(self, ridge: Array | float = 1e-3, keep: int | None = None) -> Array:
        """The first `keep` volumes, `(keep, box, box, box)` on the lattice's box.

        `ridge` is added to the diagonal, in units of its mean over the shell; it broadcasts to
        `(Q, shells)`. The default only tames empty nodes, and 1 / SSNR gives a Wiener filter.
        """
        lattice, exact = self.lattice, self.group.exact
        weights = _shell_weights(self.grid, lattice.oversampling, len(exact), self.volumes, lattice.samples.radius + 2)
        weights[:, :-1] *= ridge
        solution = np.full((keep or self.volumes, *lattice.shape, 2), 0, _F)
        _solve(self.grid, lattice.oversampling, lattice.samples.reach, exact, weights, solution)
        return np.array([lattice.invert(grid.view(np.complex64)) for grid in solution])
