"""A set of class averages, from a stack or from the files of the job that made it."""

import warnings
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.text import MOST_CLASSES
from simplerobust.formats.files import opened
from simplerobust.formats.mrc import BOX_RANGE, MrcFile, write_mrc
lazy from simplerobust.formats.cavg.job_files import read_cryosparc_classes, read_relion_classes

SELECTED_STACK, REJECTED_STACK = "quality_selected_cavgs.mrc", "quality_rejected_cavgs.mrc"
_MOST_PIXELS = 2**30


@dataclass
class ClassSet:
    images: Array  # float32
    numbers: Array  # by which the user and the particles know each class
    files: list[Path]  # all that was read
    pixel_size: float | None
    mask_diameter: float | None = None
    values: dict[str, Array] = field(default_factory=dict)  # any of pop, res, corr and manual_state; NaN if unknown
    counted: bool = True  # pop counts particles, and is not just in proportion to them
    particles: Path | None = None
    subset: bool = False  # an earlier selection left classes out
    star_rows: Any = None  # a RELION table's rows, which name the images by absolute paths


def check_size(path: Path, count: int, rows: int, columns: int) -> None:
    if not 0 < count <= MOST_CLASSES:
        hint = " Is it a file of particles?" * (count > 0)
        raise InputError(f"{path} has {count:,} images, but a set has 1 to {MOST_CLASSES:,} classes.{hint}")
    if rows != columns or not BOX_RANGE[0] <= rows <= BOX_RANGE[1]:
        raise InputError(
            f"{path} has images of {columns} x {rows} pixels; "
            f"class averages must be square, with a box of {BOX_RANGE[0]} to {BOX_RANGE[1]}."
        )
    if count * rows * columns > _MOST_PIXELS:
        raise InputError(f"{path} has more than {_MOST_PIXELS >> 28} GiB of images: downsample the classes.")


@np.errstate(all="ignore")
def _is_a_map(images: Array) -> bool:
    """Stacks are often flagged as volumes, so the header cannot tell. In a map, neighbouring sections are alike."""
    box = images.shape[-1]
    if len(images) != box:
        return False
    thinned = images[:, :: -(-box // 64), :: -(-box // 64)].astype(float)
    near, far = (np.square(thinned[lag:] - thinned[:-lag]).mean() for lag in (1, box // 4))
    return bool(near < 0.6 * far)


def _read_stack(path: Path, notes: list[str]) -> ClassSet:
    file = MrcFile.open(path)
    check_size(path, *file.shape)
    images = file.read(np.arange(file.shape[0]))
    if path.suffix != ".mrcs" and _is_a_map(images):
        raise InputError(f"{path} looks like a 3D map. If it is a stack of class averages, name it .mrcs.")
    for job in path.with_name(path.name.replace("classes.mrcs", "model.star")), path.with_suffix(".cs"):
        if job != path and job.is_file():
            notes.append(f"Only the images were read. {job.name}, beside them, would add what their job knows.")
    return ClassSet(images, np.arange(1, len(images) + 1), [path], file.voxel_size[0] or None)


def read_classes(path: Path, data_folder: Path | None, notes: list[str]) -> ClassSet:
    with opened(path) as file:
        start = file.read(1024)
    if path.suffix.lower() == ".cs" or start.startswith(b"\x93NUMPY"):
        return read_cryosparc_classes(path, data_folder)
    if path.suffix.lower() == ".star" or (b"data_" in start and b"\0" not in start):
        return read_relion_classes(path, data_folder)
    return _read_stack(path, notes)


def write_stacks(folder: Path, classes: ClassSet, keep: Array) -> None:
    """The images as they came, in their order. A stack may have none."""
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of NaN in the header's statistics
        for name, rows, label in (SELECTED_STACK, keep, "selected"), (REJECTED_STACK, ~keep, "rejected"):
            write_mrc(folder / name, classes.images[rows], classes.pixel_size or 0, f"{label} classes", stack=True)
