"""The competing poses of each particle."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from simplerobust.core.imaging.project import turned
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.particles import Poses
from simplerobust.core.types import Array


@dataclass
class Candidates:
    """A fixed number of slots per particle. After `pruned` they are in order of score."""

    rotations: Array  # (n, slots, 3, 3)
    shifts: Array  # (n, slots, 2), pixels
    score: Array  # (n, slots): log evidence, or -inf in an empty slot
    contrast: Array  # (n, slots)
    misfit: Array  # (n, slots): the residual's power over that of the noise
    covariance: Array  # (n, slots, 5, 5): of three turns in radians and two shifts in pixels

    @staticmethod
    def at(rotations: Array, shifts: Array, score: Array) -> Candidates:
        ones = np.ones(score.shape, np.float32)
        given = (np.array(array, np.float32, order="C") for array in (rotations, shifts, score))
        return Candidates(*given, ones, ones.copy(), np.zeros((*score.shape, 5, 5), np.float32))  # type: ignore[call-arg]

    @staticmethod
    def empty(count: int, slots: int) -> Candidates:
        rotations = np.tile(np.eye(3, dtype=np.float32), (count, slots, 1, 1))
        return Candidates.at(rotations, np.zeros((count, slots, 2)), np.full((count, slots), -np.inf))

    def _arrays(self) -> list[Array]:
        return [getattr(self, field.name) for field in fields(self)]

    def __getitem__(self, index: Array | tuple) -> Candidates:
        return Candidates(*(np.ascontiguousarray(array[index]) for array in self._arrays()))

    def __setitem__(self, index: Array | tuple, other: Candidates) -> None:
        for mine, theirs in zip(self._arrays(), other._arrays(), strict=True):
            mine[index] = theirs

    def joined(self, other: Candidates) -> Candidates:
        """The slots of both."""
        return Candidates(*(np.concatenate(pair, axis=1) for pair in zip(self._arrays(), other._arrays(), strict=True)))

    @property
    def best(self) -> Poses:
        return Poses(self.rotations[:, 0], self.shifts[:, 0])

    @property
    def posterior(self) -> Array:
        weights = np.exp(self.score - self.score.max(axis=1, keepdims=True))
        return weights / weights.sum(axis=1, keepdims=True)

    def drawn(self, rows: Array, slots: Array, rng: np.random.Generator) -> Poses:
        """A pose from the Gaussian posterior about each of some candidates."""
        poses, normal = Poses(self.rotations[rows, slots], self.shifts[rows, slots]), rng.normal(size=(len(rows), 5))
        _displace(self.covariance, rows, slots, normal, poses.rotations, poses.shifts)
        return poses

    def invert(self) -> None:
        """Turn each pose by half a turn in its plane, so that it fits the map inverted through its centre."""
        signs = np.array([-1, -1, 1, 1, 1], np.float32)
        self.rotations *= signs[:3, None]
        self.covariance *= np.outer(signs, signs)

    def pruned(self, slots: int, drop: float, degrees: float, group: PointGroup) -> Candidates:
        """The best, without those that score `drop` below the first or lie within `degrees` of a better one."""
        kept = distinct_slots(self.rotations, self.score, slots, drop, degrees, group)
        result = self[np.arange(len(kept))[:, None], kept]
        result.score[kept < 0] = -np.inf
        return result


@kernel
def _displace(covariance: Array, rows: Array, slots: Array, normal: Array, rotations: Array, shifts: Array) -> None:
    root, step = np.empty((5, 5)), np.empty(5)  # Cholesky's factor, row by row
    for i in range(len(rows)):
        for p in range(5):
            step[p] = 0
            for q in range(p + 1):
                rest = float(covariance[rows[i], slots[i], p, q])
                for r in range(q):
                    rest -= root[p, r] * root[q, r]
                root[p, q] = np.sqrt(max(rest, 0.0)) if p == q else rest / root[q, q] if root[q, q] else 0.0
                step[p] += root[p, q] * normal[i, q]
        turned(rotations[i], step[0], step[1], step[2], rotations[i])
        shifts[i, 0] += step[3]
        shifts[i, 1] += step[4]


def distinct_slots(rotations: Array, score: Array, slots: int, drop: float, degrees: float, group: PointGroup) -> Array:
    """The slots that `Candidates.pruned` keeps, then -1."""
    order = np.argsort(-score, axis=1, kind="stable")
    kept = np.full((len(order), slots), -1)
    _prune(rotations, score, order, group.operators, drop, 1 + 2 * np.cos(np.deg2rad(degrees)), kept)
    return kept


@kernel
def _near(first: Array, second: Array, operators: Array, trace: float) -> bool:
    for g in range(len(operators)):
        total = 0.0
        for i in range(3):
            for j in range(3):
                relative = first[0, i] * second[0, j] + first[1, i] * second[1, j] + first[2, i] * second[2, j]
                total += operators[g, i, j] * relative
        if total > trace:
            return True
    return False


@kernel
def _prune(
    rotations: Array, score: Array, order: Array, operators: Array, drop: float, trace: float, kept: Array
) -> None:
    for i in range(len(order)):
        count = 0
        for slot in order[i]:
            if count == kept.shape[1] or not score[i, slot] >= score[i, order[i, 0]] - drop:
                break
            distinct = True
            for better in range(count):
                distinct = distinct and not _near(rotations[i, slot], rotations[i, kept[i, better]], operators, trace)
            if distinct:
                kept[i, count] = slot
                count += 1
