"""What a user says about classes: a table of their values, and lists of their numbers."""

import csv
import re
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.text import Table, finite_or_blank, manual_state, number, read_lines, whole

_COLUMNS = {"pop": whole, "res": number, "corr": finite_or_blank, "manual_state": manual_state}
_ALIASES = {"class_number": "class", "population": "pop", "resolution": "res", "resolution_a": "res"}
_OWN = ("format_version", "state", "score", "cluster", "hard_reject", "reason")


def read_metadata(path: Path, numbers: Array, notes: list[str]) -> dict[str, Array]:
    """The columns that the table has, in the order of `numbers`. A blank is NaN."""
    table = Table.find(path, read_lines(path), "class", _ALIASES)
    if table is None or not set(table.names) & set(_COLUMNS):
        raise InputError(f"{path} needs a header with the column class and one or more of {', '.join(_COLUMNS)}.")
    listed = table.class_numbers()
    for extra in np.setdiff1d(listed, numbers)[:1]:
        raise InputError(f"{path} lists class {extra}, which is not among the {len(numbers)} classes.")
    for missing in np.setdiff1d(numbers, listed)[:1]:
        raise InputError(f"{path} has no row for class {missing}: it must list all {len(numbers)} classes.")
    if unused := [name for name in table.names if name and name not in ("class", *_COLUMNS, *_OWN)]:
        notes.append(f"Columns of {path.name} that are not used: {', '.join(unused)[:200]}.")
    order = np.argsort(listed)[np.argsort(np.argsort(numbers))]
    columns = {name: table.column(name, read)[order] for name, read in _COLUMNS.items() if name in table.names}
    return {name: values for name, values in columns.items() if not np.isnan(values).all()}


def write_metadata(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, [*rows[0], "format_version"], restval=1, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


def listed_classes(text: str | None, numbers: Array, option: str) -> Array:
    """Which of `numbers` a list such as ``3,7,10-12`` names."""
    chosen = np.zeros(len(numbers), bool)
    for word in re.findall(r"[^\s,;]+", re.sub(r" ?[-\u2013] ?", "-", " ".join((text or "").split()))):
        if not (match := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word)):
            raise InputError(f"{option} has {word[:40]!r}, but takes class numbers and ranges such as 3,7,10-12.")
        first, last = int(match[1]), int(match[2] or match[1])
        if first > last:
            raise InputError(f"{option} has the range {word}, which runs backwards.")
        for absent in {first, last}.difference(numbers.tolist()):
            raise InputError(
                f"{option} names class {absent}, which is not in this set ({numbers.min()} to {numbers.max()})."
            )
        chosen |= (numbers >= first) & (numbers <= last)
    return chosen
