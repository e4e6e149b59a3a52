"""Basins of a density on a graph, and the choice among them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from simplerobust.core.flex.graph import Graph
from simplerobust.core.flex.population import Population, Posterior
from simplerobust.core.flex.views import ViewWeights
from simplerobust.core.types import Array

TOLERANCE = 1e-9  # densities that differ by less than this share are equal
RAREST = 0.025  # a smaller basin is what the junk test missed, or a few wrong poses
SADDLE = 0.5  # basins merge when their saddle is above this share of the lower peak


def watershed(edges: Array, density: Array) -> tuple[Array, Array]:
    """Each node's parent, and the peak at which its ascent ends.

    The parent is the densest neighbour that is denser than the node, and among equals the lowest index.
    """
    node, neighbour = np.r_[edges, edges[:, ::-1]].T
    highest = density.copy()
    np.maximum.at(highest, node, density[neighbour])
    uphill = (density[neighbour] > density[node] * (1 + TOLERANCE)) & (
        density[neighbour] * (1 + TOLERANCE) >= highest[node]
    )
    parent = np.full(len(density), len(density))
    np.minimum.at(parent, node[uphill], neighbour[uphill])
    parent = peak = np.where(parent < len(density), parent, np.arange(len(density)))
    while (peak[peak] != peak).any():
        peak = peak[peak]
    return parent, peak


def _ascents(graph: Graph, density: Array) -> tuple[Array, Array]:
    """The watershed, in which a node without edges goes to its anchor."""
    parent, peak = watershed(graph.edges, density)
    nodes = np.arange(graph.size)
    return np.where(nodes[graph.anchors] == nodes, parent, nodes[graph.anchors]), peak[graph.anchors]


def merge_shallow(edges: Array, height: Array, density: Array, peak: Array) -> Array:
    """Each node's peak after merging, from the highest saddle down. `height` is the lowest density along each edge."""
    crossing = np.flatnonzero(peak[edges[:, 0]] != peak[edges[:, 1]])
    crossing = crossing[np.argsort(-height[crossing], kind="stable")]
    pairs = np.sort(peak[edges[crossing]], axis=1)
    owner = np.arange(len(peak))

    def summit(node: int) -> int:
        while owner[node] != node:
            node = owner[node]
        return node

    for saddle in np.sort(np.unique(pairs, axis=0, return_index=True)[1]):
        higher, lower = sorted(map(summit, pairs[saddle]), key=lambda node: (-density[node], node))
        if height[crossing[saddle]] > SADDLE * density[lower]:
            owner[lower] = higher
    peaks, index = np.unique(peak, return_inverse=True)
    return np.array([summit(node) for node in peaks])[index]


@dataclass(frozen=True)
class Basins:
    """Basins are numbered by the index of their peak particle."""

    density: Array  # (n,)
    parent: Array  # (n,)
    peaks: Array  # (basins,)
    view_weights: ViewWeights  # (n,)
    # A particle may have one latent position or several, each in some basin with some probability.
    basin_of: Array  # (n, positions)
    probability: Array  # (n, positions); what a row lacks of one is the probability of junk

    def within(self, basin: int) -> Array:
        """The probabilities of the positions that lie in one basin, and zero for the others."""
        return self.probability * (self.basin_of == basin)

    @cached_property
    def junk(self) -> Array:
        return np.clip(1 - self.probability.sum(axis=1), 0, 1)

    @cached_property
    def labels(self) -> Array:
        """Each particle's most probable basin, or -1 for junk."""
        pooled = np.einsum("nk,nkl->nl", self.probability, self.basin_of[:, :, None] == self.basin_of[:, None])
        best = np.arange(len(pooled)), pooled.argmax(axis=1)
        return np.where(pooled[best] >= self.junk, self.basin_of[best], -1)

    def _mass(self, weights: Array) -> Array:
        return np.bincount(self.basin_of.ravel(), (self.probability * weights[:, None]).ravel(), len(self.peaks))

    @cached_property
    def raw_mass(self) -> Array:
        return self._mass(np.ones(len(self.density)))

    @cached_property
    def view_mass(self) -> Array:
        return self._mass(self.view_weights)

    @property
    def notable(self) -> Array:
        """The basins that are large enough to be a state."""
        return np.flatnonzero(self.raw_mass >= min(RAREST * len(self.density), self.raw_mass[self.selected]))

    @cached_property
    def choice(self) -> tuple[int, str]:
        """The selected basin, and the first rule that left it alone."""
        rules = {
            "view_mass": self.view_mass,
            "raw_mass": self.raw_mass,
            "peak_density": self.density[self.peaks],
        }
        tied = np.arange(len(self.peaks))
        for rule, values in rules.items():
            tied = tied[values[tied] * (1 + TOLERANCE) >= values[tied].max()]
            if len(tied) == 1:
                return int(tied[0]), rule
        return int(tied[0]), "peak_particle"

    @property
    def selected(self) -> int:
        return self.choice[0]

    def probability_of(self, label: int) -> Array:
        """Each particle's probability of a basin, or of junk."""
        return self.junk if label < 0 else self.within(label).sum(axis=1)

    def share_error(self, basin: int) -> float:
        """The standard error of a basin's view-balanced share. It grows as memberships become uncertain."""
        weights, probability = self.view_weights / self.view_weights.sum(), self.probability_of(basin)
        share = weights @ probability
        squares = np.square(probability - share)
        return float(share * (1 - share) * np.sqrt(weights**2 @ squares) / (weights @ squares + 1e-30))


def graph_basins(graph: Graph, view_weights: ViewWeights, merge: bool) -> Basins:
    """The watershed of the graph's own density. Each particle belongs to the basin where its ascent ends."""
    density = graph.density(view_weights)
    parent, peak = _ascents(graph, density)
    if merge:
        peak = merge_shallow(graph.edges, density[graph.edges].min(axis=1), density, peak)
    peaks, labels = np.unique(peak, return_inverse=True)
    return Basins(density, parent, peaks, view_weights, labels[:, None], np.ones((graph.size, 1)))


def population_basins(
    population: Population, posterior: Posterior, graph: Graph, view_weights: ViewWeights, junk: Array
) -> Basins:
    """The watershed of the deconvolved density decides which components form one state.

    A particle's membership is then its posterior, not the side of the saddle on which its noisy
    coordinates fell: that would hand a broad state's flank to a narrow neighbour.
    """
    points = posterior.coordinates
    density = population.density(points)
    parent, peak = _ascents(graph, density)
    edges = graph.edges[peak[graph.edges[:, 0]] != peak[graph.edges[:, 1]]]
    # An edge can leap a gap that holds no particle, so its middle counts too.
    height = np.minimum(density[edges].min(axis=1), population.density(points[edges].mean(axis=1)))
    peak = merge_shallow(edges, height, density, peak)
    nearest = [np.square(points - mean).sum(axis=1).argmin() for mean in population.means]
    peaks, of_component = np.unique(peak[nearest], return_inverse=True)
    probability = posterior.shares * (1 - junk[:, None])
    return Basins(density, parent, peaks, view_weights, np.broadcast_to(of_component, probability.shape), probability)
