"""A set of particles as a RELION file.

The plugin's `table` is an ``.npz`` file of columns: `number` and `stack`, an index into `files`, locate each image;
`matrices` or `matrices_2d` are there if it is aligned; the others have RELION's names, and NaN for no value.
Each of `optics` is a group's RELION table as text, its number in that table, and its microscope's three values.
`own_optics` are the set's table and microscope.
"""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from simplerobust.errors import InputError
from simplerobust.formats.half_sets import PICK
from simplerobust.formats.particles import ANGLES, MICROSCOPE_COLUMNS, SHIFTS
from simplerobust.formats.scipion.geometry import to_relion
from simplerobust.formats.star import read_tables, write_tables

# Columns of an optics table that do not bear on a map, or that the set itself states.
_INERT = [
    "rlnOpticsGroup", "rlnOpticsGroupName", "rlnMtfFileName", "rlnImagePixelSize", "rlnImageSize",
    "rlnMicrographPixelSize", "rlnMicrographOriginalPixelSize", "rlnMicrographGainName", "rlnMicrographDefectFile",
]  # fmt: skip
# The values that stand for none, where those are not zero.
_NEUTRAL = {"rlnMagMat00": 1, "rlnMagMat11": 1, "rlnOddZernike": "[0]", "rlnEvenZernike": "[0]"}
_NEUTRAL |= {"rlnImageDimensionality": 2, "rlnCtfScalefactor": 1}


def _optics_row(text: str | None, group: int | None, microscope: list[float], scratch: Path) -> dict[str, Any]:
    own = dict(zip(MICROSCOPE_COLUMNS, microscope, strict=True))
    if not text:
        return own
    scratch.write_text(text, encoding="utf-8")
    table = read_tables(scratch)["optics"]
    scratch.unlink()
    rows = table.drop(columns=_INERT, errors="ignore")
    if len(rows.drop_duplicates()) == 1:
        return rows.to_dict("records")[0] | own
    rows = rows[table["rlnOpticsGroup"] == group]
    if rows.empty:
        raise InputError(
            f"The particles have {len(table)} optics groups that differ, but do not say which is their own: Scipion's "
            "import drops that column. Import each group by itself and join the sets, or assign optics groups."
        )
    return own | rows.to_dict("records")[0]


def _optics_table(particles: dict[str, Any], folder: Path) -> pd.DataFrame:
    (current, *defaults), rows = particles["own_optics"], []
    # RELION's protocols update only the set's table, and a join keeps only the particles' own tables.
    updated = current and current not in [text for text, *_ in particles["optics"]]
    for number, (text, group, *microscope) in enumerate(particles["optics"]):
        microscope = [default if value is None else value for value, default in zip(microscope, defaults, strict=True)]
        if None in microscope:
            raise InputError("The particles lack their voltage, spherical aberration or amplitude contrast.")
        rows.append(_optics_row(current if updated else text, group, microscope, folder / f"optics{number}.star"))
    table = pd.DataFrame(rows).fillna(_NEUTRAL).fillna(0)
    if particles["phase_flipped"]:
        table["rlnCtfDataArePhaseFlipped"] = 1
    return table.assign(rlnOpticsGroup=table.index + 1, rlnImagePixelSize=particles["pixel_size"])


def _holds(path: Path, tables: dict[str, pd.DataFrame]) -> bool:
    """Whether the file has these values, up to the last digit of a pose."""

    def same(old: pd.Series, new: pd.Series) -> bool:
        numeric = old.dtype.kind in "if" and new.dtype.kind in "if"
        return np.allclose(old, new, rtol=0, atol=2e-6) if numeric else bool((old.astype(str) == new.astype(str)).all())

    stored = read_tables(path)
    # Release 0.1.0 did not write the picks and their 2D shifts, and its runs go on without them.
    later = [
        name for name in (*PICK, *SHIFTS * (ANGLES[0] not in tables["particles"])) if name not in stored["particles"]
    ]
    return all(
        stored[name].shape == table.shape
        and all(column in stored[name] and same(stored[name][column], table[column]) for column in table)
        for name, table in (tables | {"particles": tables["particles"].drop(columns=later, errors="ignore")}).items()
    )


def write_particles(path: Path, particles: dict[str, Any]) -> None:
    """A checkpoint knows its inputs by their bytes, so a file that already holds these particles stays."""
    with np.load(particles["table"]) as file:
        columns = dict(file)
    numbers, files = pd.Series(columns.pop("number")), pd.Series(particles["files"]).array[columns.pop("stack")]
    matrices = columns.pop("matrices", None)
    if (planar := columns.pop("matrices_2d", None)) is not None:
        columns |= dict(zip(SHIFTS, (planar[:, :2, 3] * particles["pixel_size"]).T.round(6), strict=True))
    table = pd.DataFrame({"rlnImageName": numbers.astype(str) + "@" + files} | columns)
    table = table.fillna({name: _NEUTRAL.get(name, 0) for name in columns if not name.startswith("rlnDefocus")})
    if matrices is not None:
        table[ANGLES + SHIFTS] = to_relion(matrices, particles["pixel_size"]).round(6)
    tables = {"optics": _optics_table(particles, path.parent), "particles": table}
    if not (path.exists() and _holds(path, tables)):
        write_tables(path, tables)
