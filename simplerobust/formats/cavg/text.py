"""Tables and values as SIMPLE writes them, and as people and spreadsheets save them."""

import csv
import math
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.types import Array
from simplerobust.errors import InputError

MOST_CLASSES = 5000
UNSURE = -1  # a manual state that counts neither way
_MOST_BYTES = 2**24
_SEPARATORS = ",;\t| "
_BLANKS = ("", "na", "n/a", "#n/a", "none", "null", "-")
_FLAGS = dict.fromkeys(("t", "true", ".true.", "yes", "y", "1"), True)
_FLAGS |= dict.fromkeys(("f", "false", ".false.", "no", "n", "0"), False)


def read_lines(path: Path) -> list[str]:
    if not path.is_file():
        raise InputError(f"{path}: no such file.")
    if path.stat().st_size > _MOST_BYTES:
        raise InputError(f"{path} is larger than {_MOST_BYTES >> 20} MB, which no model or table of classes is.")
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    if "\0" in text:
        raise InputError(f"{path} is not UTF-8 text: save it as plain text or as CSV UTF-8.")
    return text.split("\n")


def write_lines(path: Path, lines: Iterable[str]) -> None:
    path.write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")


def key(text: str) -> str:
    """A column's or field's name, whatever its case and spacing."""
    return re.sub(r"[\s-]+", "_", text.strip().strip("#\"'").strip().casefold())


def plain(text: str) -> str:
    """A user's name for something, made safe in an unquoted cell and in a spreadsheet."""
    return re.sub(r"[^\w./+-]", "_", unicodedata.normalize("NFC", text.strip()))[-100:].lstrip("+-") or "classes"


def number(text: str) -> float:
    """NaN for a blank. Like the other cell readers, it raises `ValueError` with what it expected."""
    try:
        return float(text)
    except ValueError:
        text = text.strip().lstrip("'").casefold()
    try:
        return math.nan if text in _BLANKS else float(text.translate(str.maketrans(",d−", ".e-")))
    except ValueError:
        raise ValueError("a number") from None


def finite(text: str) -> float:
    if not abs(value := number(text)) < 1e12:
        raise ValueError("a finite number")
    return value


def finite_or_blank(text: str) -> float:
    return math.nan if math.isnan(number(text)) else finite(text)


def whole(text: str) -> float:
    if re.fullmatch(r"\s*[1-9]\d{0,2}[.,]\d{3}\s*", text):
        raise ValueError("a whole number without separators")
    value = number(text)
    if not math.isnan(value) and not (0 <= value < 1e12 and value.is_integer()):
        raise ValueError("a whole number that is not negative")
    return value


def class_number(text: str) -> int:
    if not (value := whole(text)) >= 1:
        raise ValueError("a class number, counted from 1")
    return int(value)


def flag(text: str) -> bool:
    if (value := _FLAGS.get(text.strip().casefold())) is None:
        raise ValueError("T or F")
    return value


def manual_state(text: str) -> float:
    """1 for good, 0 for bad, `UNSURE`, and NaN for a blank."""
    words = _FLAGS | {"good": 1, "bad": 0, "unsure": UNSURE}
    if (word := text.strip().casefold()) in words:
        return float(words[word])
    try:
        value = number(text)
    except ValueError:
        raise ValueError("1 for good, 0 for bad, or unsure") from None
    return value if math.isnan(value) else float(value > 0)


def cells(line: str, separator: str) -> list[str]:
    line = " ".join(line.split()) if separator == " " else line
    try:
        return next(csv.reader([line], delimiter=separator, skipinitialspace=True)) if line else []
    except csv.Error:
        return [line]


@dataclass(frozen=True)
class Table:
    path: Path
    names: list[str]
    separator: str
    rows: dict[int, list[str]]  # by line number

    @staticmethod
    def find(path: Path, lines: Sequence[str], wanted: str, aliases: Mapping[str, str] | None = None) -> Table | None:
        """The table below the first line that names the column `wanted`. Titles, comments and blanks are skipped."""
        headers = []
        for at, line in enumerate(lines):
            if wanted[:4] not in line.casefold():
                continue
            for separator in _SEPARATORS:
                names = [(aliases or {}).get(name, name) for name in map(key, cells(line, separator))]
                if wanted in names and len(names) > 1:
                    headers.append((at, separator, names))
                    break
            if headers and headers[-1][1] != " ":
                break
        if not headers:
            return None
        at, separator, names = headers[-1]  # any before it were titles, whose words only spaces divide
        for name in names:
            if name and names.count(name) > 1:
                raise InputError(f"{path} has the column {name} twice.")
        rows = {
            row: cells(line, separator)
            for row, line in enumerate(lines[at + 1 :], at + 2)
            if line.strip(_SEPARATORS + '"') and not line.lstrip(' "').startswith("#") and line != lines[at]
        }
        return Table(path, names, separator, rows)

    def __post_init__(self) -> None:
        if not 0 < len(self.rows) <= MOST_CLASSES:
            raise InputError(f"{self.path} lists {len(self.rows):,} classes; it must list 1 to {MOST_CLASSES:,}.")
        width = max(at for at, name in enumerate(self.names, 1) if name)
        for line, row in self.rows.items():
            if len(row) < width or "".join(row[len(self.names) :]).strip():
                raise InputError(f"{self.path}, line {line} has {len(row)} values, but the header has {width} columns.")

    def column(self, name: str, read: Callable[[str], Any]) -> Array:
        if name not in self.names:
            raise InputError(f"{self.path} lacks the column {name}.")
        at, values = self.names.index(name), []
        for line, row in self.rows.items():
            try:
                values.append(read(row[at]))
            except ValueError as error:
                raise InputError(
                    f"{self.path}, line {line}: {name} is {row[at].strip()[:40]!r}, but must be {error}."
                ) from None
        return np.array(values)

    def class_numbers(self) -> Array:
        numbers = self.column("class", class_number)
        values, counts = np.unique(numbers, return_counts=True)
        for value in values[counts > 1][:1]:
            raise InputError(f"{self.path} lists class {value} more than once.")
        return numbers


def real(value: float) -> str:
    return f"{value:14.6E}"


def metric(value: float) -> str:
    return f"{value:10.5f}"


def field(value: Any, decimals: Callable[[float], str] = real) -> str:
    """In SIMPLE's style. A sequence is joined by commas."""
    if isinstance(value, bool | np.bool_):
        return "T" if value else "F"
    if isinstance(value, float):
        return decimals(value)
    if isinstance(value, tuple | list | np.ndarray):
        return ",".join(field(each, decimals) for each in value)
    return str(value)


def pairs(values: Mapping[str, Any], prefix: str = "", decimals: Callable[[float], str] = real) -> list[str]:
    return [f"{prefix}{name}={field(value, decimals)}" for name, value in values.items()]


def block(tag: str, rows: Sequence[Mapping[str, Any]], decimals: Callable[[float], str] = metric) -> list[str]:
    """A table whose lines all start with its tag."""
    return [f"{tag}_header={','.join(rows[0])}", *(field([tag, *row.values()], decimals) for row in rows)]
