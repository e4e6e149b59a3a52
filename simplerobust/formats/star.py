"""STAR files as tables.

Rows pass through Arrow a batch at a time, so that millions of them take seconds, and no more memory than their values.
"""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from simplerobust.errors import InputError
from simplerobust.formats.atomic import replacing
from simplerobust.formats.files import opened

MOST_BYTES = 16 * 2**30
_BATCH_ROWS = 2**15
_SPACE = " \t\n\v\f\r"
_WORD = re.compile(r""""([^"]*)"(?!\S)|'([^']*)'(?!\S)|#.*|(\S+)""", re.ASCII)
_BLOCK = re.compile(r"data_(\S*)(?:\s+#.*)?", re.ASCII)
_TEXT_COLUMN = re.compile(r"Name|Image$")  # where 007 is not the number 7
_TYPES = [pa.int64(), pa.uint64(), pa.float64(), pa.large_string()]


def _words(line: str) -> list[str]:
    return [word[word.lastindex] for word in _WORD.finditer(line) if word.lastindex]


def _narrowest(values: pa.Array, types: list[pa.DataType]) -> pa.Array:
    for kind in types[:-1]:
        with suppress(pa.ArrowInvalid):
            values[:1].cast(kind)  # a cast is slow to fail
            return values.cast(kind)
    return values.cast(types[-1])


class _Block:
    """Collects the lines of one ``data_`` block."""

    def __init__(self, path: Path) -> None:
        self.path, self.looped, self.has_rows = path, False, False
        self.columns: dict[str, list[pa.Array]] = {}
        self.values: list[str] = []  # of a block of keys and values
        self.rows: list[str] = []
        self.line_numbers: list[int] = []

    def add(self, line: str, number: int) -> None:
        if self.has_rows or (self.looped and line[0] != "_"):
            self.has_rows = True
            self.rows.append(line)
            self.line_numbers.append(number)
            if len(self.rows) == _BATCH_ROWS:
                self._convert()
            return
        label, *values = _words(line)
        if label == "loop_" and not values and not self.columns:
            self.looped = True
        elif len(label) < 2 or label[0] != "_" or len(values) != (not self.looped):
            raise InputError(f"{self.path}, line {number}: {line[:40]!r} is neither a STAR label nor a row of a loop_.")
        elif label[1:] in self.columns:
            raise InputError(f"{self.path}, line {number}: the column {label[1:]} occurs twice; remove one.")
        else:
            self.columns[label[1:]] = []
            self.values += values

    def _convert(self) -> None:
        if any('"' in row or "'" in row or "#" in row for row in self.rows):
            rows = pa.array([_words(row) for row in self.rows], pa.list_(pa.large_string()))
        else:
            rows = pc.ascii_split_whitespace(pa.array(self.rows, pa.large_string()))
        counts = rows.value_lengths().to_numpy()
        for row in np.flatnonzero(counts != len(self.columns))[:1]:
            raise InputError(
                f"{self.path}, line {self.line_numbers[row]} has {counts[row]} values for {len(self.columns)} columns: "
                "the file is cut short, a value is missing, or a name with a space lacks its quotes."
            )
        self._append(rows.flatten())
        self.rows, self.line_numbers = [], []

    def _append(self, words: pa.Array) -> None:
        for index, (name, batches) in enumerate(self.columns.items()):
            values = words.take(np.arange(index, len(words), len(self.columns)))
            batches.append(values if _TEXT_COLUMN.search(name) else _narrowest(values, _TYPES))

    def table(self) -> pd.DataFrame:
        if self.rows:
            self._convert()
        if not self.has_rows:
            self._append(pa.array(self.values, pa.large_string()))
        series = {}
        for name, batches in self.columns.items():
            if len({batch.type for batch in batches}) > 1:
                widest = max(_TYPES.index(batch.type) for batch in batches)
                text = pa.chunked_array([batch.cast(_TYPES[-1]) for batch in batches])
                batches[:] = _narrowest(text, _TYPES[widest:]).chunks
            is_text = batches[0].type == _TYPES[-1]
            series[name] = pa.chunked_array(batches).to_pandas() if is_text else np.concatenate(batches)
            batches.clear()
            pa.default_memory_pool().release_unused()
        return pd.DataFrame(series, copy=False)


