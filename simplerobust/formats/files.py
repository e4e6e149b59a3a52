"""Opening a user's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from simplerobust.core.types import Array
from simplerobust.errors import InputError


@contextmanager
def opened(path: Path, mode: str = "rb", encoding: str | None = None) -> Iterator[IO[Any]]:
    """`path` for reading. Whatever the system refuses, then or later, becomes an `InputError` that names it."""
    try:
        if not path.is_file():
            raise InputError(f"{path} is a folder, not a file." if path.is_dir() else f"{path}: no such file.")
        with path.open(mode, encoding=encoding) as file:
            yield file
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from error


def fill_rows(path: Path, places: Array, rows: Array) -> None:
    """Read each row of bytes from its place in the file."""
    with opened(path) as file:
        for place, row in zip(places.tolist(), rows, strict=True):
            file.seek(place)
            if file.readinto(row) < len(row):  # type: ignore[attr-defined]
                raise InputError(f"{path} became shorter while it was being read.")
