"""Images and volumes that Scipion names by their number in an MRC file, from 1, and that file."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import MrcFile, write_mrc

type Location = tuple[int, str]


def read_image(location: Location) -> Array:
    number, file = location[0], MrcFile.open(Path(location[1]))
    if number > file.shape[0]:
        raise InputError(f"{file.path} has {file.shape[0]} images, but the set names its image {number}.")
    return file.read(np.array([number - 1]))[0]


def read_images(locations: Sequence[Location | None]) -> Array:
    """An image that has no location is blank."""
    first = next(filter(None, locations))
    images = np.zeros((len(locations), *read_image(first).shape), np.float32)
    for row, location in enumerate(locations):
        if location:
            if (image := read_image(location)).shape != images.shape[1:]:
                raise InputError(f"{location[1]} has another box than {first[1]}: one set must have one box.")
            images[row] = image
    return images


def read_volume(location: Location) -> Array:
    """Indexed `[z, y, x]`."""
    number, data = location[0], MrcFile.open(Path(location[1])).read_all()
    box = data.shape[-1]
    return data[(number - 1) * box : number * box] if len(data) % box == 0 and data.shape[1] == box else data


def write_volume(path: Path, label: str, location: Location, pixel_size: float) -> None:
    """Scipion keeps the true sampling rate beside the file, whose header may say anything.

    A checkpoint knows its inputs by their bytes, so a file that already holds this volume stays.
    """
    volume, new = read_volume(location), path.with_suffix(".new")
    source = MrcFile.open(Path(location[1]))
    origin = tuple(along * pixel_size / (source.voxel_size[0] or pixel_size) for along in source.origin)
    write_mrc(new, volume, pixel_size, label, origin=origin)
    if path.exists():
        old, now = MrcFile.open(path), MrcFile.open(new)
        placed_alike = old.origin == now.origin or not any(old.origin)  # release 0.1.0 wrote no origin
        if old.voxel_size == now.voxel_size and placed_alike and np.array_equal(old.read_all(), volume):
            new.unlink()
            return
    new.replace(path)
