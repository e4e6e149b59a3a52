"""Keeping the shells that the early rounds and the search for states need, so that each image is read less often."""

import math
from pathlib import Path

import numpy as np

from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.particles import MemoryCache, Particles
from simplerobust.core.passes import Workers, partition
from simplerobust.core.types import Array
from simplerobust.formats.scratch import DiskCache

_FEWEST_SHELLS = 12  # below this, hardly a pass would be served
_USUAL_SHELLS = 40


def _in_memory(particles: Particles, samples: Disc, workers: Workers) -> MemoryCache:
    cache = MemoryCache(samples, np.empty((len(particles), 2, samples.size), np.float32))
    batches = partition(np.arange(len(particles)), max(8, 2**18 // samples.size))
    spectra = workers.map(Particles.spectra, particles, batches, lambda rows: (rows, samples))
    for rows, each in zip(batches, spectra, strict=True):
        cache.spectra[rows[0] : rows[-1] + 1] = each
    return cache


def _on_disk(particles: Particles, samples: Disc, scratch: Path, workers: Workers) -> DiskCache:
    cache = DiskCache(scratch / f"half{particles.half}", samples)
    list(workers.map(cache.write, particles, cache.batches(len(particles))))
    return cache


def _read(particles: Particles, rows: Array) -> None:
    layouts = particles.optics.layouts(particles.optics_group[rows])
    for layout in np.unique(layouts):
        particles.read(particles.ids[rows[layouts == layout]])


def check_images(halves: list[Particles], workers: Workers) -> None:
    """Read every image once, so that a damaged one is refused before the long work. Caching does the same."""
    workers.progress.stage("Checking the images", sum(map(len, halves)))
    for half in halves:
        list(workers.map(_read, half, partition(np.arange(len(half)), 2**20 // half.box**2)))


def cache_images(
    halves: list[Particles], memory_bytes: int, disk_bytes: float, scratch: Path, workers: Workers
) -> None:
    """In memory if enough shells fit, and otherwise on the scratch disk."""
    count, first = sum(map(len, halves)), halves[0]

    def fitting(room: float) -> int:
        return int(math.sqrt(max(0, room) / (4 * math.pi * count)) - 0.5)

    wanted = first.disc(max(_USUAL_SHELLS, first.box // 4)).radius
    in_memory = workers.is_local and fitting(memory_bytes) >= wanted
    radius = fitting(memory_bytes) if in_memory else min(wanted, fitting(disk_bytes))
    if radius < min(wanted, _FEWEST_SHELLS):
        workers.progress.note(f"{scratch.parent} has no room for cropped images, so every round reads the stacks.")
        check_images(halves, workers)
        return

    def keep(half: Particles) -> None:
        samples = half.disc(radius)
        half.cache = _in_memory(half, samples, workers) if in_memory else _on_disk(half, samples, scratch, workers)

    workers.progress.stage("Reading the images", count)
    workers.both(keep, halves)
