"""Class averages as RELION and cryoSPARC jobs list them."""

import os
import re
from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.classes import ClassSet, check_size
from simplerobust.formats.cavg.text import MOST_CLASSES
from simplerobust.formats.cryosparc import load_cs
from simplerobust.formats.stacks import Stacks, search_folders
from simplerobust.formats.star import read_tables

_NOMINAL_PARTICLES = 1e6  # where a file gives only shares
_Tables = dict[str, pd.DataFrame]


def _existing(*paths: Path) -> Path | None:
    return next(filter(os.path.isfile, paths), None)


def _read_images(path: Path, names: pd.Series, data_folder: Path | None) -> tuple[ClassSet, Array]:
    """The set with its images alone, and their absolute names."""
    if not 0 < len(names) <= MOST_CLASSES:
        raise InputError(f"{path} lists {len(names):,} classes, but a set has 1 to {MOST_CLASSES:,}.")
    # A job's folder is often copied out of its project, so the stack beside the file comes first.
    stems = {str(name).partition("@")[2] for name in names}
    if len(stems) == 1:
        stack = Path((stem := stems.pop()).removesuffix(":mrcs"))
        named = (data_folder or stack.anchor) and _existing((data_folder or Path()) / stack)
        if not named and (beside := _existing(path.absolute().parent / stack.name)):
            names = names.str.replace(f"@{stem}", f"@{beside}{':mrcs' * stem.endswith(':mrcs')}", regex=False)
    try:
        stacks = Stacks(names, path, data_folder)
    except InputError as error:
        raise InputError(str(error).replace(f"{path}, particle ", f"{path}, row ").replace("\n", " ")) from None
    first = stacks.files[0]
    check_size(first.path, len(names), *first.shape[1:])
    images = np.empty((len(names), *first.shape[1:]), np.float32)
    for index, file in enumerate(stacks.files):
        if file.shape[1:] != first.shape[1:]:
            raise InputError(f"{path} mixes boxes: {first.path.name} and {file.path.name} differ.")
        images[stacks.file_index == index] = file.read(stacks.numbers[stacks.file_index == index] - 1)
    numbers = stacks.numbers if len(stacks.files) == 1 else np.arange(1, len(names) + 1)
    files = [path, *(file.path for file in stacks.files)]
    found = ClassSet(images, numbers, files, first.voxel_size[0] or None, subset=len(names) < first.shape[0])
    return found, np.asarray(stacks.absolute_names(np.arange(len(names))))


def _holding(tables: _Tables, column: str) -> pd.DataFrame | None:
    return next((table for table in tables.values() if column in table), None)


def _numbers(path: Path, table: pd.DataFrame, column: str) -> Array:
    """RELION writes ``inf`` and ``-nan`` for empty classes."""
    try:
        return table[column].to_numpy(object).astype(float)
    except ValueError, TypeError:
        raise InputError(f"{path}: the column {column} has a value that is not a number.") from None


def _positive(path: Path, tables: _Tables, column: str) -> float | None:
    table = _holding(tables, column)
    values = np.empty(0) if table is None else _numbers(path, table, column)
    return float(values[0]) if len(values) and 0 < values[0] < 1e6 else None


def class_column(path: Path, table: pd.DataFrame, lowest: int) -> Array:
    if "rlnClassNumber" not in table:
        raise InputError(f"{path} does not say which class each row is in (rlnClassNumber, or alignments2D/class).")
    values = _numbers(path, table, "rlnClassNumber")
    for row in np.flatnonzero(~((values >= lowest) & (values < 1e9) & (values == np.floor(values))))[:1]:
        raise InputError(f"{path}, row {row + 1}: rlnClassNumber is {values[row]:g}, which is no class number.")
    return values.astype(np.int64)


def _refuse_repeats(path: Path, numbers: Array) -> None:
    for number in numbers[pd.Series(numbers).duplicated()][:1]:
        raise InputError(f"{path} lists class {number} more than once.")


def _relion_sibling(path: Path, kind: str) -> Path | None:
    """Another file of the same iteration."""
    name, count = re.subn(r"_(model|data|optimiser)\.star$", f"_{kind}.star", path.name)
    return _existing(path.with_name(name)) if count else None


def _named_file(path: Path, tables: _Tables, column: str, data_folder: Path | None) -> Path | None:
    table = _holding(tables, column)
    if table is None or table.empty:
        return None
    name = Path(str(table[column].iloc[0]))
    roots = [data_folder] if data_folder else search_folders(path)
    return _existing(path.parent / name.name, *(root / name for root in roots))


