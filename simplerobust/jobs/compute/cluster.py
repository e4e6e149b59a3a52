"""The passes of `core.passes` on a Dask cluster.

Workers read their own images. Everything else that they need is part of a task, which the
scheduler keeps, so whatever a dying worker held is computed again with the same result.
"""

import copy
import ctypes
import pickle
import platform
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import ExitStack, suppress
from functools import cache
from itertools import count
from threading import Lock
from typing import Any

from distributed import Client, Future, KilledWorker
from threadpoolctl import threadpool_limits

from simplerobust import __version__
from simplerobust.core.manifest import Origin, Partial, Statistic, make_partial
from simplerobust.core.particles import Particles
from simplerobust.core.passes import Piece, Summation, Workers, grouped, tree_sum
from simplerobust.core.progress import Progress
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.jobs.compute.launch import Connector

_PARTICLES_PER_TASK = 1000
_GLIBC_USUAL = {-1: 64 * 2**20, -3: 32 * 2**20}  # M_TRIM_THRESHOLD and M_MMAP_THRESHOLD, as glibc adapts them
_PATIENCE = 60  # seconds without a worker, before the user is told


@cache
def _prepare(version: str) -> None:
    if version != __version__:
        raise InputError(f"A worker has simplerobust {__version__}, not {version}: install the same on every node.")
    import scipy.linalg  # noqa: F401  # see `Workers.__enter__`

    threadpool_limits(1)
    if platform.libc_ver()[0] == "glibc":
        # Dask has freed memory returned at once, so every batch's arrays would be paged in anew.
        for option, size in _GLIBC_USUAL.items():
            ctypes.CDLL(None).mallopt(option, size)


def _mapped[T](version: str, task: Callable[..., T], particles: Particles, pieces: bytes) -> list[T]:
    _prepare(version)
    return [task(particles, *piece) for piece in pickle.loads(pieces)]


def _summed[S: Statistic](
    version: str, task: Callable[..., S], particles: Particles, pieces: bytes, label: bytes
) -> Partial[S]:
    _prepare(version)
    return make_partial(task, particles, pickle.loads(pieces), *pickle.loads(label)).sealed()


def _merged[S: Statistic](first: Partial[S], second: Partial[S]) -> Partial[S]:
    total = copy.deepcopy(first)  # the scheduler may need the input again
    total += second
    return total.sealed()


class ClusterWorkers(Workers):
    """The cluster starts at the first pass, when the inputs have been checked."""

    is_local = False

    def __init__(self, threads: int, progress: Progress, connect: Connector) -> None:
        super().__init__(threads, progress)
        self._connect, self._stack, self._lock = connect, ExitStack(), Lock()
        self._client: Client | None = None
        self._sent: dict[tuple[int, int], tuple[Particles, Future]] = {}

    def __exit__(self, *error: object) -> None:
        self._closing.set()
        super().__exit__(*error)
        self._sent.clear()
        self._stack.close()

    @property
    def client(self) -> Client:
        with self._lock:
            if self._client is None:
                self._client = self._stack.enter_context(self._connect())
            return self._client

    def map[T](
        self, task: Callable[..., T], particles: Particles, batches: Sequence[Array], piece: Piece = lambda b: (b,)
    ) -> Iterator[T]:
        runs = grouped(batches, -(-sum(map(len, batches)) // _PARTICLES_PER_TASK))
        shared = __version__, self._send(task), self._particles(particles)
        for future in self._paced(runs, lambda n: self._submit(_mapped, *shared, _packed(runs[n], piece))):
            yield from self._result(future)

    def _total[S: Statistic](self, job: Summation[S], partitions: list[Sequence[Array]]) -> Partial[S]:
        shared = __version__, self._send(job.task), self._particles(job.particles)

        def submit(number: int) -> Future:
            label: tuple[int, int, Origin] = number, self.iteration, job.origin
            return self._submit(_summed, *shared, _packed(partitions[number], job.piece), pickle.dumps(label))

        def merge(first: Future, second: Future) -> Future:
            return self._submit(_merged, first, second, priority=1)

        return self._result(tree_sum(self._paced(partitions, submit), merge))

    def _submit(self, function: Callable[..., Any], *arguments: Any, priority: int = 0) -> Future:
        return self.client.submit(function, *arguments, pure=False, priority=priority)

    def _send(self, value: object) -> Future:
        """As bytes, here and elsewhere, or Dask would search every container for tasks."""
        return self._submit(pickle.loads, pickle.dumps(value))

    def _particles(self, particles: Particles) -> Future:
        if (key := (id(particles), id(particles.cache))) not in self._sent:
            self._sent[key] = particles, self._send(particles)
        return self._sent[key][1]

    def _paced(self, runs: list[Sequence[Array]], submit: Callable[[int], Future]) -> Iterator[Future]:
        """Finished tasks in order. Just enough are under way to keep the workers busy, so results cannot pile up."""
        waiting: deque[Future] = deque()
        for done, batches in enumerate(runs):
            ahead = min(len(runs), done + sum(self.client.nthreads().values()) + 2)
            waiting.extend(map(submit, range(done + len(waiting), ahead)))
            if self._wait(waiting[0]).status != "finished":
                self._result(waiting[0])
            self.progress.advance(sum(map(len, batches)))
            yield waiting.popleft()

    def _wait(self, future: Future) -> Future:
        for seconds in count(1):
            if future.done():
                break
            if self._closing.is_set():
                raise CancelledError
            with suppress(TimeoutError):
                future.exception(timeout=1)
            if seconds % _PATIENCE == 0 and not self.client.nthreads():
                self.progress.note("The cluster has no workers yet: waiting for them.")
        return future

    def _result(self, future: Future) -> Any:
        try:
            return self._wait(future).result()
        except KilledWorker as error:
            raise InputError("One task killed several workers in turn: give each more memory.") from error
        except CancelledError as error:
            if self._closing.is_set():
                raise
            raise InputError("The connection to the Dask scheduler was lost.") from error


def _packed(batches: Sequence[Array], piece: Piece) -> bytes:
    return pickle.dumps([piece(batch) for batch in batches])
