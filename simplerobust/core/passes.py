"""Passes over particles: partition, additive statistics, ordered sum.

Batches and partitions depend on the data alone and their results are added in one fixed tree,
so neither the number of threads nor a cluster can change a result.

A pass has a *task*, which holds what all particles share, and a *piece* for each batch, which holds
what is particular to its particles. Both may be sent to another machine, and neither holds images.
"""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import nullcontext
from dataclasses import dataclass, field
from itertools import chain
from threading import Event, Lock
from typing import TYPE_CHECKING, Any

import numpy as np
from threadpoolctl import threadpool_limits

from simplerobust.core.manifest import Manifest, Origin, Partial, Statistic, checked, make_partial
from simplerobust.core.progress import Progress
from simplerobust.core.types import FFT_IMAGES, Array

if TYPE_CHECKING:
    from simplerobust.core.particles import Particles

Piece = Callable[[Array], tuple[Any, ...]]  # of a batch. The first part has one entry for each particle.

_FAN_IN = 8  # of the tree. A sum holds one unfinished total for each level.
_SMALL_BYTES = 32 * 2**20


def partition(rows: Array, size: int) -> list[Array]:
    """Cut `rows` into the fewest even pieces of at most `size`."""
    return np.array_split(rows, max(1, -(-len(rows) // max(1, size))))


def image_batches(rows: Array, size: int) -> list[Array]:
    """Batches of about `size` that the FFT takes without waste. A small remainder joins the last."""
    size = max(1, size // FFT_IMAGES) * FFT_IMAGES
    return np.split(rows, range(size, len(rows) - size // 4, size))


def grouped(batches: Sequence[Array], count: int) -> list[Sequence[Array]]:
    """At most `count` even runs of whole batches."""
    return [batches[run[0] : run[-1] + 1] for run in np.array_split(np.arange(len(batches)), min(count, len(batches)))]


def tree_sum[T](items: Iterable[T], add: Callable[[T, T], T]) -> T:
    """Add runs of `_FAN_IN` items from the left, then runs of those sums, and so on."""
    stack: list[list[Any]] = []  # of [level, terms, total]
    for item in items:
        stack.append([0, 1, item])
        del item  # it may be a large grid
        while len(stack) > 1 and stack[-1][:2] == [stack[-2][0], 1]:
            stack[-2][1:] = stack[-2][1] + 1, add(stack[-2][2], stack[-1][2])
            stack.pop()
            if stack[-1][1] == _FAN_IN:
                stack[-1][:2] = stack[-1][0] + 1, 1
    while len(stack) > 1:
        stack[-2][2] = add(stack[-2][2], stack[-1][2])
        stack.pop()
    return stack[0][2]


def tree_levels(count: int) -> int:
    """The most totals that `tree_sum` holds besides its latest item."""
    return 0 if count < 2 else 1 + tree_levels(-(-count // _FAN_IN))


@dataclass(frozen=True)
class Summation[S: Statistic]:
    """`task(particles, pieces)` makes one partition's statistic, of `size` bytes, from about `usual` particles."""

    task: Callable[[Particles, Iterable[tuple[Any, ...]]], S]
    particles: Particles
    batches: Sequence[Array]
    piece: Piece
    usual: int
    size: int
    origin: Origin = field(default_factory=Origin)


class Workers:
    """A pool of threads, used as a context manager. Kernels release the GIL and BLAS is held to one thread."""

    is_local = True

    def __init__(self, threads: int = 1, progress: Progress | None = None) -> None:
        self.threads = threads
        self.progress = progress or Progress()
        self.partitions: int | None = None  # of each sum; by default the data decide
        self.grid_bytes = 8 * 2**30  # for the statistics of all sums that are under way
        self.iteration = 0  # of the refinement, for the manifests
        self._closing, self._large = Event(), Lock()

    def __enter__(self) -> Workers:
        import scipy.linalg  # noqa: F401  # loads SciPy's own BLAS, so that the limit reaches it

        self._limits = threadpool_limits(1)
        self._pool = ThreadPoolExecutor(self.threads)
        self._drivers = ThreadPoolExecutor(min(2, self.threads))
        return self

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        self._pool.shutdown(cancel_futures=True)
        self._drivers.shutdown(cancel_futures=True)
        self._limits.restore_original_limits()

    def both[T](self, job: Callable[..., T], *arguments: Sequence[Any]) -> list[T]:
        """Call `job` once for each half set, side by side, so that their serial steps overlap."""
        return list(self._drivers.map(job, *arguments))

    def together[T, U](self, first: Callable[[], T], second: Callable[[], U]) -> tuple[T, U]:
        """Call two unrelated functions side by side."""
        one, other = self._drivers.submit(first), self._drivers.submit(second)
        return one.result(), other.result()

    def each[T](self, function: Callable[[Array], T], batches: Sequence[Array]) -> Iterator[T]:
        """A function of each batch, in order, on this machine's threads."""

        def run(batch: Array) -> list[T]:
            return [function(batch) for _ in self._counted([batch])]

        return chain.from_iterable(self._ordered(run, batches, 2 * self.threads))

    def map[T](
        self, task: Callable[..., T], particles: Particles, batches: Sequence[Array], piece: Piece = lambda b: (b,)
    ) -> Iterator[T]:
        """``task(particles, *piece(batch))`` for each batch, in order."""
        return self.each(lambda batch: task(particles, *piece(batch)), batches)

    def sum[S: Statistic](self, job: Summation[S]) -> S:
        """Add up the statistics of all partitions. Raises `PartialError` unless their manifests make one whole."""
        count = sum(map(len, job.batches))
        partitions = grouped(job.batches, self.partitions or max(1, -(-count // job.usual)))
        manifest = Manifest.of(job.particles, self.iteration, job.origin)
        return checked(self._total(job, partitions), manifest, len(partitions), count)

    def _total[S: Statistic](self, job: Summation[S], partitions: list[Sequence[Array]]) -> Partial[S]:
        def run(number: int) -> Partial[S]:
            pieces = map(job.piece, self._counted(partitions[number]))
            return make_partial(job.task, job.particles, pieces, number, self.iteration, job.origin)

        # Large grids allow fewer at once, and if need be the halves take turns.
        totals, room = tree_levels(len(partitions)), self.grid_bytes // job.size
        sides = 2 if self.threads > 1 and room >= 2 * (totals + 1) else 1
        wanted = 2 * self.threads if job.size < _SMALL_BYTES else -(-self.threads // sides)
        free = (room // 2 if sides == 2 else room - 1) - totals  # the other half's result is among the grids
        with self._large if sides == 1 else nullcontext():
            return tree_sum(self._ordered(run, range(len(partitions)), max(1, min(wanted, free))), operator.iadd)

    def _counted(self, batches: Sequence[Array]) -> Iterator[Array]:
        for batch in batches:
            if self._closing.is_set():
                raise CancelledError
            yield batch
            self.progress.advance(len(batch))

    def _ordered[T](self, run: Callable[[Any], T], items: Iterable[Any], at_once: int) -> Iterator[T]:
        waiting: deque[Future[T]] = deque()
        for item in items:
            waiting.append(self._pool.submit(run, item))
            if len(waiting) >= at_once:
                yield waiting.popleft().result()
        while waiting:
            yield waiting.popleft().result()
