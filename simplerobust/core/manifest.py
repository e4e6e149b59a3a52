"""What a partition's statistic says about itself, so that only statistics of one and the same fit are added."""

from __future__ import annotations

import zlib
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any, Protocol

from simplerobust.core.types import Array
from simplerobust.errors import InputError

if TYPE_CHECKING:
    from simplerobust.core.particles import Particles

CTF_CONVENTION = "relion, underfocus positive, protein white"


class Statistic(Protocol):
    def arrays(self) -> list[Array]:
        """The parts that add."""


class PartialError(InputError):
    """The workers' statistics do not make one whole. `code` is the stable reason."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(code, detail)
        self.code = code

    def __str__(self) -> str:
        return "A worker's result was rejected ({}): {}. Check the cluster and run again.".format(*self.args)


def checksum(*arrays: Array) -> int:
    total = 0
    for array in arrays:
        total = zlib.crc32(array.ravel().data, total)
    return total


@dataclass(frozen=True)
class Origin:
    """The model behind a fit's weights. A standard reconstruction has none."""

    embedding: int = 0  # this and the next two are checksums
    basin: int = 0
    target: int = 0
    latent_dimension: int = 0
    bandwidth: float = 0.0


@dataclass(frozen=True)
class Manifest:
    iteration: int
    half: int
    origin: Origin
    box: int
    pixel_size: float
    ctf_convention: str

    @staticmethod
    def of(particles: Particles, iteration: int, origin: Origin) -> Manifest:
        return Manifest(iteration, particles.half, origin, particles.box, particles.pixel_size, CTF_CONVENTION)

    def require(self, other: Manifest) -> None:
        if names := [each.name for each in fields(self) if getattr(self, each.name) != getattr(other, each.name)]:
            raise PartialError("partial_mixed", f"it has another {', '.join(names)}")


@dataclass
class Partial[S: Statistic]:
    """The statistic of a run of partitions. One that travels between processes has a `seal`."""

    statistic: S
    manifest: Manifest
    partitions: range
    particles: int  # that went into it
    seal: int | None = None

    def sealed(self) -> Partial[S]:
        self.seal = checksum(*self.statistic.arrays())
        return self

    def unseal(self) -> None:
        if self.seal is not None and self.seal != checksum(*self.statistic.arrays()):
            raise PartialError("partial_corrupt", f"partition {self.partitions.start} changed on its way")

    def __iadd__(self, other: Partial[S]) -> Partial[S]:
        self.manifest.require(other.manifest)
        if other.partitions.start != self.partitions.stop:
            raise PartialError("partial_incomplete", f"partition {self.partitions.stop} is missing or out of place")
        self.unseal()
        other.unseal()
        for mine, theirs in zip(self.statistic.arrays(), other.statistic.arrays(), strict=True):
            mine += theirs
        self.partitions, self.seal = range(self.partitions.start, other.partitions.stop), None
        self.particles += other.particles
        return self


def make_partial[S: Statistic](
    task: Callable[[Particles, Iterable[tuple[Any, ...]]], S], particles: Particles,
    pieces: Iterable[tuple[Any, ...]], number: int, iteration: int, origin: Origin,
) -> Partial[S]:  # fmt: skip
    """Run the task on one partition. A piece counts once the task has come back for the next."""
    done: list[int] = []

    def counted() -> Iterator[tuple[Any, ...]]:
        for piece in pieces:
            yield piece
            done.append(len(piece[0]))

    statistic = task(particles, counted())
    return Partial(statistic, Manifest.of(particles, iteration, origin), range(number, number + 1), sum(done))


def checked[S: Statistic](total: Partial[S], expected: Manifest, partitions: int, particles: int) -> S:
    expected.require(total.manifest)
    if total.partitions != range(partitions) or total.particles != particles:
        raise PartialError("partial_incomplete", f"the sum holds {total.particles} of {particles} particles")
    total.unseal()
    return total.statistic
