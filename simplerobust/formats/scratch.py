"""Cropped spectra on a scratch disk. The files live for one run, so they have no header."""

from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

import numpy as np

from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.particles import Particles
from simplerobust.core.types import Array
from simplerobust.formats.scattered import fill_scattered_rows

_FILE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class DiskCache:
    """Each file holds a run of particles and is written whole by one worker, so a network disk is safe."""

    stem: Path
    samples: Disc

    @property
    def _per_file(self) -> int:
        return max(64, _FILE_BYTES // (8 * self.samples.size))

    def _path(self, row: int) -> Path:
        return Path(f"{self.stem}_{row // self._per_file}")

    def batches(self, count: int) -> list[Array]:
        """The rows of each file."""
        return np.split(np.arange(count), range(self._per_file, count, self._per_file))

    def write(self, particles: Particles, rows: Array) -> None:
        self._path(rows[0]).write_bytes(particles.spectra(rows, self.samples).data)

    def read(self, rows: Array, size: int) -> Array:
        spectra = np.empty((len(rows), 2, size), np.float32)
        numbers, places = np.divmod(rows, self._per_file)
        places = (2 * places[:, None] + (0, 1)) * 4 * self.samples.size  # of the real and the imaginary parts
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1).tolist(), len(rows)]):
            parts = spectra[start:stop].reshape(-1, size).view(np.uint8)
            fill_scattered_rows(self._path(rows[start]), places[start:stop].ravel(), parts)
        return spectra
