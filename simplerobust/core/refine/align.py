"""The pose update of one half set."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import direction_angles, random_rotations
from simplerobust.core.imaging.spectra import Disc, disc, translated
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, spread_rows
from simplerobust.core.passes import Workers, image_batches
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.coarse import CoarseSearch, shift_rings
from simplerobust.core.refine.noise import Noise
from simplerobust.core.refine.polish import Batch, Priors, polish
from simplerobust.core.types import Array

Blend = Callable[[Array, Array], None]  # changes the spectra of some rows before they are scored

SLOTS = 4  # competing poses that a particle keeps
_STARTS = 16  # coarse peaks that are followed uphill
# Resolution over that of the coarse search, steps, candidates kept, and how far below the best they may score.
_STAGES = ((1.1, 2, 8, 11.0), (1.6, 2, 4, 8.0))
_NEGLIGIBLE = 7.0  # log posterior odds

# Resolutions below are counted in waves across the molecule: the shell times the diameter over the box.
_STEP_TIMES_WAVES = 120.0  # degrees
_FEWEST_WAVES = 7.0
_USUAL_WAVES = 8.0
_MOST_WAVES = 13.0  # without symmetry; the cost of the coarse search grows as its fourth power
_ENOUGH_SIGNAL = 55.0  # squared signal-to-noise ratio, of the part of an image that depends on the orientation


class Aligner:
    """Aligns particles to one reference, whose shells end at `radius`. `diameter` is a fraction of the box."""

    def __init__(
        self, particles: Particles, noise: Noise, reference: Array, radius: int, diameter: float, group: PointGroup
    ) -> None:
        self.particles, self.noise, self.diameter, self.group = particles, noise, diameter, group
        self.lattice = Lattice(particles.disc(radius), max(1.5, 2.3 * diameter))
        self.grid = self.lattice.transform(reference)
        rows = spread_rows(len(particles), 200)
        samples = self.lattice.samples
        amplitude = particles.transfer(rows, samples) * noise.whitening(particles.optics_group[rows], samples)
        self.weight = np.square(amplitude).mean(axis=0)

    def signal(self) -> tuple[Array, Array]:
        """A typical image's squared signal-to-noise ratio up to each shell: all, and what varies with the pose."""
        samples = self.lattice.samples
        slices = project(self.lattice, self.grid, random_rotations(np.random.default_rng(0), 64))
        whole, varying = np.square(slices).mean(axis=0), slices.var(axis=0)
        first, second = (np.cumsum(np.bincount(samples.shell, self.weight * p.sum(axis=0))) for p in (whole, varying))
        return first, second

    def rescale(self) -> None:
        """Give a reference of unknown scale a typical signal, so that the priors mean something."""
        self.grid *= np.float32(np.sqrt(50 / (self.signal()[0][-1] + 1e-300)))

    def search_radius(self) -> int:
        """The lowest shell at which an image tells orientations apart. The reference may end before it."""
        varying = self.signal()[1]
        waves = np.searchsorted(varying, _ENOUGH_SIGNAL) * self.diameter if varying[-1] > _ENOUGH_SIGNAL else np.inf
        waves = np.clip(waves, _USUAL_WAVES, _MOST_WAVES * len(self.group.operators) ** 0.2)
        return self.particles.disc(round(waves / self.diameter)).radius

    def coarse_search(self, priors: Priors, rng: np.random.Generator, wider: float, more_rings: int) -> CoarseSearch:
        """Over a range of shifts that is `wider` than the prior's, as far as `more_rings` than usual reach."""
        samples = self.particles.disc(min(self.lattice.samples.radius, self.search_radius()))
        degrees = _STEP_TIMES_WAVES / max(_FEWEST_WAVES, samples.radius * self.diameter)
        # Another grid each round, so that a pose which fell between its points gets a new chance.
        views = direction_angles(self.group.directions(degrees, degrees / 4, random_rotations(rng, 1)[0]))
        rings, priors = shift_rings(samples, priors.shift) + more_rings, replace(priors, shift=wider * priors.shift)
        return CoarseSearch(
            self.lattice, self.grid, samples, self.weight[: samples.size], views, degrees, priors, rings
        )

    def align(
        self, known: Candidates, rows: Array, lost: Array, centres: Array, priors: Priors, blend: Blend | None,
        rng: np.random.Generator, workers: Workers,
    ) -> None:  # fmt: skip
        """Update `known` for `rows`. Those that the mask `lost` marks are also searched for everywhere.

        The prior of each particle's shift lies about its row of `centres`.
        """
        # The last few are the hard ones, and can afford a wider range of shifts: most of all if they were centred.
        breadth = (1.0, 0) if lost[rows].mean() >= 0.35 else (2.0, 3) if centres.any() else (1.5, 0)
        coarse = self.coarse_search(priors, rng, *breadth) if lost[rows].any() else None
        update = _Update(self.lattice, self.grid, self.noise, coarse, priors, blend, self.diameter, self.group)
        batches = image_batches(rows, min(128, 2**19 // self.lattice.samples.size))
        found = workers.map(update, self.particles, batches, lambda b: (b, known[b], lost[b], centres[b]))
        for batch, candidates in zip(batches, found, strict=True):
            known[batch] = candidates


@dataclass(frozen=True)
class _Update:
    """The task that finds a batch's poses."""

    lattice: Lattice
    grid: Array
    noise: Noise
    coarse: CoarseSearch | None
    priors: Priors
    blend: Blend | None
    diameter: float
    group: PointGroup

    def __call__(
        self, particles: Particles, rows: Array, candidates: Candidates, lost: Array, centres: Array
    ) -> Candidates:
        samples = self.lattice.samples
        whitening = self.noise.whitening(particles.optics_group[rows], samples)
        amplitude = particles.transfer(rows, samples) * whitening
        batch = Batch(np.ascontiguousarray(particles.spectra(rows, samples)), whitening, amplitude)
        if self.blend:
            self.blend(rows, batch.spectra)
        if centres.any():
            batch = replace(batch, spectra=translated(batch.spectra, samples, centres, np.ones_like(whitening)))
            candidates.shifts -= centres[:, None]
        if self.coarse and lost.any():
            candidates = candidates.joined(self._fresh(self.coarse, batch, np.flatnonzero(lost)))
        candidates = self._polished(candidates, batch, samples, 4, SLOTS, _NEGLIGIBLE)
        candidates.shifts += centres[:, None]
        return candidates

    def _polished(
        self, candidates: Candidates, batch: Batch, samples: Disc, steps: int, slots: int, drop: float
    ) -> Candidates:
        polish(candidates, batch, self.lattice, self.grid, samples, self.priors, steps)
        distinct_degrees = max(4.0, 0.6 * _STEP_TIMES_WAVES / (samples.radius * self.diameter))
        return candidates.pruned(slots, drop, distinct_degrees, self.group)

    def _fresh(self, coarse: CoarseSearch, batch: Batch, rows: Array) -> Candidates:
        """Follow the coarse peaks to higher resolution, dropping the hopeless on the way."""
        found = Candidates.empty(len(batch.spectra), _STARTS)
        found[rows] = coarse.candidates(batch, rows, _STARTS, self.group)
        for factor, steps, slots, drop in _STAGES:
            radius = min(self.lattice.samples.radius, round(factor * coarse.samples.radius))
            found = self._polished(found, batch, disc(coarse.samples.box, radius), steps, slots, drop)
        return found
