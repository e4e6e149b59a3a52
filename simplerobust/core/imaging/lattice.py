"""The oversampled Fourier grid that projection reads and back-projection fills."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.simd import prefetch
from simplerobust.core.types import Array

_F = np.float32


@dataclass(frozen=True)
class Lattice:
    """Half of Fourier space, x >= 0, with `oversampling` nodes per shell, as far as a disc reaches.

    Node ``[z, y, x]`` has the frequency ``(x, y - half, z - half) / oversampling``.
    Transforms are three matrix products. That allows any oversampling, computes only the nodes
    in use, and takes the correction for trilinear interpolation at no cost.
    """

    samples: Disc
    oversampling: float

    @property
    def half(self) -> int:
        return int(self.samples.reach * self.oversampling) + 2

    @property
    def shape(self) -> tuple[int, int, int]:
        return 2 * self.half + 1, 2 * self.half + 1, self.half + 1

    @property
    def box(self) -> int:
        """The smallest box that holds the disc's frequencies. It spans the same field as the images."""
        return min(self.samples.box, 2 * self.samples.radius + 2)

    def _waves(self, box: int) -> Array:
        """Fourier matrix `(nodes, box)`, divided by the transform of the interpolation kernel."""
        position = (np.arange(box) - box // 2) / (box * self.oversampling)
        nodes = np.arange(-self.half, self.half + 1)
        return (np.exp(-2j * np.pi * np.outer(nodes, position)) / np.sinc(position) ** 2).astype(np.complex64)

    def transform(self, volume: Array) -> Array:
        """The grid `(*shape, 2)`, real and imaginary, of a cubic volume of any box."""
        box = len(volume)
        waves = self._waves(box)
        along_x = np.ascontiguousarray(waves[self.half :].T).view(_F)
        grid = (volume.astype(_F, copy=False).reshape(-1, box) @ along_x).view(np.complex64)
        grid = waves @ (waves @ grid.reshape(box, box, -1)).reshape(box, -1)
        return grid.view(_F).reshape(*self.shape, 2)

    def invert(self, grid: Array) -> Array:
        """The volume, of size `box`, of a complex grid that back-projection has filled."""
        box, nodes = self.box, self.shape[0]
        waves = np.ascontiguousarray(self._waves(box).conj().T) / _F(box * self.oversampling)
        volume = waves @ (waves @ grid.reshape(nodes, -1)).reshape(box, nodes, -1)
        along_x = waves[:, self.half :].conj()
        along_x[:, 1:] *= 2  # for the Friedel mates
        return (volume.reshape(box * box, -1).view(_F) @ along_x.view(_F).T).reshape(box, box, box)


@kernel
def scratch(samples: int) -> tuple[Array, Array]:
    """Room for the results of `locate`."""
    return np.empty(samples, np.int32), np.empty((4, samples), _F)


@kernel
def locate(rotation: Array, k: Array, first: int, oversampling: float, half: int, node: Array, place: Array) -> None:
    """Find the cell of each sample of one central slice, from sample `first` until `node` is full.

    `node` gets the flat index of the cell's lowest corner. `place` gets the position inside the
    cell along x, y and z, then -1 where the sample was replaced by its Friedel mate and 1 elsewhere.
    """
    scale, centre = _F(oversampling), _F(half)
    xx, xy, xz = rotation[0, 0] * scale, rotation[0, 1] * scale, rotation[0, 2] * scale
    yx, yy, yz = rotation[1, 0] * scale, rotation[1, 1] * scale, rotation[1, 2] * scale
    rows, columns = np.int32(2 * half + 1), np.int32(half + 1)
    kx, ky = k[0, first:], k[1, first:]
    for s in range(len(node)):  # apart, because LLVM will not vectorise a loop that writes four rows
        place[3, s] = _F(-1) if kx[s] * xx + ky[s] * yx < 0 else _F(1)
    for s in range(len(node)):
        x = abs(kx[s] * xx + ky[s] * yx)
        y = (kx[s] * xy + ky[s] * yy) * place[3, s] + centre
        z = (kx[s] * xz + ky[s] * yz) * place[3, s] + centre
        low_x, low_y, low_z = np.floor(x), np.floor(y), np.floor(z)
        node[s] = (np.int32(low_z) * rows + np.int32(low_y)) * columns + np.int32(low_x)
        place[0, s], place[1, s], place[2, s] = x - low_x, y - low_y, z - low_z


@kernel
def look_ahead(grid: Array, node: Array, s: int) -> None:
    """Start fetching the cell of a sample that comes soon after `s`; a large grid is mostly outside the cache."""
    channels = grid.shape[3]
    row = channels * grid.shape[2]
    plane = row * grid.shape[1]
    at = node[min(s + 16, len(node) - 1)] * channels + channels
    prefetch(grid, at)
    prefetch(grid, at + row)
    prefetch(grid, at + plane)
    prefetch(grid, at + plane + row)
