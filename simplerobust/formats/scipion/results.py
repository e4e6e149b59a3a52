"""What a 3D job found for each particle, as arrays from which the plugin fills its sets."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simplerobust.formats.particles import ANGLES, SHIFTS
from simplerobust.formats.scipion.geometry import from_relion
from simplerobust.formats.search_tables import read_search_table
from simplerobust.formats.star import read_tables
from simplerobust.summary import read_summary


def _flex_columns(folder: Path, summary: dict[str, Any]) -> pd.DataFrame:
    if "dominant" not in summary:
        return pd.DataFrame()
    table = read_search_table(folder, summary)
    columns = table.filter(regex=r"^(z\d+|basin|view_weight|regression_weight|responsibility)$")
    columns = columns.astype({name: float for name in columns if name != "basin"})
    columns["dominant"] = table["selected"] if summary["status"] == "accepted" else 1
    if states := summary.get("states"):
        numbers = {key: number for number, state in enumerate(states, 1) for key in enumerate(state["basins"], 1)}
        columns["state"] = [numbers.get(key, 0) for key in zip(table["half"], table["basin"], strict=True)]
    return columns


def write_results(path: Path, folder: Path, pixel_size: float) -> None:
    """`ids` are the input's, and `matrices` the poses. Every other array is named as the attribute that it becomes."""
    table = read_tables(folder / "particles.star")["particles"]
    columns = dict(_flex_columns(folder, read_summary(folder)).add_prefix("_flex_").items())
    matrices = from_relion(table[ANGLES + SHIFTS].to_numpy(float), pixel_size)
    np.savez(path, ids=table["rlnImageId"], matrices=matrices, **columns, _rlnRandomSubset=table["rlnRandomSubset"])
