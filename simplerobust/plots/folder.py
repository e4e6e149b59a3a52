"""Reading a run folder."""

import json
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from simplerobust.core.types import Array
from simplerobust.formats.mrc import MrcFile


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.summary: dict[str, Any] = json.loads((path / "summary.json").read_text(encoding="utf-8"))
        self.accepted = self.summary.get("status") == "accepted"
        self.basins: list[dict[str, Any]] = self.summary.get("dominant", {}).get("basins", [])

    def volume(self, name: str) -> Array:
        return MrcFile.open(self.path / f"{name}.mrc").read_all()

    @cached_property
    def particles(self) -> pd.DataFrame:
        """The last search's particle table. It exists if `basins` is not empty."""
        return pd.read_csv(
            self.path / f"flex_dominant_iter{self.summary['dominant']['iteration']:03d}_particles.txt", sep="\t"
        )
