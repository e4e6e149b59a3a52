"""Orientations as matrices and Euler angles, and even grids of directions."""

import numpy as np

from simplerobust.core.types import Array


def _turn(radians: Array, first: int, second: int) -> Array:
    matrices = np.tile(np.eye(3), (len(radians), 1, 1))
    matrices[:, first, first] = matrices[:, second, second] = np.cos(radians)
    matrices[:, first, second] = np.sin(radians)
    matrices[:, second, first] = -np.sin(radians)
    return matrices


def from_euler(degrees: Array) -> Array:
    """Matrices `(n, 3, 3)` of `(n, 3)` angles rot, tilt and psi."""
    rot, tilt, psi = np.deg2rad(degrees).T
    return _turn(psi, 0, 1) @ _turn(tilt, 2, 0) @ _turn(rot, 0, 1)


def to_euler(matrices: Array) -> Array:
    """Angles rot, tilt and psi in degrees, `(n, 3)`, of `(n, 3, 3)` matrices."""
    angles = direction_angles(matrices[:, 2].astype(float))
    # Taking psi from what rot and tilt leave stays exact at the poles, where rot is arbitrary.
    in_plane = matrices @ from_euler(angles).transpose(0, 2, 1)
    angles[:, 2] = np.rad2deg(np.arctan2(in_plane[:, 0, 1], in_plane[:, 0, 0]))
    return angles


def direction_angles(directions: Array) -> Array:
    """Euler angles in degrees, with psi zero, that look along `(n, 3)` directions."""
    x, y, z = directions.T
    return np.rad2deg(np.c_[np.arctan2(y, x), np.arctan2(np.hypot(x, y), z), np.zeros(len(x))])


def random_rotations(rng: np.random.Generator, count: int) -> Array:
    """Uniformly distributed orientations."""
    angles = direction_angles(rng.standard_normal((count, 3)))
    angles[:, 2] = rng.uniform(-180, 180, count)
    return from_euler(angles)


def spiral_directions(count: int) -> Array:
    """Unit vectors `(count, 3)` that cover the sphere evenly."""
    index = np.arange(count) + 0.5
    z = 1 - 2 * index / count
    azimuth = np.pi * (1 + np.sqrt(5)) * index
    return np.c_[np.sqrt(1 - z**2) * np.cos(azimuth), np.sqrt(1 - z**2) * np.sin(azimuth), z]


def angles_between(first: Array, second: Array, operators: Array) -> Array:
    """Degrees from each orientation in `first` to the nearest symmetry mate of its partner in `second`."""
    traces = (second.transpose(0, 2, 1) @ first).reshape(-1, 9) @ operators.reshape(-1, 9).T
    return np.rad2deg(np.arccos(np.clip((traces.max(axis=1) - 1) / 2, -1, 1)))
