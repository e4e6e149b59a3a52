"""Opening a user's file."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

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
