"""A set of particles as the algorithms see it: images on demand, CTFs, and poses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, Protocol

import numpy as np

from simplerobust.core.imaging.optics import Optics
from simplerobust.core.imaging.spectra import Disc, disc
from simplerobust.core.passes import image_batches
from simplerobust.core.types import Array

_READ_BYTES = 4 * 2**20


@dataclass
class Poses:
    rotations: Array  # (n, 3, 3)
    shifts: Array  # (n, 2), pixels

    def __getitem__(self, rows: Array) -> Poses:
        return Poses(self.rotations[rows], self.shifts[rows])


class Cache(Protocol):
    """Every particle's spectrum, as far as `samples` reach."""

    @property
    def samples(self) -> Disc: ...

    def read(self, rows: Array, size: int) -> Array:
        """A copy of the first `size` samples."""


@dataclass(frozen=True)
class MemoryCache:
    samples: Disc
    spectra: Array

    def read(self, rows: Array, size: int) -> Array:
        return self.spectra[rows, :, :size]


@dataclass
class Particles:
    """`read` returns the stored float32 images with the given `ids`, which have one box.

    `spectra` and `transfer` hide how the images were stored and recorded: `box` and `pixel_size` are the map's.
    Without a `MemoryCache`, a pickled set holds no images, and can be read wherever its files are.
    """

    read: Callable[[Array], Array]
    ids: Array
    box: int
    pixel_size: float
    ctf: Array  # rows of `ctf_coefficients`
    optics_group: Array  # counted from zero
    image: Array  # counted from zero; images that share noise, as symmetry copies do, share a number
    optics: Optics = field(default_factory=Optics)
    gain: Array | None = None  # each image's own factor, where a group mixes scales or signs
    micrograph: Array | None = None  # a number for each micrograph, or else each stack
    half: int = 0  # 1 or 2, in a half set
    cache: Cache | None = field(default=None, init=False, repr=False)

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, rows: Array) -> Particles:
        present, groups = np.unique(self.optics_group[rows], return_inverse=True)
        images = np.unique(self.image[rows], return_inverse=True)[1]
        columns = {name: getattr(self, name) for name in ("ids", "ctf", "gain", "micrograph")}
        own: dict[str, Any] = {name: None if values is None else values[rows] for name, values in columns.items()}
        return replace(self, **own, optics_group=groups, image=images, optics=self.optics[present])

    @property
    def field_angstrom(self) -> float:
        return self.box * self.pixel_size

    def disc(self, radius: int | None = None) -> Disc:
        return disc(self.box, self.box if radius is None else radius)

    def spectra(self, rows: Array, samples: Disc) -> Array:
        """Spectra `(n, 2, samples)`, from the cache if they are there."""
        if self.cache and samples.size <= self.cache.samples.size:
            return self.cache.read(rows, samples.size)
        wanted, repeats = np.unique(rows, return_inverse=True)
        batches = image_batches(wanted, _READ_BYTES // (4 * self.box**2))
        parts = [self._transformed(batch, samples) for batch in batches]
        spectra = parts[0] if len(parts) == 1 else np.concatenate(parts)
        return spectra if np.array_equal(wanted, rows) else spectra[repeats]

    def _transformed(self, rows: Array, samples: Disc) -> Array:
        groups = self.optics_group[rows]
        layouts = self.optics.layouts(groups)
        kinds = np.unique(layouts)
        parts = [self.optics.transform(self.read(self.ids[rows[layouts == kind]]), kind, samples) for kind in kinds]
        spectra = parts[0] if len(parts) == 1 else np.concatenate(parts)[layouts.argsort(kind="stable").argsort()]
        if self.gain is not None:
            spectra *= self.gain[rows, None, None]
        self.optics.correct(spectra, groups, self.ctf[rows], samples, self.field_angstrom)
        return spectra

    def transfer(self, rows: Array, samples: Disc) -> Array:
        """CTFs `(n, samples)`, as they act on `spectra`."""
        return self.optics.transfer(self.optics_group[rows], self.ctf[rows], samples, self.field_angstrom)


def spread_rows(count: int, most: int) -> Array:
    """At most `most` of `count` rows, in order. They are a fixed random choice, because files are often sorted."""
    return np.sort(np.random.default_rng(count).permutation(count)[:most])
