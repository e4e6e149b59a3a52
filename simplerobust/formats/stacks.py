"""Finding and reading the images that a particle table names."""

import os
from itertools import takewhile
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import MrcFile
lazy from simplerobust.formats.scattered import read_images

_BATCH = 2**15


def search_folders(source: Path) -> list[Path]:
    """Where the relative paths in `source` may start. The working folder comes last if it may be another project."""
    above = [*Path(os.path.abspath(source)).parents, *source.resolve().parents]  # noqa: PTH100
    return list(dict.fromkeys([*above, Path.cwd()]))


def _refuse_namesake(name: str, found: Path, source: Path) -> None:
    """A file below the working folder may mean a stack there, as in RELION, as well as a nearer one."""
    other = Path.cwd() / name
    if source.resolve().is_relative_to(Path.cwd()) and os.path.isfile(other) and not other.samefile(found):  # noqa: PTH113
        raise InputError(f"{source} names the stack {name}, which may be {found} or {other}: choose by --data-folder.")


def _locate(names: list[str], source: Path, data_folder: Path | None) -> tuple[Path | None, list[Path]]:
    """The folder where the names start, or None if they had to be changed, and the absolute path of each."""
    # One rule serves every file: stacks of one name in two projects must not be mixed.
    roots = [data_folder.absolute()] if data_folder else search_folders(source)
    rules = [(root, 0) for root in roots]
    if data_folder:  # it may also stand for any folder that all the names begin with, as after a project was moved
        levels = zip(*(Path(name).parent.parts for name in names), strict=False)
        common = list(takewhile(lambda level: len(set(level)) == 1, levels))
        moved = [(roots[0], depth) for depth in range(1, len(common) + 1)]
        rules = moved + rules if Path(names[0]).is_absolute() else rules + moved
    most = 0
    for root, depth in rules:
        paths = []
        for name in names:
            path = root.joinpath(*Path(name).parts[depth:]) if depth else root / name
            if not os.path.isfile(path):  # noqa: PTH113  # unlike Path's, it never raises
                break
            paths.append(path)
        else:
            if not data_folder:
                _refuse_namesake(names[0], paths[0], source)
            return None if depth else root, paths
        most = max(most, len(paths))
    tried = f" in {', '.join(map(str, roots))}" if data_folder or not Path(names[most]).is_absolute() else ""
    raise InputError(
        f"{source} names the stack {names[most]}, which was not found{tried}: "
        "give the folder where the stacks' paths start as --data-folder."
    )


def _split(names: pd.Series) -> tuple[Array, pd.Categorical]:
    """The number in each name, or -1 if it has none, and its file."""
    parts = pc.extract_regex(pa.array(names.astype(str)), r"(?s)^(?:(?P<number>[0-9]{1,15})@)?(?P<file>.*)$")
    numbers, files = pc.struct_field(parts, "number"), pc.struct_field(parts, "file")
    numbers = pc.if_else(pc.equal(numbers, ""), "-1", numbers).cast(pa.int64())
    return numbers.to_numpy(), files.dictionary_encode().to_pandas().array


class Stacks:
    """The images of `names`, each ``number@file``. Holds no open file, so threads and processes may share it."""

    def __init__(self, names: pd.Series, source: Path, data_folder: Path | None = None) -> None:
        batches = [_split(names.iloc[start : start + _BATCH]) for start in range(0, len(names), _BATCH)]
        written = np.concatenate([numbers for numbers, _ in batches])
        files = pd.api.types.union_categoricals([files for _, files in batches], sort_categories=True)
        self.numbers: Array = np.abs(written)
        self.file_index: Array = files.codes.astype(np.int32)
        # Scipion and RELION mark a file's kind after a colon.
        spellings = files.categories.tolist()
        plain = [name.removesuffix(":mrcs").removesuffix(":mrc") for name in spellings]
        self._marks = [name[len(start) :] for name, start in zip(spellings, plain, strict=True)]
        self.root, paths = _locate(plain, source, data_folder)
        self.files = [MrcFile.open(path) for path in paths]
        for file in self.files:
            if file.shape[1] != file.shape[2]:
                raise InputError(
                    f"{file.path} has images of {file.shape[2]} x {file.shape[1]} pixels; particles must be square."
                )
        counts = np.array([file.shape[0] for file in self.files])[self.file_index]
        for row in np.flatnonzero((self.numbers < 1) | (self.numbers > counts))[:1]:
            raise InputError(
                f"{source}, particle {row + 1}: {names.iloc[row]} is not in its stack of {counts[row]} images, "
                "which count from 1. Check that the stack is the one that this file was made for."
            )
        for row in np.flatnonzero((written < 0) & (counts > 1))[:1]:
            raise InputError(f"{source}, particle {row + 1}: {names.iloc[row]} lacks its number in the stack (1@...).")

    def boxes(self) -> Array:
        """The box of each image."""
        return np.array([file.shape[1] for file in self.files])[self.file_index]

    def identities(self) -> Array:
        """One number for each distinct image, counted from zero whatever the rows' order or the paths' spelling."""
        first: dict[tuple[int, ...], int] = {}
        stats = (file.path.stat() for file in self.files)
        keys = ((stat.st_dev, stat.st_ino, stat.st_mtime_ns) for stat in stats)  # some mounts number no inodes
        rank = np.array([first.setdefault(key, index) for index, key in enumerate(keys)])
        return np.unique(rank[self.file_index] * (self.numbers.max() + 1) + self.numbers, return_inverse=True)[1]

    def absolute_names(self, rows: Array) -> pd.Series:
        paths = [f"@{file.path}{mark}" for file, mark in zip(self.files, self._marks, strict=True)]
        text = pa.large_string()
        numbers = pc.ascii_lpad(pa.array(self.numbers[rows]).cast(text), 6, "0")
        files = pa.array(paths, text).take(self.file_index[rows])
        return pc.binary_join_element_wise(numbers, files, pa.scalar("", text)).to_pandas()

    def read(self, rows: Array) -> Array:
        """Float32 images `(n, box, box)`, which must have one box. Each file is opened once and read forwards."""
        order = np.lexsort((self.numbers[rows], self.file_index[rows]))
        indices, numbers = self.file_index[rows[order]], self.numbers[rows[order]]
        images = np.empty((len(rows), *self.files[indices[0]].shape[1:]), np.float32)
        starts = np.flatnonzero(np.diff(indices, prepend=-1)).tolist()
        for start, stop in zip(starts, [*starts[1:], len(rows)], strict=True):
            read_images(self.files[indices[start]], numbers[start:stop] - 1, images[start:stop])
        flat = images.reshape(len(rows), -1)
        with np.errstate(all="ignore"):
            sums = flat @ np.ones(flat.shape[1], np.float32)
        for row in np.flatnonzero(~np.isfinite(sums))[:1]:
            raise InputError(
                f"{self.files[indices[row]].path}, image {numbers[row]} has pixels that are not numbers: "
                "remove this particle."
            )
        return images if (np.diff(order) > 0).all() else images[np.argsort(order)]
