"""STAR files as tables."""

import linecache
from pathlib import Path

import pandas as pd
import starfile

from simplerobust.errors import InputError

_NAMES = ["rlnImageName", "rlnMicrographName", "rlnOpticsGroupName", "rlnGroupName"]


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Each block as a table; a block of keys and values has one row."""
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    linecache.checkcache(str(path))  # starfile reads through this cache
    try:
        blocks = starfile.read(path, always_dict=True, parse_as_string=_NAMES)
    except (ValueError, TypeError, KeyError) as error:
        cause = " ".join(str(error).split())
        raise InputError(f"{path} is not a STAR file, or its rows do not match its columns ({cause}).") from error
    return {name: pd.DataFrame([block]) if isinstance(block, dict) else block for name, block in blocks.items()}


def write_tables(path: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Write RELION 3.1 blocks. starfile's own writer drops the version line and fails on names with spaces."""
    with path.open("w", encoding="utf-8", newline="") as file:
        for name, table in tables.items():
            file.write(f"\n# version 30001\n\ndata_{name}\n\nloop_\n")
            file.writelines(f"_{column} #{number}\n" for number, column in enumerate(table.columns, 1))
            table.replace("", "None").to_csv(
                file, sep=" ", header=False, index=False, na_rep="nan", lineterminator="\n"
            )
