"""A particle file's tables, and checked numbers from them."""

from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cryosparc import MOST_PARTICLES, is_cs, read_cs_tables
from simplerobust.formats.star import read_tables

_OTHER_KINDS = {
    "rlnExperimentalDataStarFile": "an optimiser file: give the _data.star file beside it",
    "rlnReferenceImage": "a list of classes: give the _data.star file of that run",
    "rlnFinalResolution": "a post-processing file: give the _data.star file of the refinement",
    "rlnTomoName": "from tomography (rlnTomoName), which is not supported",
    "rlnMicrographName": "a list of micrographs or picks: extract the particles first",
}


def star_particle_tables(path: Path) -> dict[str, pd.DataFrame]:
    tables = read_tables(path)
    if not tables:
        raise InputError(f"{path} is empty.")
    found = [name for name, table in tables.items() if "rlnImageName" in table]
    if not found:
        kinds = [kind for column, kind in _OTHER_KINDS.items() if any(column in table for table in tables.values())]
        hint = f" It is {kinds[0]}." if kinds else ""
        raise InputError(f"{path} is not a STAR file of particles: no table has the column rlnImageName.{hint}")
    if len(found) > 1:
        raise InputError(f"{path} has particles in both data_{found[0]} and data_{found[1]}: join them into one table.")
    table = tables[found[0]]
    if len(table) > MOST_PARTICLES:
        raise InputError(f"{path} has {len(table):,} particles, past the limit of {MOST_PARTICLES:,}: split it.")
    others = {name: other for name, other in tables.items() if name not in (found[0], "particles")}
    optics = [other for name, other in others.items() if name == "optics" or "rlnOpticsGroup" in other]
    return ({"optics": optics[0]} if optics else {}) | {"particles": table}


def read_particle_tables(path: Path) -> dict[str, pd.DataFrame]:
    """The table ``particles`` of a STAR or .cs file, after ``optics`` if there is one. No value or stack is checked."""
    return read_cs_tables(path)[0] if is_cs(path) else star_particle_tables(path)


class Columns:
    """Values per particle, from the particle table or else from each particle's optics group."""

    def __init__(self, path: Path, table: pd.DataFrame, optics: pd.DataFrame | None) -> None:
        self.path, self.table = path, table
        self.optics = pd.DataFrame(index=[0]) if optics is None or optics.empty else optics
        self.optics_row = np.zeros(len(table), int)
        if "rlnOpticsGroup" in self.optics and (len(self.optics) > 1 or "rlnOpticsGroup" in table):
            numbers = pd.Index(pd.to_numeric(self.optics["rlnOpticsGroup"], errors="coerce").astype(float))
            if "rlnOpticsGroup" not in table or not numbers.is_unique:
                raise InputError(f"{path}: the column rlnOpticsGroup must tie each particle to one optics group.")
            self.optics_row = numbers.get_indexer(self.numbers("rlnOpticsGroup"))
            self.require(self.optics_row >= 0, "its rlnOpticsGroup is not in the optics table; add that group")
        elif len(self.optics) != 1:
            raise InputError(f"{path}: the optics table lacks the column rlnOpticsGroup.")

    def __contains__(self, name: str) -> bool:
        return name in self.table or name in self.optics

    def require(self, valid: Array, fault: str) -> None:
        for row in np.flatnonzero(~valid)[:1]:
            raise InputError(f"{self.path}, particle {row + 1}: {fault}.")

    def numbers(self, name: str, default: float | None = None, low: float = -1e9, high: float = 1e9) -> Array:
        if name not in self:
            if default is None:
                raise InputError(f"{self.path} lacks the column {name}: add it, or export the particles again.")
            return np.broadcast_to(float(default), len(self.table))
        own = name in self.table
        column = self.table[name] if own else self.optics[name]
        values = pd.to_numeric(column, errors="coerce").to_numpy(float)[np.s_[:] if own else self.optics_row]
        for row in np.flatnonzero(~((values >= low) & (values <= high)))[:1]:
            place = f"particle {row + 1}" if own else f"row {self.optics_row[row] + 1} of the optics table"
            value = str(column.iloc[row if own else self.optics_row[row]])[:40]
            fault = f"must lie between {low:g} and {high:g}" if np.isfinite(values[row]) else "is not a number"
            raise InputError(f"{self.path}, {place}: {name} {fault}. Correct its value, {value!r}, or remove the row.")
        return values