def _blocks(path: Path, lines: Iterable[str]) -> dict[str, _Block]:
    blocks: dict[str, _Block] = {}
    block = None
    for number, line in enumerate(lines, 1):
        line = line.strip(_SPACE)
        if "\0" in line:
            raise InputError(f"{path}, line {number} has zero bytes, as a crash or a full disk leaves: copy it again.")
        if not line or line[0] == "#":
            continue
        if line[0] == "d" and (header := _BLOCK.fullmatch(line)):
            if header[1] in blocks:
                raise InputError(
                    f"{path}, line {number}: the block data_{header[1]} occurs twice; "
                    "join STAR files with relion_star_handler --combine."
                )
            block = blocks[header[1]] = _Block(path)
        elif block is None:
            raise InputError(f"{path} is not a STAR file: line {number} comes before any data_ block.")
        else:
            block.add(line, number)
    return blocks


def read_tables(path: Path) -> dict[str, pd.DataFrame]:
    """Each block as a table; a block of keys and values has one row."""
    try:
        with opened(path, "r", encoding="utf-8-sig") as file:
            if "\0" in file.read(1024):  # a stack of zeros would be one endless line
                raise InputError(f"{path} is not a STAR file: it is not text.")
            if path.stat().st_size > MOST_BYTES:
                raise InputError(f"{path} is larger than the limit of {MOST_BYTES // 2**30} GiB: split it.")
            file.seek(0)
            blocks = _blocks(path, file)
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not a STAR file: it is compressed, binary, or text that is not UTF-8.") from error
    return {name: block.table() for name, block in blocks.items()}


def _quoted(word: str) -> str:
    for quote in "\"'":
        if quote not in word and "\n" not in word and "\r" not in word:
            return quote + word + quote
    raise InputError(f"A STAR file cannot hold {word!r}, which has a line break or both kinds of quote: rename it.")


def _text(column: pd.Series) -> pa.Array:
    """Each value as one word that reads back as that value."""
    if column.dtype.kind in "iub":
        values = column.to_numpy()
        return pa.array(values.view(np.uint8) if values.dtype == bool else values).cast(pa.string())
    if column.dtype.kind == "f":
        text = pa.array(column.to_numpy()).cast(pa.string())
        whole = pc.ascii_is_decimal(pc.ascii_ltrim(text, "-"))
        return pc.if_else(whole, pc.binary_join_element_wise(text, "0", "."), text)
    text = pa.chunked_array(pa.array(column.astype(str))).combine_chunks().cast(pa.string()).fill_null("None")
    special = pc.match_substring_regex(text, r"""^$|^[_#"']|^data_|^loop_|[\s\v]""")
    return pc.replace_with_mask(text, special, pa.array(map(_quoted, text.filter(special).to_pylist()), pa.string()))


def write_tables(path: Path, tables: dict[str, pd.DataFrame]) -> None:
    """Write RELION 3.1 blocks. Numbers keep all their digits."""
    with replacing(path) as file:
        for name, table in tables.items():
            labels = "".join(f"_{column} #{number}\n" for number, column in enumerate(table.columns, 1))
            file.write(f"\n# version 30001\n\ndata_{name}\n\nloop_\n{labels}".encode())
            for start in range(0, len(table), _BATCH_ROWS):
                words = [_text(column) for _, column in table.iloc[start : start + _BATCH_ROWS].items()]
                file.write("\n".join([*pc.binary_join_element_wise(*words, " ").to_pylist(), ""]).encode())
