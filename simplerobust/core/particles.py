"""A set of particles as the algorithms see it: images on demand, CTFs, and poses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from simplerobust.core.imaging.optics import Optics
from simplerobust.core.imaging.spectra import Disc, disc
from simplerobust.core.passes import Workers, partition
from simplerobust.core.types import Array

CACHE_BYTES = 512 * 2**20  # for each half set
_READ_BYTES = 4 * 2**20


@dataclass
class Poses:
    rotations: Array  # (n, 3, 3)
    shifts: Array  # (n, 2), pixels

    def __getitem__(self, rows: Array) -> Poses:
        return Poses(self.rotations[rows], self.shifts[rows])


@dataclass
class Particles:
    """`read` returns the stored float32 images with the given `ids`, which have one box.

    `spectra` and `transfer` hide how the images were stored and recorded: `box` and `pixel_size` are the map's.
    A pickled set holds no images, and can be read wherever its files are.
    """

    read: Callable[[Array], Array]
    ids: Array
    box: int
    pixel_size: float
    ctf: Array  # rows of `ctf_coefficients`
    optics_group: Array  # counted from zero
    image: Array  # counted from zero; copies of one image, as after symmetry expansion, share a number
    optics: Optics = field(default_factory=Optics)
    _cache: Array | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array) -> Particles:
        present, groups = np.unique(self.optics_group[rows], return_inverse=True)
        images = np.unique(self.image[rows], return_inverse=True)[1]
        return replace(
            self, ids=self.ids[rows], ctf=self.ctf[rows], optics_group=groups, image=images, optics=self.optics[present]
        )

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_cache": None}

    @property
    def field_angstrom(self) -> float:
        return self.box * self.pixel_size

    def disc(self, radius: int | None = None) -> Disc:
        return disc(self.box, self.box if radius is None else radius)

    def spectra(self, rows: Array, samples: Disc) -> Array:
        """Spectra `(n, 2, samples)`, from memory if they are there."""
        if self._cache is not None and samples.size <= self._cache.shape[2]:
            return self._cache[rows, :, : samples.size]
        wanted, repeats = np.unique(rows, return_inverse=True)
        batches = partition(wanted, _READ_BYTES // (4 * self.box**2))
        spectra = np.concatenate([self._transformed(batch, samples) for batch in batches])
        return spectra if np.array_equal(wanted, rows) else spectra[repeats]

    def _transformed(self, rows: Array, samples: Disc) -> Array:
        groups = self.optics_group[rows]
        layouts = self.optics.layouts(groups)
        kinds = np.unique(layouts)
        parts = [self.optics.transform(self.read(self.ids[rows[layouts == kind]]), kind, samples) for kind in kinds]
        spectra = parts[0] if len(parts) == 1 else np.concatenate(parts)[layouts.argsort(kind="stable").argsort()]
        self.optics.correct(spectra, groups, self.ctf[rows], samples, self.field_angstrom)
        return spectra

    def transfer(self, rows: Array, samples: Disc) -> Array:
        """CTFs `(n, samples)`, as they act on `spectra`."""
        return self.optics.transfer(self.optics_group[rows], self.ctf[rows], samples, self.field_angstrom)

    def keep_in_memory(self, workers: Workers) -> None:
        """Read once, and keep as many shells as `CACHE_BYTES` holds. Passes beyond them read again."""
        samples = self.disc(int(np.sqrt(CACHE_BYTES / (4 * np.pi * len(self)))))
        if samples.radius < min(12, self.box // 2):
            return
        cache = np.empty((len(self), 2, samples.size), np.float32)
        partitions = partition(np.arange(len(self)), 256)
        for rows, spectra in zip(
            partitions, workers.map(lambda rows: self.spectra(rows, samples), partitions), strict=True
        ):
            cache[rows] = spectra
        self._cache = cache


def spread_rows(count: int, most: int) -> Array:
    """At most `most` of `count` rows, in order. They are a fixed random choice, because files are often sorted."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])