def _read_model(path: Path, tables: _Tables, data_folder: Path | None) -> ClassSet:
    table = _holding(tables, "rlnReferenceImage")
    if table is None:
        raise InputError(
            f"{path} lists no class averages (rlnReferenceImage): "
            "give the model, data or optimiser STAR file of a 2D classification."
        )
    names = table["rlnReferenceImage"].astype(str)
    maps = _positive(path, tables, "rlnReferenceDimensionality") == 3
    if maps or names.str.fullmatch(r"[^@]*class\d+\.mrc").any():
        raise InputError(f"{path} comes from a 3D job: its classes are maps, not 2D class averages.")
    found, absolute = _read_images(path, names, data_folder)
    if "rlnClassNumber" in table:
        found.numbers, found.subset = class_column(path, table, 1), True
    _refuse_repeats(path, found.numbers)
    found.star_rows = table.assign(rlnReferenceImage=absolute, rlnClassNumber=found.numbers)
    stated = _positive(path, tables, "rlnPixelSize") or _positive(path, tables, "rlnImagePixelSize")
    found.pixel_size = stated or found.pixel_size
    for name, column in ("res", "rlnEstimatedResolution"), ("corr", "rlnClassScore"):
        if column in table:
            values = _numbers(path, table, column)
            found.values[name] = values if name == "res" else np.where(np.abs(values) < 1e12, values, np.nan)
    if "rlnClassDistribution" in table:
        shares = _numbers(path, table, "rlnClassDistribution")
        if ((shares < 0) | (shares > 1.001)).any():
            raise InputError(f"{path}: rlnClassDistribution must lie between 0 and 1.")
        found.values["pop"], found.counted = np.round(shares * _NOMINAL_PARTICLES), False
    return found


def read_relion_classes(path: Path, data_folder: Path | None) -> ClassSet:
    """From a 2D job's model, data or optimiser file, or from a selection of classes."""
    model, data, optimiser = (_relion_sibling(path, kind) for kind in ("model", "data", "optimiser"))
    tables = {} if path == data and model else read_tables(path)  # a data file is large, and is read later
    if _holding(tables, "rlnModelStarFile") is not None:
        model = _named_file(path, tables, "rlnModelStarFile", data_folder) or model
        data, optimiser = _named_file(path, tables, "rlnExperimentalDataStarFile", data_folder) or data, path
        if model is None:
            raise InputError(f"{path} names a model file that was not found: keep it beside this one.")
    elif _holding(tables, "rlnReferenceImage") is None and _holding(tables, "rlnImageName") is not None:
        raise InputError(
            f"{path} lists particles, and has no 2D job's _model.star beside it: "
            "give the class averages, and this file as --particles."
        )
    elif tables or not model:
        model = path
    found = _read_model(model, tables if model == path else read_tables(model), data_folder)
    if optimiser:
        found.mask_diameter = _positive(optimiser, read_tables(optimiser), "rlnParticleDiameter")
    selected = path.name == "class_averages.star"
    found.particles = data or (_existing(path.with_name("particles.star")) if selected else None)
    return found


def cryosparc_class_names(path: Path) -> tuple[pd.Series, Array]:
    """Each class's ``number@stack``, and the file's rows."""
    rows = load_cs(path)
    kinds = {name: rows.dtype[name].kind for name in rows.dtype.names or ()}
    if any(name.startswith(("ctf/", "alignments")) for name in kinds):
        raise InputError(f"{path} lists particles: give the job's class_averages.cs, and this file as --particles.")
    if kinds.get("blob/path") != "S" or kinds.get("blob/idx") not in ("i", "u") or len(rows) > MOST_CLASSES:
        raise InputError(f"{path} is not a list of up to {MOST_CLASSES:,} class averages with blob/path and blob/idx.")
    names = [f"{int(row['blob/idx']) + 1}@{row['blob/path'].decode(errors='replace').lstrip('>')}" for row in rows]
    return pd.Series(names, dtype=str), rows


def read_cryosparc_classes(path: Path, data_folder: Path | None) -> ClassSet:
    names, rows = cryosparc_class_names(path)
    found, _ = _read_images(path, names, data_folder)
    _refuse_repeats(path, found.numbers)
    reals = {name: rows[name].tolist() for name in rows.dtype.names or () if rows.dtype[name].kind == "f"}
    if 0 < (pixel_size := reals.get("blob/psize_A", [0])[0]) < 1e6:
        found.pixel_size = round(pixel_size, 6)
    if "blob/res_A" in reals:
        found.values["res"] = np.array(reals["blob/res_A"])
    name, count = re.subn("class_averages|templates", "particles", path.name)
    found.particles = _existing(path.with_name(name)) if count else None
    return found
