"""Compiling for the GPU, and keeping arrays on it."""

import threading
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numba.cuda
import numpy as np

from simplerobust.core.kernels.jit import compiled
from simplerobust.core.types import Array

cuda: Any = numba.cuda  # its type hints do not describe what kernels may call
THREADS = 128  # in a block
_SOURCES = [*Path(__file__).parent.glob("*.py"), *Path(__file__).parents[1].glob("*.py")]
_local, _lock = threading.local(), threading.Lock()
_copies: dict[int, Any] = {}

device_function: Any = cuda.jit(device=True, fastmath=True)


def gpu_kernel(function: Callable[..., None]) -> Callable[..., None]:
    """The result takes the number of blocks, then the kernel's arguments, and runs on this thread's stream."""
    kernel = compiled(function, lambda cache: cuda.jit(cache=cache, fastmath=True), _SOURCES)
    return lambda blocks, *arguments: kernel[blocks, THREADS, stream()](*arguments)


def stream() -> Any:
    """Each host thread has its own, so that one's copies overlap another's kernels."""
    if not hasattr(_local, "stream"):
        _local.stream = cuda.stream()
    return _local.stream


def upload(array: Array, dtype: Any = None) -> Any:
    return cuda.to_device(np.ascontiguousarray(array, dtype), stream())


def empty(shape: tuple[int, ...], dtype: Any = np.float32) -> Any:
    return cuda.device_array(shape, dtype, stream=stream())


def download(array: Any, into: Array | None = None) -> Array:
    result = array.copy_to_host(into, stream())
    stream().synchronize()
    return result


def resident(array: Array) -> Any:
    """The copy of an array that no longer changes. It stays on the GPU for as long as the array lives."""
    if (key := id(array)) not in _copies:
        copy = upload(array)
        stream().synchronize()
        with _lock:
            if _copies.setdefault(key, copy) is copy:
                weakref.finalize(array, _copies.pop, key)
    return _copies[key]


def blocks_for(count: int) -> int:
    return -(-count // THREADS)
