"""Scipion's `(n, 4, 4)` matrices, which take the image to the volume, and RELION's angles and shifts in Å."""

import numpy as np

from simplerobust.core.imaging.rotations import from_euler, to_euler
from simplerobust.core.types import Array
from simplerobust.errors import InputError


def to_relion(matrices: Array, pixel_size: float) -> Array:
    """`(n, 5)`."""
    rotations = matrices[:, :3, :3].transpose(0, 2, 1).copy()
    if not np.allclose(rotations @ matrices[:, :3, :3], np.eye(3), atol=1e-3):
        raise InputError("The particles' alignment holds matrices that are not rotations.")
    rotations[:, 2] *= np.sign(np.linalg.det(rotations))[:, None]  # a mirror along the view changes no projection
    shifts = np.einsum("nij,nj->ni", rotations, matrices[:, :3, 3])[:, :2]
    return np.c_[to_euler(rotations), shifts * pixel_size]


def from_relion(poses: Array, pixel_size: float) -> Array:
    matrices = np.tile(np.eye(4), (len(poses), 1, 1))
    matrices[:, :3, :3] = from_euler(poses[:, :3]).transpose(0, 2, 1)
    matrices[:, :3, 3] = np.einsum("nij,nj->ni", matrices[:, :3, :2], poses[:, 3:] / pixel_size)
    return matrices
