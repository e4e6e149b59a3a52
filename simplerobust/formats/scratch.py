"""Cropped spectra on a scratch disk. The files live for one run, so they have no header."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.particles import Particles
from simplerobust.core.types import Array

_FILE_BYTES = 16 * 2**20


@dataclass(frozen=True)
class DiskCache:
    """Each file holds a run of particles and is written whole by one worker, so a network disk is safe."""

    stem: Path
    samples: Disc

    @property
    def _per_file(self) -> int:
        return max(64, _FILE_BYTES // (8 * self.samples.size))

    def _path(self, row: int) -> str:
        return f"{self.stem}_{row // self._per_file}"

    def batches(self, count: int) -> list[Array]:
        """The rows of each file."""
        return np.split(np.arange(count), range(self._per_file, count, self._per_file))

    def write(self, particles: Particles, rows: Array) -> None:
        Path(self._path(rows[0])).write_bytes(particles.spectra(rows, self.samples).data)

    def read(self, rows: Array, size: int) -> Array:
        # Mapped anew each time: pages that stayed mapped would count as this process's memory.
        parts = []
        for run in np.split(rows, np.flatnonzero(np.diff(rows // self._per_file)) + 1):
            stored = np.memmap(self._path(run[0]), np.float32, "r").view(np.ndarray)
            parts.append(stored.reshape(-1, 2, self.samples.size)[run % self._per_file, :, :size])
        return parts[0] if len(parts) == 1 else np.concatenate(parts)
