"""Picks that the map does not explain, and true particles that are only faint.

Both match the map's detail less well than a bright particle, and junk that was turned until it resembled the map may
match it as well as a faint one. But a faint particle is faint throughout: in its round outline, which no turn can
fake, and in the finer detail, which a wrong CTF or another molecule lacks.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simplerobust.core.checks.sample import Sample
from simplerobust.core.flex.population import Population, fit_population
from simplerobust.core.flex.residuals import Evidence
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.reconstruct import Insertions, PosedHalf, accumulate, map_lattice
from simplerobust.core.types import Array

# Shares of the bright particles' contrast.
_SUSPECT = 0.72
_FAINTEST, _ALIEN = 0.38, 0.42
_GAP = 0.9
_DOUBTFUL = 0.05  # a probability
_FEWEST_REAL = 0.1  # the share that a bright component needs to set the standard
_FINE_WAVES = 13, 28  # across the molecule
_FINE_SHARE = 0.45  # of their contrast, which particles keep in the fine detail even in thick ice
_MAPPED, _TESTED, _FEWEST_TESTED = 1500, 300, 30
_FEWEST_PER_MICROGRAPH, _FEWEST_DIM = 8, 0.03
_ODD_OUTLINE = 1.5  # the mean square by which outline and detail may disagree, over that of bright particles


@dataclass(frozen=True)
class Brightness:
    junk: Array  # each particle's probability
    contrast: Array  # of those that are not junk, about one; it varies only where some are clearly faint
    estimate: Array  # each particle's own noisy contrast, over that of the bright ones among its peers


@dataclass
class FineDetail:
    """A map of some bright particles, against which others are held at finer detail than the modes have."""

    half: PosedHalf
    bright: Array  # rows
    diameter: float
    group: PointGroup
    workers: Workers

    @cached_property
    def _parts(self) -> tuple[Array, Array]:
        held = np.isin((image := self.half.particles.image)[self.bright], image[self.bright[::4]][:_TESTED])
        return self.bright[~held][spread_rows(int(np.sum(~held)), _MAPPED)], self.bright[held]

    @cached_property
    def _map(self) -> Array:
        half, lattice = self.half, map_lattice(self.half.particles, round(_FINE_WAVES[1] / self.diameter))
        insertions = Insertions.plain(half.poses, self._parts[0])
        return accumulate(half.particles, insertions, half.noise, lattice, self.group, self.workers).solve(0.3)[0]

    def _matches(self, rows: Array) -> Array:
        """`(n, shells)`."""
        sample = Sample.of(
            self.half, rows[spread_rows(len(rows), _TESTED)], self._map, self.diameter, len(self._map) // 2
        )
        disc = sample.lattice.samples
        first = min(round(_FINE_WAVES[0] / self.diameter), round(0.6 * disc.radius))
        return disc.shell_means((sample.images * sample.slices).sum(axis=1) * sample.transfer)[:, first:]

    @cached_property
    def _standard(self) -> tuple[Array, float]:
        """Each shell's weight, and the bright particles' match."""
        matches = self._matches(self._parts[1])
        weights = np.maximum(np.convolve(matches.mean(axis=0), np.ones(3), "same"), 0) / (matches.var(axis=0) + 1e-30)
        return weights, float((matches @ weights).mean())

    def holds(self, rows: Array, contrast: float) -> bool:
        """Whether particles of this share of the bright ones' contrast have the fine detail too."""
        weights, standard = self._standard
        matches = self._matches(rows) @ weights
        return bool(matches.mean() > max(_FINE_SHARE * contrast * standard, 3 * matches.std() / np.sqrt(len(matches))))


