"""SIMPLE's embedding, as a baseline: a diffusion map on pixel distances between registered residuals.

At real noise levels its neighbours are nearly random, and it finds states no better than chance.
"""

from functools import partial

import numpy as np
from scipy import ndimage, optimize
from scipy.spatial import cKDTree

from simplerobust.core.flex.basins import graph_basins
from simplerobust.core.flex.graph import Graph
from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.population import Posterior
from simplerobust.core.flex.preimage import peak_kernel
from simplerobust.core.flex.views import view_bins, view_weights
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import direction_angles, from_euler, spiral_directions
from simplerobust.core.imaging.spectra import disc, to_images, translated
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.passes import Workers, partition
from simplerobust.core.refine.noise import Noise
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array

MOST_PARTICLES = 100_000  # every particle's features are held in memory


def registered_residuals(
    noise: Noise, lattice: Lattice, grid: Array, diameter: float, particles: Particles, rows: Array, poses: Poses,
    directions: Array,
) -> Array:  # fmt: skip
    """Features of `rows`: each image less the map's projection along its bin's direction, in that bin's frame."""
    samples, box = lattice.samples, lattice.box
    angles = direction_angles(directions)
    in_plane = poses.rotations @ from_euler(angles).transpose(0, 2, 1)
    angles[:, 2] = np.rad2deg(np.arctan2(in_plane[:, 0, 1] - in_plane[:, 1, 0], in_plane[:, 0, 0] + in_plane[:, 1, 1]))
    ctf, whitening = particles.transfer(rows, samples), noise.whitening(particles.optics_group[rows], samples)
    residuals = translated(particles.spectra(rows, samples), samples, poses.shifts, np.sign(ctf) * whitening)
    residuals -= (np.abs(ctf) * whitening)[:, None] * project(lattice, grid, from_euler(angles))
    residuals /= np.sqrt(np.square(residuals).mean(axis=(1, 2), keepdims=True)) + np.float32(1e-20)
    # The cropped box's disc lists the same frequencies in the same order.
    images = to_images(residuals, disc(box, samples.radius))
    mask = masks.sphere(box, diameter)[box // 2]
    pixels = np.argwhere(mask > 0) - box // 2
    turns = from_euler(angles * [0, 0, 1])[:, 1::-1, 1::-1]
    turned = [
        ndimage.map_coordinates(image, turn @ pixels.T + box // 2, order=1)
        for image, turn in zip(images, turns, strict=True)
    ]
    return np.array(turned) * mask[mask > 0]


def gated_neighbours(
    features: Array, bins: Array, directions: Array, candidates: int, k_nn: int
) -> tuple[Array, Array]:
    """Each particle's nearest features among the `candidates` of nearest view, and their squared distances."""
    neighbours, distances = np.empty((len(bins), k_nn), np.int64), np.empty((len(bins), k_nn))
    power = np.square(features).sum(axis=1)
    for own in np.unique(bins):
        rank = np.argsort(np.argsort(-directions @ directions[own], kind="stable"))
        near = np.argsort(rank[bins], kind="stable")[: candidates + 1]
        rows = np.flatnonzero(bins == own)
        squared = np.maximum(power[rows, None] + power[near] - 2 * features[rows] @ features[near].T, 0)
        squared[rows[:, None] == near] = np.inf
        best = np.argsort(squared, axis=1, kind="stable")[:, :k_nn]
        neighbours[rows], distances[rows] = near[best], np.take_along_axis(squared, best, axis=1)
    return neighbours, distances


def choose_bandwidth(squared: Array, mode: str, tune: float) -> float:
    """`ferguson` takes the middle of the rise in log total affinity, and falls back on `median`."""
    median, scale = float(np.median(squared[:, -1])) + 1e-30, float(np.median(squared)) + 1e-30
    if mode == "median" or squared.size < 16:
        return median
    logs = np.linspace(-np.log(1000), np.log(1000), 121)
    relative = squared.ravel() / scale
    # Each particle's affinity with itself gives the curve its lower plateau.
    totals = np.array([np.log(len(squared) + np.exp(-relative / width).sum()) for width in np.exp(logs)])
    fit = optimize.least_squares(
        lambda p: p[2] * np.tanh(p[0] * logs + p[1]) + p[3] - totals, [1, 0, np.ptp(totals) / 2, totals.mean()]
    )
    middle = -fit.x[1] / fit.x[0]
    return tune * scale * float(np.exp(middle)) if fit.success and abs(middle) <= np.log(100) else median


def _labelling_cost(x: Array, keep: Array, ceiling: int) -> float:
    cost = sum(np.square(part - part.mean()).sum() / max(part.var(), 1e-4) for part in (x[keep], x[~keep]) if len(part))
    late = np.maximum(0, np.flatnonzero(keep) - 3).sum() / max(1, ceiling - 4)
    return float(cost + 0.35 * (keep[1:] != keep[:-1]).sum() + 0.7 * (keep[1:] & ~keep[:-1]).sum() + 0.1 * late)


def icm_rank(eigenvalues: Array) -> int:
    """How many modes to keep, by iterated conditional modes below the spectrum's largest gap. It is never zero."""
    x = np.log(np.maximum(eigenvalues, 1e-12))
    if len(x) < 2 or np.ptp(x) == 0:
        return 1
    x = (x - x.min()) / np.ptp(x)
    ceiling = int(np.argmax(-np.diff(x))) + 1
    results = []
    for start in (ceiling, max(1, ceiling // 2)):
        keep = np.arange(len(x)) < start
        for _ in range(max(16, len(x))):
            before = keep.copy()
            data = [np.square(x - part.mean()) / max(part.var(), 1e-4) for part in (x[~keep], x[keep])]
            for q in range(1, ceiling):
                sides = keep[q - 1], keep[q + 1]
                drop = data[0][q] + 0.35 * sum(map(int, sides)) + 0.7 * sides[1]
                stay = data[1][q] + 0.35 * (2 - sum(map(int, sides))) + 0.7 * (not sides[0])
                keep[q] = stay + 0.1 * max(0, q - 3) / max(1, ceiling - 4) < drop
            if (keep == before).all():
                break
        results.append((_labelling_cost(x, keep, ceiling), int(np.flatnonzero(keep)[-1]) + 1))
    return min(results)[1]


def embed(
    half: PosedHalf, standard: Array, diameter: float, group: PointGroup, options: FlexOptions, workers: Workers
) -> Landscape:
    particles = half.particles
    lattice = Lattice(particles.disc(max(4, int(particles.field_angstrom / options.lp))), 2.0)
    grid = lattice.transform(masks.flattened(standard, masks.sphere(particles.box, diameter)))
    directions = spiral_directions(options.nspace)
    bins = cKDTree(directions).query(half.poses.rotations[:, 2])[1]
    task = partial(registered_residuals, half.noise, lattice, grid, diameter)
    batches = partition(np.arange(len(particles)), 256)
    parts = workers.map(task, particles, batches, lambda rows: (rows, half.poses[rows], directions[bins[rows]]))
    features = np.concatenate(list(parts))
    candidates = min(max(options.nang_nbrs, options.k_nn), len(particles) - 1)
    neighbours, squared = gated_neighbours(features, bins, directions, candidates, min(options.k_nn, candidates))
    bandwidth = choose_bandwidth(squared, options.bandwidth_mode, options.bandwidth_tune)
    graph, balance = Graph.of_neighbours(neighbours, squared, bandwidth), view_weights(bins, options.view_balance)
    eigenvalues, points = graph.diffusion_map(balance, options.neigs)
    points = points[:, : icm_rank(eigenvalues) if options.icm else None]
    views = view_bins(half.poses.rotations, group)
    return Landscape(
        options, lattice.samples.radius, Posterior.exactly(points), points, views, graph,
        graph_basins(graph, balance, merge=False), peak_kernel, None,
        {"modes": points.shape[1], "diffusion_eigenvalues": eigenvalues, "candidates": candidates},
    )  # fmt: skip
