"""The table of particles that a search for states leaves in a run folder."""

from pathlib import Path
from typing import Any

import pandas as pd


def read_search_table(folder: Path, summary: dict[str, Any]) -> pd.DataFrame:
    """That of the last search."""
    return pd.read_csv(folder / f"flex_dominant_iter{summary['dominant']['iteration']:03d}_particles.txt", sep="\t")