def _upper_quartiles(values: Array, groups: Array) -> tuple[Array, Array]:
    """For each value: that of its group, and the group's size."""
    _, index, counts = np.unique(groups, return_inverse=True, return_counts=True)
    ranked = values[np.lexsort((values, index))]
    return np.maximum(ranked[np.cumsum(counts) - 1 - counts // 4], 1e-3)[index], counts[index]


def _components(contrast: Array, information: Array) -> tuple[Population, Array, Array, int]:
    """The population of contrasts, each particle's shares of its components, their means, and the bright one."""
    unit = information.mean() ** -0.5
    evidence = Evidence(((contrast - 1) * information * unit)[:, None], (information * unit**2)[:, None, None])
    population = fit_population(evidence, np.ones(len(contrast)))
    means = 1 + unit * population.means[:, 0]
    real = int(np.where(population.shares >= _FEWEST_REAL, means, -np.inf).argmax())
    return population, population.posterior(evidence).shares, means, real


def judge_brightness(
    contrasts: Evidence, half: PosedHalf, diameter: float, group: PointGroup, workers: Workers
) -> Brightness:
    """From each particle's evidence of `Fit.contrasts`."""
    particles, (information, _, round_information) = half.particles, np.einsum("nqq->qn", contrasts.information) + 1e-9
    estimate, shared, outline = 1 + contrasts.score.T / [information, information, round_information]
    level = _upper_quartiles(estimate, particles.optics_group)[0]
    fine = FineDetail(half, np.flatnonzero(estimate > 0.85 * level), diameter, group, workers)
    bright = np.mean((estimate / level)[fine.bright]) if len(fine.bright) else 1.0
    ratio = outline[fine.bright].sum() / (estimate[fine.bright].sum() + 1e-30)
    odd = np.square(outline - ratio * estimate) / (1 / round_information + ratio**2 / information)

    def is_faint(rows: Array, contrast: float) -> bool:
        if contrast < _FAINTEST or min(len(rows), len(fine.bright) // 4) < _FEWEST_TESTED:
            return False
        return odd[rows].mean() < _ODD_OUTLINE * odd[fine.bright].mean() and fine.holds(rows, contrast)

    if particles.micrograph is not None:  # thick ice dims a whole micrograph
        own, counts = _upper_quartiles(estimate / level, particles.micrograph)
        dim = (own < 0.8) & (own > _FAINTEST) & (counts >= _FEWEST_PER_MICROGRAPH)
        tested = np.flatnonzero(dim & (estimate > 0.7 * own * level))
        if len(tested) > _FEWEST_DIM * len(dim) and is_faint(tested, np.mean((estimate / level)[tested]) / bright):
            level = level * np.where(dim, own, 1)
    estimate, information = estimate / level, information * np.square(level / level.mean())
    population, shares, means, real = _components(estimate, information)
    junk, dimmed = np.zeros(len(means)), np.ones(len(means))
    # The low end of one broad distribution is not junk: there must be a gap.
    for k in np.flatnonzero(means < _SUSPECT * means[real]):
        # A small component may be no particle's most probable one.
        members = np.argsort(-shares[:, k], kind="stable")[: round(shares[:, k].sum())]
        if len(members) and is_faint(members, np.mean(estimate[members]) / bright):
            dimmed[k] = means[k] / means[real]
        else:
            junk[k] = population.dip(int(k), real) < _GAP or means[k] < 0.5 * means[real]
    probability = shares @ junk
    # Another molecule can be bright along a mode of its own, but it has little of the mean's detail.
    if np.mean((shared / level < _ALIEN * estimate) & (probability < 0.5)) > _FEWEST_DIM / 3:
        _, own_shares, own_means, real = _components(shared / level / (shares @ dimmed), information)
        alien = own_shares @ (own_means < _ALIEN * own_means[real])
        # Noise lowers both contrasts of a true particle together, so their ratio decides the doubtful ones.
        apart = np.clip((_SUSPECT + 0.05 - shared / level / np.maximum(estimate, 1e-3)) / 0.1, 0, 1)
        probability = np.maximum(probability, np.minimum(1, alien / _DOUBTFUL) * apart)
    contrast = level * (shares @ dimmed)
    contrast = np.ones(len(level)) if np.ptp(contrast) < 0.15 * contrast.max() else contrast / contrast.mean()
    return Brightness(np.clip(probability, 0, 1), contrast, estimate / bright)
