"""MRC maps and image stacks."""

import warnings
from dataclasses import dataclass
from pathlib import Path

import mrcfile
import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError


@dataclass(frozen=True)
class MrcFile:
    """Where the data of a file lie."""

    path: Path
    shape: tuple[int, int, int]  # sections, rows, columns
    dtype: np.dtype
    offset: int
    voxel_size: tuple[float, ...]  # x, y, z; zero when the header does not say
    axes: tuple[int, ...]  # which of x, y, z run along sections, rows and columns

    @staticmethod
    def open(path: Path) -> "MrcFile":
        if not path.is_file():
            raise InputError(f"{path}: no such file.")
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")  # many programs leave out the format's marks
                with mrcfile.open(path, header_only=True, permissive=True) as file:
                    header, voxel_size = file.header, np.nan_to_num(file.voxel_size.tolist(), posinf=0)
                    dtype = mrcfile.utils.data_dtype_from_header(header)
        except ValueError as error:
            raise InputError(f"{path} is not a readable MRC file: {error}") from error
        shape, offset = (int(header.nz), int(header.ny), int(header.nx)), 1024 + int(header.nsymbt)
        if min(shape) < 1 or dtype.kind == "c":
            raise InputError(f"{path} is not an MRC file of real images.")
        if path.stat().st_size < offset + shape[0] * shape[1] * shape[2] * dtype.itemsize:
            raise InputError(f"{path} is shorter than its header says: it is truncated, compressed or not an MRC file.")
        axes = tuple(int(axis) - 1 for axis in (header.maps, header.mapr, header.mapc))
        return MrcFile(path, shape, dtype, offset, tuple(voxel_size), axes if sorted(axes) == [0, 1, 2] else (2, 1, 0))

    def read(self, sections: Array) -> Array:
        """Sections, counted from zero, as float32. Reading, unlike mapping, leaves nothing resident."""
        out = np.empty((len(sections), *self.shape[1:]), self.dtype)
        starts = np.flatnonzero(np.diff(sections, prepend=-2) != 1)
        with self.path.open("rb") as file:
            for start, stop in zip(starts, [*starts[1:], len(sections)], strict=True):
                file.seek(self.offset + int(sections[start]) * out[0].nbytes)
                if file.readinto(out[start:stop].view(np.uint8).data) < out[start:stop].nbytes:
                    raise InputError(f"{self.path} became shorter while it was being read.")
        return out.astype(np.float32, copy=False)

    def read_all(self) -> Array:
        """The file as a volume indexed `[z, y, x]`."""
        return np.ascontiguousarray(self.read(np.arange(self.shape[0])).transpose(np.argsort(self.axes)[::-1]))


def read_map(path: Path) -> tuple[Array, float]:
    """A cubic map indexed `[z, y, x]`, and its pixel size, which is zero if the header has none."""
    file = MrcFile.open(path)
    if len(set(file.shape)) > 1 or not np.allclose(file.voxel_size, file.voxel_size[0], rtol=1e-3):
        size = " x ".join(map(str, file.shape[::-1]))
        raise InputError(f"{path} is not a cubic map with cubic voxels (its box is {size}).")
    volume = file.read_all()
    if not np.isfinite(volume).all() or np.ptp(volume) == 0:
        raise InputError(f"{path} is empty, or holds values that are not numbers.")
    return volume, float(file.voxel_size[0])


def write_mrc(path: Path, data: Array, pixel_size: float, label: str, stack: bool = False) -> None:
    with mrcfile.new(path, data.astype(np.float32, copy=False), overwrite=True) as file:
        if stack:
            file.set_image_stack()
        file.voxel_size = pixel_size
        file.header.label[0] = f"simplerobust: {label}"[:80]
