"""A set of particles as the algorithms see it: images on demand, CTFs, and poses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from simplerobust.core.imaging.ctf import evaluate_ctf
from simplerobust.core.imaging.spectra import Disc, disc, to_spectra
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
    """`read` returns the float32 images `(n, box, box)` with the given `ids`."""

    read: Callable[[Array], Array]
    ids: Array
    box: int
    pixel_size: float
    ctf: Array  # rows of `ctf_coefficients`
    optics_group: Array  # counted from zero
    image: Array  # counted from zero; copies of one image, as after symmetry expansion, share a number
    _cache: Array | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array) -> Particles:
        groups, images = (np.unique(labels[rows], return_inverse=True)[1] for labels in (self.optics_group, self.image))
        return replace(self, ids=self.ids[rows], ctf=self.ctf[rows], optics_group=groups, image=images)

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
        images = self.read(self.ids[rows])
        spectra = to_spectra(images, samples)
        # The solvent is zero, whatever level the images have: the CTF would multiply an offset tenfold.
        border = images[:, [0, -1]].mean(axis=(1, 2)) + images[:, :, [0, -1]].mean(axis=(1, 2))
        spectra[:, 0, 0] -= border * self.box**2 / 2
        return spectra

    def transfer(self, rows: Array, samples: Disc) -> Array:
        """CTFs `(n, samples)`."""
        return evaluate_ctf(self.ctf[rows], samples)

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
