"""Reading a run folder."""

from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from simplerobust.core.types import Array
from simplerobust.formats.mrc import MrcFile
from simplerobust.formats.search_tables import read_search_table
from simplerobust.summary import read_summary

STANDARD, DOMINANT = "#4d4d4d", "#d55e00"


class Map(NamedTuple):
    name: str  # of its file
    title: str
    colour: str
    figures: dict[str, Any]  # its part of the summary


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary = read_summary(path)
        self.accepted = self.summary.get("status") == "accepted"
        self.basins: list[dict[str, Any]] = self.summary.get("dominant", {}).get("basins", [])

    @property
    def field_angstrom(self) -> float:
        return self.summary["box"] * self.summary["pixel_size_angstrom"]

    @property
    def maps(self) -> list[Map]:
        """The standard map, unless the dominant one took its files; then the dominant one, if it was accepted."""
        found = [Map("map", "Standard", STANDARD, self.summary)] * (self.summary["map_label"] == "all particles")
        return found + ([Map("dominant", "Dominant", DOMINANT, self.summary["dominant"])] if self.accepted else [])

    def volume(self, name: str) -> Array:
        return MrcFile.open(self.path / f"{name}.mrc").read_all()

    @cached_property
    def particles(self) -> pd.DataFrame:
        """The last search's particle table. It exists if `basins` is not empty."""
        return read_search_table(self.path, self.summary)
