"""Reading scattered pieces of a file in one call. Threads that took the GIL back after each would queue for it."""

import os
from pathlib import Path
from typing import Any

import numpy as np
from numba import types

from simplerobust.core.kernels.jit import kernel
from simplerobust.core.types import Array
from simplerobust.formats.files import fill_rows
from simplerobust.formats.mrc import MrcFile

_open: Any = types.ExternalFunction("open", types.intc(types.uintp, types.intc))
_pread: Any = types.ExternalFunction("pread", types.intp(types.intc, types.uintp, types.uintp, types.int64))
_close: Any = types.ExternalFunction("close", types.intc(types.intc))
_FLAGS = os.O_RDONLY | os.O_CLOEXEC
with np.errstate(invalid="ignore"):
    _FLOAT16 = np.arange(2**16, dtype=np.uint16).view(np.float16).astype(np.float32)


@kernel
def _whole_rows(name: Array, places: Array, rows: Array) -> int:
    descriptor, done, size = _open(name.ctypes.data, _FLAGS), 0, rows.shape[1]
    while done < len(places) and _pread(descriptor, rows[done].ctypes.data, size, places[done]) == size:
        done += 1
    _close(descriptor)
    return done


def fill_scattered_rows(path: Path, places: Array, rows: Array) -> None:
    """As `fill_rows`, which takes over at a read that fails or comes short, and names the cause."""
    done = _whole_rows(np.frombuffer(os.fsencode(path) + b"\0", np.uint8), places, rows)
    if done < len(places):
        fill_rows(path, places[done:], rows[done:])


@kernel
def _look_up(table: Array, keys: Array, out: Array) -> None:
    for i in range(len(keys)):
        out[i] = table[keys[i]]


def read_images(file: MrcFile, sections: Array, out: Array) -> None:
    """As `MrcFile.read`. NumPy would take nearly as long to widen a float16 image as the FFT to transform it."""
    if file.dtype == np.float16:
        stored = file.read(sections, np.empty(out.shape, np.float16), fill_scattered_rows)
        _look_up(_FLOAT16, stored.view(np.uint16).ravel(), out.reshape(-1))
    else:
        file.read(sections, out, fill_scattered_rows)
