"""Scoring a map against the true states."""

import numpy as np
from scipy import ndimage

from simplerobust.core.imaging.volumes import filtered, forward, shell_correlation, shell_products
from simplerobust.core.particles import Poses
from simplerobust.core.types import Array


def in_true_frame(volume: Array, found: Poses, true: Poses) -> Array:
    """Undo the rigid drift of a refinement, which its poses reveal."""
    left, _, right = np.linalg.svd((found.rotations.transpose(0, 2, 1) @ true.rotations).sum(axis=0))
    turn = left @ right
    errors = np.clip(found.shifts - true.shifts, -2, 2)
    move = np.linalg.lstsq(found.rotations[:, :2].reshape(-1, 3), errors.ravel(), rcond=None)[0]
    centre, matrix = np.full(3, len(volume) // 2), turn[::-1, ::-1]
    return ndimage.affine_transform(volume, matrix, centre - matrix @ centre + move[::-1], order=5)


def region_mask(density: Array) -> Array:
    """A soft mask around a density."""
    smooth = ndimage.gaussian_filter(density, 1.0)
    return ndimage.gaussian_filter(ndimage.binary_dilation(smooth > 0.2 * smooth.max()).astype(np.float32), 1.0)


def score_map(volume: Array, states: list[Array], moving: Array, shells: slice) -> dict[str, float]:
    """Within the mask `moving`: the mean FSC with the first state, and the share of the others in the density."""
    gains = np.zeros(shells.stop)
    # Give the map the amplitudes of the states' common part, so that a filter does not count as a mixture.
    mean, estimate = forward(np.mean(states, axis=0)), forward(volume)
    gains[shells] = (shell_products(mean, mean) / (shell_products(mean, estimate) + 1e-30))[shells]
    basis = np.array([filtered(state, gains != 0)[moving > 0.5] for state in states])
    shares = np.linalg.lstsq(basis.T, filtered(volume, gains)[moving > 0.5], rcond=None)[0]
    return {
        "arm_fsc": float(shell_correlation(volume * moving, states[0] * moving)[shells].mean()),
        "impurity": float(1 - shares[0] / shares.sum()),
    }


def score_selection(state: Array, rows: Array) -> dict[str, float]:
    """Of the particles `rows`, taken as the first state's."""
    hits = np.count_nonzero(state[rows] == 0)
    return {"precision": hits / len(rows), "recall": hits / np.count_nonzero(state == 0)}
