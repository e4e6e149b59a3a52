"""Basins of a density on a graph, and the choice among them."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.flex.graph import Graph
from simplerobust.core.flex.population import Population, Posterior
from simplerobust.core.types import Array

TOLERANCE = 1e-9  # densities that differ by less than this share are equal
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
    of_component: Array  # (components,): the basin of each of the population's components
    membership: Array  # (n, basins): posterior probabilities
    junk: Array  # (n,): the probability of belonging to no basin
    raw_mass: Array  # (basins,)
    view_mass: Array  # (basins,)

    @property
    def labels(self) -> Array:
        """Each particle's most probable basin, or -1 for junk."""
        return np.c_[self.junk, self.membership].argmax(axis=1) - 1

    @property
    def selected(self) -> int:
        """The largest view-balanced mass; ties go to raw mass, then peak density, then the lower index."""
        keys = (-self.peaks, self.density[self.peaks], self.raw_mass.round(6), self.view_mass.round(6))
        return int(np.lexsort(keys)[-1])


def find_basins(population: Population, posterior: Posterior, graph: Graph, view_weights: Array, junk: Array) -> Basins:
    """The watershed of the deconvolved density decides which components form one state.

    A particle's membership is then its posterior, not the side of the saddle on which its noisy
    coordinates fell: that would hand a broad state's flank to a narrow neighbour.
    """
    points = posterior.coordinates
    density = population.density(points)
    parent, peak = watershed(graph.edges, density)
    edges = graph.edges[peak[graph.edges[:, 0]] != peak[graph.edges[:, 1]]]
    # An edge can leap a gap that holds no particle, so its middle counts too.
    height = np.minimum(density[edges].min(axis=1), population.density(points[edges].mean(axis=1)))
    peak = merge_shallow(edges, height, density, peak)
    nearest = [np.square(points - mean).sum(axis=1).argmin() for mean in population.means]
    peaks, of_component = np.unique(peak[nearest], return_inverse=True)
    membership = posterior.shares @ np.eye(len(peaks))[of_component] * (1 - junk[:, None])
    return Basins(
        density, parent, peaks, of_component, membership, junk, membership.sum(axis=0), view_weights @ membership
    )
