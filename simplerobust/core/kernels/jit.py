"""How every numba kernel is compiled."""

import zlib
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

import numba

_Function = TypeVar("_Function", bound=Callable[..., Any])

_SHARED = [path for folder in ("kernels", "imaging") for path in (Path(__file__).parents[1] / folder).glob("*.py")]
# Everything in fastmath but the promise of no infinities, which scores use.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


@cache
def _checksum(*paths: Path) -> int:
    return zlib.crc32(b"".join(path.read_bytes() for path in sorted([*_SHARED, *paths])))


def compiled(function: Callable[..., Any], compiler: Callable[[bool], Any], sources: Iterable[Path] = ()) -> Any:
    """`compiler` is told whether to cache on disk. `sources` are files beyond the usual whose kernels are called."""
    # numba checks only a kernel's own file before it trusts its cache, and kernels inline
    # others from elsewhere. Their checksum in the cache's name closes that gap.
    function.__qualname__ += f"_{_checksum(*sources):08x}"
    try:
        return compiler(True)(function)
    except RuntimeError:  # neither the package nor the user's cache folder can be written
        return compiler(False)(function)


def kernel(function: _Function) -> _Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    options: dict[str, Any] = {"nogil": True, "fastmath": _FASTMATH, "error_model": "numpy"}
    return cast(_Function, compiled(function, lambda cache: numba.njit(cache=cache, **options)))
