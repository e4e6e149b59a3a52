"""MRC maps and image stacks."""

import math
import struct
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import mrcfile
import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.files import fill_rows, opened

BOX_RANGE = (16, 1024)  # of particles; a map may be smaller
_HEADER_BYTES = 1024
_MODES = {0: "i1", 1: "i2", 2: "f4", 6: "u2", 12: "f2"}


@dataclass(frozen=True, slots=True)
class MrcFile:
    """Where the data of a file lie."""

    path: Path
    shape: tuple[int, int, int]  # sections, rows, columns
    dtype: np.dtype
    offset: int
    voxel_size: tuple[float, ...]  # x, y, z; zero when the header does not say
    axes: tuple[int, ...]  # which of x, y, z run along sections, rows and columns
    origin: tuple[float, ...]  # x, y, z of the first voxel in Å, as ChimeraX takes it

    @staticmethod
    def open(path: Path) -> MrcFile:
        """Many programs leave out the format's marks, so only the sizes and the mode must make sense."""
        with opened(path) as file:
            header, size = file.read(_HEADER_BYTES).ljust(_HEADER_BYTES, b"\0"), file.seek(0, 2)
        for order in "<>":
            nx, ny, nz, mode, *grid = struct.unpack_from(f"{order}4i12x3i", header)
            if mode in _MODES and 0 < nx < 2**16 and 0 < ny < 2**16 and nz >= 0:
                break
        else:
            raise InputError(
                f"{path} is not an MRC file of real images (modes 0, 1, 2, 6 and 12): "
                "it is damaged, compressed or of another format."
            )
        *cell, columns, rows, sections, extra = struct.unpack_from(f"{order}40x3f12x3i16xi", header)
        dtype, offset = np.dtype(order + _MODES[mode]), _HEADER_BYTES + extra
        if extra < 0 or size < offset + nx * ny * nz * dtype.itemsize:
            raise InputError(f"{path} is shorter than its header says: it is truncated or damaged, so copy it again.")
        voxel_size = tuple(
            float(np.float32(length / count)) if count > 0 and 0 < length < math.inf else 0.0
            for length, count in zip(cell, grid, strict=True)
        )
        axes = (sections - 1, rows - 1, columns - 1)
        axes = axes if sorted(axes) == [0, 1, 2] else (2, 1, 0)
        origin, starts = struct.unpack_from(f"{order}3f", header, 196), struct.unpack_from(f"{order}3i", header, 16)
        if header[208:211] != b"MAP" or not 0 < sum(map(abs, origin)) < 1e6:
            sane = max(map(abs, starts)) <= 10 * max(nx, ny, nz)
            origin = tuple(starts[2 - axes.index(axis)] * voxel_size[axis] * sane for axis in range(3))
        return MrcFile(path, (nz, ny, nx), dtype, offset, voxel_size, axes, origin)

    def read(self, sections: Array, out: Array | None = None, fill: Callable[..., None] = fill_rows) -> Array:
        """Sections, counted from zero, as float32 or into `out`. Reading, unlike mapping, leaves nothing resident."""
        out = np.empty((len(sections), *self.shape[1:]), np.float32) if out is None else out
        stored = out if self.dtype == out.dtype else np.empty(out.shape, self.dtype)
        rows = stored.reshape(len(sections), self.shape[1] * self.shape[2]).view(np.uint8)
        fill(self.path, self.offset + sections.astype(np.int64) * rows.shape[1], rows)
        if stored is not out:
            out[...] = stored
        return out

    def read_all(self) -> Array:
        """The file as a volume indexed `[z, y, x]`."""
        return np.ascontiguousarray(self.read(np.arange(self.shape[0])).transpose(np.argsort(self.axes)[::-1]))


def read_map(path: Path, cubic: bool = True) -> tuple[Array, float]:
    """A map indexed `[z, y, x]`, and its pixel size, which is zero if the header has none."""
    file = MrcFile.open(path)
    if cubic and len(set(file.shape)) > 1:
        size = " x ".join(map(str, file.shape[::-1]))
        raise InputError(f"{path} is not a cubic map: its box is {size}.")
    if not np.allclose(file.voxel_size, file.voxel_size[0], rtol=1e-3):
        size = " x ".join(f"{length:g}" for length in file.voxel_size)
        raise InputError(f"{path} is not a map with cubic voxels: they are {size} Å.")
    if max(file.shape) > BOX_RANGE[1]:
        raise InputError(f"{path} has a box of {max(file.shape)}, past the limit of {BOX_RANGE[1]}: downsample it.")
    volume = file.read_all()
    if not np.isfinite(volume).all() or volume.min() == volume.max():
        raise InputError(f"{path} is empty, or holds values that are not numbers.")
    return volume, file.voxel_size[0]


def write_mrc(
    path: Path, data: Array, pixel_size: float, label: str, stack: bool = False, origin: tuple[float, ...] = (0, 0, 0)
) -> None:
    with mrcfile.new(path, data.astype(np.float32, copy=False), overwrite=True) as file:
        if stack:
            file.set_image_stack()
        file.voxel_size, file.header.origin = pixel_size, origin
        file.header.label[0] = f"simplerobust: {label}".encode("ascii", "replace")[:80]
