"""The nearest-neighbour graph of the particles' coordinates."""

from dataclasses import dataclass

import numpy as np
from scipy.spatial import cKDTree

from simplerobust.core.types import Array


@dataclass(frozen=True)
class Graph:
    """Symmetric, without self edges. Each edge is listed once, with its lower node first."""

    size: int
    edges: Array  # (edges, 2)
    affinity: Array  # (edges,): exp(-d² / bandwidth)
    bandwidth: float


def nearest_neighbour_graph(points: Array, k_nn: int) -> Graph:
    size = len(points)
    distances, neighbours = cKDTree(points).query(points, np.arange(1, min(k_nn + 1, size) + 1))
    own = np.broadcast_to(np.arange(size)[:, None], neighbours.shape)
    keys = np.unique((np.minimum(own, neighbours) * size + np.maximum(own, neighbours))[own != neighbours])
    edges = np.column_stack(np.divmod(keys, size))
    bandwidth = max(float(np.median(distances[:, -1] ** 2)), 1e-12)
    lengths = np.square(points[edges[:, 0]] - points[edges[:, 1]]).sum(axis=1)
    return Graph(size, edges, np.exp(-lengths / bandwidth), bandwidth)


def diffusion_map(graph: Graph, view_weights: Array, count: int) -> tuple[Array, Array]:
    """The first non-trivial eigenvalues and raw diffusion coordinates. Dense, so meant for a sample."""
    affinity = np.eye(graph.size)
    affinity[*graph.edges.T] = affinity[*graph.edges.T[::-1]] = graph.affinity
    scale = np.sqrt(view_weights / (affinity @ view_weights))
    values, vectors = np.linalg.eigh(affinity * np.outer(scale, scale))
    values, vectors = values[-2::-1][:count], vectors[:, -2::-1][:, :count]
    return values, values * vectors * np.sign(vectors[np.abs(vectors).argmax(axis=0), np.arange(len(values))])
