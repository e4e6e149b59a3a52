"""One half set's conformational landscape, from its own images and map alone."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simplerobust.core.flex.basins import Basins, find_basins
from simplerobust.core.flex.graph import Graph, nearest_neighbour_graph
from simplerobust.core.flex.junk import junk_probability
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.flex.population import Population, fit_population, in_noise_units
from simplerobust.core.flex.preimage import PreimageWeights, preimage_weights
from simplerobust.core.flex.views import view_bins, view_weights
from simplerobust.core.particles import spread_rows
from simplerobust.core.types import Array

# Resolutions are counted in waves across the molecule: the shell times the diameter over the box.
_SEARCH_WAVES = 13.0
_FINEST_WAVES = 18.0
_SEARCH_ROUNDS = 8
_POLISH_ROUNDS = 2
_MOST_FITTED = 30000  # particles in a round of EM; all of them get coordinates
_HELD_OUT = 0.15
SIGNIFICANCE = 4.0  # deviations
LEAST_STRENGTH = 0.3  # a mode weaker than this in a single image cannot separate states


@dataclass(frozen=True)
class FlexOptions:
    max_modes: int
    resolution: float | None  # Å; None chooses it from the data
    k_nn: int
    view_balance: bool
    preimage_ndim: int
    seed: int


@dataclass(frozen=True)
class ModeTest:
    """Each candidate mode in held-out particles; see `LowRank.test`."""

    strength: Array
    significance: Array

    @property
    def kept(self) -> Array:
        return (self.significance > SIGNIFICANCE) & (self.strength > LEAST_STRENGTH)


@dataclass(frozen=True)
class Landscape:
    radius: int  # the last shell used
    coordinates: Array  # (n, modes), in units of a typical particle's noise
    estimates: Array  # the same before deconvolution
    bins: Array
    view_weights: Array
    population: Population
    graph: Graph
    basins: Basins
    weights: PreimageWeights

    @property
    def members(self) -> Array:
        """Which particles most probably belong to the selected basin."""
        return self.basins.labels == self.basins.selected

    @property
    def share(self) -> float:
        """The selected basin's share of the view-balanced mass."""
        return float(self.basins.view_mass[self.basins.selected] / self.basins.view_mass.sum())


def visits(count: int) -> int:
    """About how many particles `find_modes` and `map_landscape` visit, for progress bars."""
    return int(min(count, _MOST_FITTED) * (_SEARCH_ROUNDS * (1 - _HELD_OUT) + _POLISH_ROUNDS + 1)) + count


def _shell(model: LowRank, options: FlexOptions, waves: float) -> int:
    if options.resolution is None:
        return round(waves / model.diameter)
    return max(4, round(model.particles.field_angstrom / options.resolution))


def find_modes(model: LowRank, options: FlexOptions) -> ModeTest:
    """Leave in `model` the modes that also show in particles which did not help to find them."""
    rng = np.random.default_rng(options.seed)
    order = rng.permutation(len(model.particles))[:_MOST_FITTED]
    held_out, fitted = map(np.sort, np.split(order, [int(_HELD_OUT * len(order))]))
    model.set_radius(_shell(model, options, _SEARCH_WAVES))
    model.start(options.max_modes, rng)
    for _ in range(_SEARCH_ROUNDS):
        model.improve(fitted)
    test = ModeTest(*model.test(held_out))
    model.modes = model.modes[test.kept]
    return test


def map_landscape(model: LowRank, options: FlexOptions) -> Landscape:
    """From at least one mode to the weights of the dominant state."""
    rows = spread_rows(len(model.particles), _MOST_FITTED)
    if options.resolution is None and model.edge_share() > 0.1:
        model.set_radius(_shell(model, options, _FINEST_WAVES))
    for _ in range(_POLISH_ROUNDS):
        model.improve(rows)
    evidence, contrast = model.cross_fitted(rows)
    evidence, junk = in_noise_units(evidence), junk_probability(contrast, model.particles.optics_group)
    bins = view_bins(model.poses.rotations, model.group)
    balance = view_weights(bins) if options.view_balance else np.ones(len(bins))
    population = fit_population(evidence, balance * (1 - junk))
    posterior = population.posterior(evidence)
    graph = nearest_neighbour_graph(posterior.coordinates, options.k_nn)
    basins = find_basins(population, posterior, graph, balance, junk)
    weights = preimage_weights(population, posterior, basins, options.preimage_ndim)
    estimates = np.linalg.solve(evidence.information + 0.01 * np.eye(len(model.modes)), evidence.score[..., None])[
        ..., 0
    ]
    return Landscape(model.radius, posterior.coordinates, estimates, bins, balance, population, graph, basins, weights)
