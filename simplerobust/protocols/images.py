"""Where the engine finds the pixels of Scipion's images. It reads MRC files, so other formats are copied to one."""

from __future__ import annotations

import filecmp
import re
from functools import lru_cache
from pathlib import Path
from typing import Any, Iterable, Optional, Tuple

import mrcfile
import numpy as np
from pwem.emlib.image.image_readers import ImageReadersRegistry, MRCImageReader
from pwem.objects import Volume

from simplerobust.errors import InputError

Location = Tuple[int, str]  # the number in the stack, from 1, or 0 for a file of one image; and the file
MaybeLocation = Optional[Location]


@lru_cache(maxsize=None)
def _mrc_path(name: str) -> str | None:
    plain = re.sub(r":mrcs?$", "", name)
    return str(Path(plain)) if plain != name or ImageReadersRegistry.getReader(name) is MRCImageReader else None


def _foreign(name: str, number: int | None = None) -> np.ndarray:
    """A whole file, or one image of it, through Scipion's own readers."""
    reader = ImageReadersRegistry.getReader(name)
    try:
        if number is not None and reader.canOpenSlices():
            return np.asarray(reader.openSlice(name, number), np.float32)
        data = np.asarray(reader.open(name), np.float32)
        return data if number is None else data.reshape(-1, *data.shape[-2:])[number - 1]
    except Exception as error:  # each format's reader fails in a way of its own
        raise InputError(f"Scipion cannot read {name} ({error}): convert it to MRC.") from error


def _copy(locations: list[Location], stack: Path, pixel_size: float) -> None:
    first, new = locations[0], stack.with_suffix(".new")
    shape = _foreign(first[1], first[0]).shape
    with mrcfile.new_mmap(new, (len(locations), *shape), mrc_mode=2, overwrite=True) as file:
        file.set_image_stack()
        file.voxel_size = pixel_size
        file.header.label[0] = "simplerobust: copied from a Scipion set"  # in place of the time of writing
        for row, (number, name) in enumerate(locations):
            if (image := _foreign(name, number)).shape != shape:
                raise InputError(f"{name} differs in its box from {first[1]}, which is in the same set.")
            file.data[row] = image
    # A job that resumes would take a large stack's new date for a change.
    new.unlink() if stack.exists() and filecmp.cmp(new, stack, shallow=False) else new.replace(stack)


def in_mrc_files(locations: Iterable[MaybeLocation], stack: Path, pixel_size: float) -> list[Any]:
    """Each image's place in an MRC file, which is `stack` for those that are in none."""
    # Copies of one image must stay recognisable, to stay in one half set.
    copied: dict[Location, int] = {}

    def place(number: int, name: str) -> Location:
        if path := _mrc_path(name):
            return number or 1, path
        return copied.setdefault((number or 1, name), len(copied) + 1), str(stack)

    places = [location and place(*location) for location in locations]
    if copied:
        _copy(list(copied), stack, pixel_size)
    return places


def listed_volume(volume: Volume, copy: Path) -> dict[str, Any]:
    """As `simplerobust.formats.scipion.images` takes it. `copy` is written if the volume is in no MRC file."""
    if (path := _mrc_path(volume.getFileName())) is None:
        mrcfile.write(path := str(copy), _foreign(volume.getFileName()), overwrite=True)
    return {"location": (volume.getIndex() or 1, path), "pixel_size": volume.getSamplingRate()}
