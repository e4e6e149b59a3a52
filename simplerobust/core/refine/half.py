"""All that one half set knows during refinement. It never sees the other half."""

from dataclasses import replace
from typing import Any

import numpy as np

from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.rotations import angles_between
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.imaging.volumes import last_shell
from simplerobust.core.particles import Particles, Poses, spread_rows
from simplerobust.core.passes import Workers
from simplerobust.core.refine.align import SLOTS, Aligner, Blend
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.centring import find_centres
from simplerobust.core.refine.noise import Noise, image_noise, residual_noise
from simplerobust.core.refine.polish import Priors
from simplerobust.core.refine.reconstruct import Insertions, accumulate, map_lattice
from simplerobust.core.types import Array

_FREE_TURN = np.deg2rad(15)
_LOCAL_TURN = np.deg2rad(3)
_JUMP_DEGREES = 15.0
_MATURE_FSC = 0.7
_DECIDED, _SURE = 0.9, 0.97  # posteriors of the best pose
_DOUBTED, _MOST_CONFUSED = 128, 0.08
_WORST_MISFIT = 1.2  # images that fit worse count for less


class HalfSet:
    def __init__(
        self, particles: Particles, poses: Poses | None, diameter: float, group: PointGroup, seed: int, workers: Workers
    ) -> None:
        self.particles, self.diameter, self.group, self.workers = particles, diameter, group, workers
        self.noise = image_noise(particles, workers)
        self.candidates = Candidates.empty(len(particles), SLOTS)
        self.lost = np.full(len(particles), poses is None)  # which particles need a global search
        self.mature = False  # whether the latest reference was good in all the shells that the global search wants
        self.blend: Blend | None = None
        self.rng = np.random.default_rng(seed)
        self.rows = np.arange(0)  # the particles of the latest round
        self.centres = np.zeros((len(particles), 2), np.float32)  # about which the shifts are expected
        shift = 0.05 * diameter * particles.box
        if poses is not None:
            self.candidates.rotations[:, 0], self.candidates.shifts[:, 0] = poses.rotations, poses.shifts
            self.candidates.score[:, 0] = 0
            shift = max(shift, float(np.sqrt(np.square(poses.shifts).mean())))
        self.priors = Priors(np.inf, shift, _FREE_TURN if poses is None else _LOCAL_TURN)

    @property
    def poses(self) -> Poses:
        return self.candidates.best

    @property
    def decided_share(self) -> float:
        """Of the latest round's particles: those whose best pose is far more probable than its rivals."""
        return float(np.mean(self.candidates[self.rows].posterior[:, 0] > _DECIDED))

    def state(self) -> dict[str, Any]:
        """All that changes from round to round but `blend`, for a checkpoint."""
        parts = {name: vars(getattr(self, name)) for name in ("noise", "candidates", "priors")}
        rng = self.rng.bit_generator.state
        return parts | {
            "lost": self.lost,
            "mature": self.mature,
            "rows": self.rows,
            "rng": rng,
            "centres": self.centres,
        }

    def restore(self, state: dict[str, Any]) -> None:
        self.noise, self.candidates = Noise(**state["noise"]), Candidates(**state["candidates"])
        self.priors, self.rng.bit_generator.state = Priors(**state["priors"]), state["rng"]
        self.lost, self.mature, self.rows = state["lost"], state["mature"], state["rows"]
        self.centres = state["centres"]

    def centre(self, reference: Array, given: Array | None) -> None:
        """Before a first global search. `given` are the shifts of a 2D classification."""
        where = self.particles, self.noise, reference, self.diameter
        centres, shift = find_centres(*where, given, self.priors.shift, self.workers)
        self.centres, self.priors = centres.astype(np.float32), replace(self.priors, shift=shift)

    def doubt(self, reference: Array, radius: int) -> None:
        """Search everywhere for all particles, if that moves many of a sample to poses that fit well.

        Given poses may be right for most particles and confused with another view for the rest.
        """
        rows = spread_rows(len(self.particles), _DOUBTED)
        sample, noise = self.particles[rows], self.noise.of(self.particles, rows)
        aligner = Aligner(sample, noise, reference, radius, self.diameter, self.group)
        found, everyone, rng = self.candidates[rows], np.ones(len(rows), bool), np.random.default_rng(0)
        aligner.align(found, np.arange(len(rows)), everyone, self.centres[rows], self.priors, None, rng, self.workers)
        old = self.poses.rotations[rows]
        turns = np.array([angles_between(old, new, self.group.operators) for new in found.rotations.swapaxes(0, 1)]).T
        left = (found.posterior * (turns < 2 * _JUMP_DEGREES)).sum(axis=1) < 1 - _DECIDED
        bright = found.contrast[:, 0] > 0.85 * np.quantile(found.contrast[:, 0], 0.6)
        self.lost[:] = left[bright].mean() > _MOST_CONFUSED

    def align(self, reference: Array, fsc: Array, radius: int, count: int) -> tuple[float, float]:
        """Update the poses of `count` particles, then the noise and the priors.

        Returns the median change of orientation and the median posterior deviation, in degrees.
        """
        rows = self.rows = spread_rows(len(self.particles), count)
        known = self.candidates
        aligner = Aligner(self.particles, self.noise, reference, radius, self.diameter, self.group)
        if np.isinf(self.priors.contrast):
            aligner.rescale()
        before, seen = known.rotations[rows, 0], np.isfinite(known.score[rows, 0])
        aligner.align(known, rows, self.lost, self.centres, self.priors, self.blend, self.rng, self.workers)
        self.noise = residual_noise(
            self.particles,
            rows,
            self.poses,
            known.contrast[:, 0],
            aligner.lattice,
            aligner.grid,
            self.noise,
            self.workers,
        )
        found = known[rows]
        turns = np.where(seen, angles_between(before, found.rotations[:, 0], self.group.operators), 180.0)
        was_mature, self.mature = self.mature, aligner.search_radius() <= last_shell(fsc, _MATURE_FSC)
        if self.mature:
            # A wrong pose can be sure of itself too, but it matches the image less well.
            bright = found.contrast[:, 0] > 0.9 * np.median(found.contrast[:, 0])
            self.lost[rows[(found.posterior[:, 0] > _SURE) & (bright | (turns < _JUMP_DEGREES) & was_mature)]] = False
        self._update_priors(found[:, 0], self.centres[rows])
        accuracy = np.sqrt(np.trace(found.covariance[:, 0, :3, :3], axis1=1, axis2=2))
        return float(np.median(turns[seen] if seen.any() else turns)), float(np.rad2deg(np.median(accuracy)))

    def _update_priors(self, best: Candidates, centres: Array) -> None:
        shift = np.sqrt(np.square(best.shifts - centres).mean() + best.covariance[:, [3, 4], [3, 4]].mean())
        # The estimates are shrunk by the old prior, so their spread understates the true one.
        contrast = np.clip(1.4 * best.contrast.std() / best.contrast.mean(), 0.15, 0.5)
        self.priors = Priors(float(contrast), max(float(shift), 0.005 * self.particles.box), self.priors.turn)

    def reconstruct(self, radius: int) -> NormalEquations:
        """Insert the latest round's particles at all their likely poses, weighted by posterior and contrast.

        Each pose is drawn from its uncertainty. At its very peak a faint image's noise matches the reference, whose
        errors would then return in every round.
        """
        found = self.candidates[self.rows]
        weight = found.posterior
        weight[weight < 0.05] = 0
        weight /= weight.sum(axis=1, keepdims=True) * np.maximum(1, found.misfit[:, :1] / _WORST_MISFIT) ** 2
        contrast = np.minimum(found.contrast / np.median(found.contrast[:, 0]), 2.5)
        used = np.nonzero(weight)
        insertions = Insertions(
            self.rows[used[0]],
            found.drawn(used[0], used[1], self.rng),
            (weight * contrast)[used][:, None],
            (weight * contrast**2)[used][:, None, None],
        )
        lattice = map_lattice(self.particles, radius)
        return accumulate(self.particles, insertions, self.noise, lattice, self.group, self.workers)
