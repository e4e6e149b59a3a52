"""Passes over particles: partition, additive statistics, ordered sum.

Partitions depend on the data alone and their results are added in order, so the number of
threads cannot change a result.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import threadpool_limits

from simplerobust.core.progress import Progress
from simplerobust.core.types import Array

_T = TypeVar("_T")
_RESULTS_BYTES = 4 * 2**30  # alive at once, in one pass


def partition(rows: Array, size: int) -> list[Array]:
    """Cut `rows` into the fewest even pieces of at most `size`."""
    return np.array_split(rows, max(1, -(-len(rows) // max(1, size))))


class Workers:
    """A pool of threads, used as a context manager. Kernels release the GIL and BLAS is held to one thread."""

    def __init__(self, threads: int = 1, progress: Progress | None = None) -> None:
        self.threads = threads
        self.progress = progress or Progress()

    def __enter__(self) -> Workers:
        import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it

        self._limits = threadpool_limits(1)
        self._pool = ThreadPoolExecutor(self.threads)
        self._drivers = ThreadPoolExecutor(min(2, self.threads))
        return self

    def __exit__(self, *error: object) -> None:
        self._pool.shutdown(cancel_futures=True)
        self._drivers.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()

    def map(self, task: Callable[[Array], _T], partitions: Sequence[Array], result_bytes: int = 1) -> Iterator[_T]:
        """Results in order. Where each is a large grid, fewer threads work at once."""

        def run(rows: Array) -> _T:
            result = task(rows)
            self.progress.advance(len(rows))
            return result

        waiting: deque[Future[_T]] = deque()
        for rows in partitions:
            waiting.append(self._pool.submit(run, rows))
            if len(waiting) >= min(self.threads, _RESULTS_BYTES // result_bytes):
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()

    def sum(self, task: Callable[[Array], _T], partitions: Sequence[Array], result_bytes: int = 1) -> _T:
        """Add up a statistic that supports ``+=``."""
        results = self.map(task, partitions, result_bytes)
        total: Any = next(results)
        for result in results:
            total += result
        return total

    def both(self, job: Callable[..., _T], *arguments: Sequence[Any]) -> list[_T]:
        """Call `job` once for each half set, side by side, so that their serial steps overlap."""
        return list(self._drivers.map(job, *arguments))
