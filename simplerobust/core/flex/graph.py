"""Neighbour graphs of particles, their density, and their diffusion coordinates."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.sparse.linalg import eigsh
from scipy.spatial import cKDTree

from simplerobust.core.flex.views import ViewWeights
from simplerobust.core.particles import spread_rows
from simplerobust.core.types import Array

_MOST_NODES = 30000  # with edges; enough to trace any basin that could carry a map
_DENSE = 600  # nodes up to which all eigenvectors are computed


@dataclass(frozen=True)
class Graph:
    """Symmetric, without self edges. Each edge is listed once, with its lower node first."""

    size: int
    edges: Array  # (edges, 2)
    affinity: Array  # (edges,): exp(-d² / bandwidth)
    bandwidth: float
    # In a large set only a sample has edges. Every node then has an anchor: itself, or the nearest in the sample.
    anchors: Array | slice = field(default_factory=lambda: slice(None))

    @staticmethod
    def of_neighbours(neighbours: Array, squared_distances: Array, bandwidth: float) -> Graph:
        """The union of each node's `(n, k)` neighbours."""
        size = len(neighbours)
        own = np.broadcast_to(np.arange(size)[:, None], neighbours.shape)
        other = own != neighbours
        keys, first = np.unique((np.minimum(own, neighbours) * size + np.maximum(own, neighbours))[other], True)
        affinity = np.exp(-squared_distances[other][first].astype(float) / bandwidth)
        return Graph(size, np.column_stack(np.divmod(keys, size)), affinity, bandwidth)

    @cached_property
    def matrix(self) -> sparse.csr_matrix:
        upper = sparse.csr_matrix((self.affinity, self.edges.T), (self.size, self.size))
        return upper + upper.T

    @cached_property
    def components(self) -> Array:
        """The connected component of each node."""
        links = sparse.csr_matrix((np.ones(len(self.edges), bool), self.edges.T), (self.size, self.size))
        labels = csgraph.connected_components(links, directed=False)[1]
        return np.unique(labels[self.anchors], return_inverse=True)[1]

    def density(self, view_weights: ViewWeights) -> Array:
        """Each node's own weight, and its neighbours' by their affinity."""
        return (view_weights + self.matrix @ view_weights)[self.anchors]

    def diffusion_map(self, view_weights: ViewWeights, count: int) -> tuple[Array, Array]:
        """The first non-trivial eigenvalues, and the raw coordinates: unit eigenvectors times their eigenvalues.

        Each eigenvector's largest element is positive.
        """
        scale = sparse.diags(np.sqrt(view_weights / (self.matrix @ view_weights + 1e-300)))
        operator = scale @ self.matrix @ scale
        if self.size <= _DENSE:
            values, vectors = np.linalg.eigh(operator.toarray())
        else:
            start = np.random.default_rng(0).random(self.size)
            values, vectors = eigsh(operator, count + 1, which="LA", v0=start, tol=1e-8)
        values, vectors = values[-2::-1][:count], vectors[:, -2::-1][:, :count]
        return values, values * vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])


def nearest_neighbour_graph(points: Array, k_nn: int) -> Graph:
    """The bandwidth is the median squared distance to the last neighbour."""
    sample = spread_rows(len(points), _MOST_NODES)
    tree = cKDTree(points[sample])
    distances, neighbours = tree.query(points[sample], np.arange(1, min(k_nn + 1, len(sample)) + 1))
    graph = Graph.of_neighbours(neighbours, distances**2, max(float(np.median(distances[:, -1] ** 2)), 1e-12))
    if len(sample) == len(points):
        return graph
    anchors = sample[tree.query(points)[1]]
    anchors[sample] = sample
    return Graph(len(points), sample[graph.edges], graph.affinity, graph.bandwidth, anchors)
