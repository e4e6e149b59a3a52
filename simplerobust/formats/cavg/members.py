"""Which particles are in which class, and files that hold a manual selection."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.classes import ClassSet
from simplerobust.formats.cavg.job_files import class_column, cryosparc_class_names
from simplerobust.formats.cryosparc import is_cs, load_cs, read_cs_tables
from simplerobust.formats.particle_tables import read_particle_tables
from simplerobust.formats.stacks import Stacks
from simplerobust.formats.star import read_tables, write_tables


def _particle_classes(path: Path, table: pd.DataFrame, numbers: Array) -> Array:
    """0 is a particle that RELION has not yet assigned. A 3D job overwrites the column with its own few classes."""
    found = class_column(path, table, 0)
    if "rlnAngleTilt" in table and table["rlnAngleTilt"].nunique() > 2 and 2 * found.max() <= numbers.max():
        raise InputError(f"{path} has 3D poses and only classes up to {found.max()}: give the 2D job's particles.")
    return found


@dataclass(frozen=True)
class Members:
    path: Path
    tables: dict[str, pd.DataFrame]
    rows: Array  # each particle's class as its place in the set, or -1

    @staticmethod
    def read(path: Path, classes: ClassSet, notes: list[str]) -> Members:
        tables = read_particle_tables(path)
        numbers = _particle_classes(path, tables["particles"], classes.numbers)
        rows = pd.Index(classes.numbers).get_indexer(numbers)
        if not classes.subset and (numbers > len(classes.numbers)).any():
            raise InputError(
                f"{path} has particles of class {numbers.max()}, but there are {len(classes.numbers)} classes: "
                "they come from different jobs."
            )
        if (rows < 0).all():
            raise InputError(f"{path} has no particle in any of these classes.")
        if strays := (rows < 0).sum():
            notes.append(f"{strays:,} particles of {path.name} are in none of these classes, and are left out.")
        return Members(path, tables, rows)

    def populations(self, count: int) -> Array:
        return np.bincount(self.rows[self.rows >= 0], minlength=count).astype(float)

    def write(self, folder: Path, keep: Array, data_folder: Path | None, notes: list[str]) -> None:
        """The rows of the kept classes' particles, pointing at the original stacks."""
        chosen = np.append(keep, False)[self.rows]
        if is_cs(self.path) and not _write_cs(self.path, folder, chosen, notes):
            return
        path, table = folder / "selected_particles.star", self.tables["particles"][chosen].reset_index(drop=True)
        try:
            stacks = Stacks(table["rlnImageName"], self.path, data_folder) if len(table) else None
        except InputError as error:
            stacks = None
            notes.append(f"{path.name} names the stacks as its input does, unchecked. {error}")
        # Inside a project that is run from its root, names stay as the project's other files have them.
        if stacks and not (stacks.root == Path.cwd() and path.resolve().is_relative_to(Path.cwd())):
            table["rlnImageName"] = stacks.absolute_names(np.arange(len(table))).array
        write_tables(path, self.tables | {"particles": table})


def _write_cs(source: Path, folder: Path, chosen: Array, notes: list[str]) -> bool:
    """The chosen rows in cryoSPARC's own form. Returns whether a STAR file can describe their images too."""
    rows = load_cs(source)[chosen]
    files = {"selected_particles.cs": rows}
    for number, other in enumerate(map(load_cs, read_cs_tables(source)[1]), 1):
        files[f"selected_particles_passthrough_{number}.cs"] = other[np.isin(other["uid"], rows["uid"])]
    for name, kept in files.items():
        with (folder / name).open("wb") as file:
            np.save(file, kept)
    try:
        read_cs_tables(source, for_imaging=True)
    except InputError as error:
        notes.append(f"The kept particles are in selected_particles.cs alone, without a STAR file. {error}")
        return False
    return True


def write_class_star(path: Path, classes: ClassSet, keep: Array) -> None:
    write_tables(path, {"": classes.star_rows[keep]})


def read_selection(path: Path, numbers: Array) -> Array:
    """Which of `numbers` a RELION or cryoSPARC selection holds, as classes or as their particles."""
    if not is_cs(path):
        tables = [table for table in read_tables(path).values() if {"rlnClassNumber", "rlnReferenceImage"} & {*table}]
        table = tables[0] if tables else pd.DataFrame()
    elif "alignments2D/class" in (load_cs(path).dtype.names or ()):
        table = read_particle_tables(path)["particles"]
    else:
        table = pd.DataFrame({"rlnReferenceImage": cryosparc_class_names(path)[0]})
    if "rlnClassNumber" not in table and "rlnReferenceImage" in table:
        table = table.assign(rlnClassNumber=[str(name).partition("@")[0] for name in table["rlnReferenceImage"]])
    chosen = _particle_classes(path, table, numbers)
    for absent in np.setdiff1d(chosen, [0, *numbers])[:1]:
        raise InputError(f"{path} selects class {absent}, which is not in this set: it comes from another job.")
    return np.isin(numbers, chosen)
