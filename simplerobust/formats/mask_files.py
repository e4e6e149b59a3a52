"""A user's mask, placed where its header says."""

from pathlib import Path

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import MrcFile, read_map

_INSIDE = 0.9  # the share of a mask that must lie in the box


def is_placed(path: Path) -> bool:
    """Whether the header says more than that the file's middle is the molecule's."""
    file = MrcFile.open(path)
    return any(file.origin) or len(set(file.shape)) > 1


def placed_mask(path: Path, box: int, pixel_size: float, reference: Path | None) -> Array:
    """The mask on the particles' grid.

    It was drawn on some map, whose middle the header does not give. That is sought in turn in the reference, in a map
    centred on zero if the mask is, in a map of ours, which starts at zero, and in any map centred on zero.
    """
    file, (mask, voxel) = MrcFile.open(path), read_map(path, cubic=False)
    origin, sizes = np.array(file.origin), np.array(mask.shape[::-1])
    middles = [np.full(3, box // 2 * pixel_size), np.zeros(3)]
    if np.abs(origin + sizes // 2 * voxel).max() <= 1.01 * voxel:
        middles.insert(0, origin + sizes // 2 * voxel)
    if reference and any((drawn_on := MrcFile.open(reference)).origin):
        middles.insert(0, drawn_on.origin + drawn_on.shape[0] // 2 * np.array(drawn_on.voxel_size))
    for middle in middles if voxel else []:
        positions = ((middle - origin)[::-1, None] + (np.arange(box) - box // 2) * pixel_size) / voxel
        placed = masks.sampled(mask, positions, pixel_size / voxel)
        if placed.sum() * pixel_size**3 >= _INSIDE * min(mask.sum() * voxel**3, 0.5 * (box * pixel_size) ** 3):
            return placed
    raise InputError(
        f"{path} lies outside the particles' box by its header's origin and pixel size: "
        "resample it on the map's grid, as ChimeraX's `volume resample` does."
    )
