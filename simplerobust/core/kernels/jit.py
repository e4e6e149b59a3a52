"""How every numba kernel is compiled."""

import zlib
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

import numba

# numba checks only a kernel's own file before it trusts its cache, and kernels elsewhere
# inline the ones in these folders. Their checksum in the cache's name closes that gap.
_SHARED = [path for folder in ("kernels", "imaging") for path in (Path(__file__).parents[1] / folder).glob("*.py")]
_SOURCES = zlib.crc32(b"".join(path.read_bytes() for path in sorted(_SHARED)))
# Everything in fastmath but the promise of no infinities, which scores use.
_FASTMATH = {"reassoc", "contract", "arcp", "nsz", "afn"}


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile on first use, cache on disk, and run without the GIL."""
    function.__qualname__ += f"_{_SOURCES:08x}"
    compiled = numba.njit(nogil=True, fastmath=_FASTMATH, error_model="numpy")(function)
    with suppress(RuntimeError):  # neither the package nor the user's cache folder can be written
        compiled.enable_caching()
    return cast(Function, compiled)
