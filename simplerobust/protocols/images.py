"""The pixels behind Scipion's images, in whatever format they are kept."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path

import mrcfile
import numpy as np
from pwem.emlib.image.image_readers import ImageReadersRegistry, MRCImageReader
from pwem.objects import Volume

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import MrcFile

Location = tuple[int, str]  # the number in the stack, from 1, or 0 for a file of one image; and the file


def plain_path(name: str) -> Path:
    return Path(name.removesuffix(":mrcs").removesuffix(":mrc"))


def is_mrc(name: str) -> bool:
    return plain_path(name) != Path(name) or ImageReadersRegistry.getReader(name) is MRCImageReader


def _foreign(name: str, number: int | None = None) -> Array:
    """A whole file, or one image of it, through Scipion's own readers."""
    reader = ImageReadersRegistry.getReader(name)
    try:
        if number is not None and reader.canOpenSlices():
            return np.asarray(reader.openSlice(name, number), np.float32)
        data = np.asarray(reader.open(name), np.float32)
        return data if number is None else data.reshape(-1, *data.shape[-2:])[number - 1]
    except Exception as error:  # each format's reader fails in a way of its own
        raise InputError(f"Scipion cannot read {name} ({error}): convert it to MRC.") from error


def read_image(location: Location) -> Array:
    number, name = max(location[0], 1), location[1]
    if not is_mrc(name):
        return _foreign(name, number)
    file = MrcFile.open(plain_path(name))
    if number > file.shape[0]:
        raise InputError(f"{file.path} has {file.shape[0]} images, but the set names its image {number}.")
    return file.read(np.array([number - 1]))[0]


def read_volume(volume: Volume) -> Array:
    """Indexed `[z, y, x]`."""
    name = volume.getFileName()
    data = MrcFile.open(plain_path(name)).read_all() if is_mrc(name) else _foreign(name)
    box, number = data.shape[-1], max(volume.getIndex(), 1)
    return data[(number - 1) * box : number * box] if len(data) % box == 0 else data


def write_stack(path: Path, locations: Sequence[Location | None], pixel_size: float) -> None:
    """An image that has no location is blank."""
    first = next(filter(None, locations))
    shape = read_image(first).shape
    with mrcfile.new_mmap(path, (len(locations), *shape), mrc_mode=2, overwrite=True) as file:
        file.set_image_stack()
        file.voxel_size = pixel_size
        file.header.label[0] = "simplerobust: copied from a Scipion set"  # in place of the time of writing
        for row, location in enumerate(locations):
            image = read_image(location) if location else np.zeros(shape)
            if location and image.shape != shape:
                raise InputError(f"{location[1]} has another box than {first[1]}: one set must have one box.")
            file.data[row] = image
