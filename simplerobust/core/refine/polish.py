"""Continuous refinement of poses by Gauss-Newton steps on the derivative images."""

import math
from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging.lattice import Lattice, scratch
from simplerobust.core.imaging.project import POSE_TERMS, linearise, turned
from simplerobust.core.imaging.spectra import Disc, translate
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.linalg import gram, invert
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.types import Array

_ENOUGH = 0.15  # a step that promises less log likelihood than this is the last, and is taken on trust
_MOST_TRUSTED = 3.0
_FAINTEST = 0.02  # contrast


@dataclass(frozen=True)
class Priors:
    """Standard deviations."""

    contrast: float  # about one; inf leaves the reference's scale free
    shift: float  # pixels, about zero
    turn: float  # radians, about where a search starts

    @property
    def precisions(self) -> Array:
        return np.array([self.contrast, *[self.turn] * 3, *[self.shift] * 2]) ** -2.0


@dataclass(frozen=True)
class Batch:
    """Some particles' spectra, and per sample the noise's inverse deviation and that times the CTF."""

    spectra: Array
    whitening: Array
    amplitude: Array


def polish(
    candidates: Candidates, batch: Batch, lattice: Lattice, grid: Array, samples: Disc, priors: Priors, steps: int
) -> Candidates:
    """Move each candidate up to `steps` steps uphill on the shells of `samples`, and score it by Laplace's method."""
    c = candidates.copy()
    _polish(
        grid, lattice.oversampling, samples.k, samples.box, batch.spectra, batch.whitening, batch.amplitude,
        priors.precisions, steps, c.rotations, c.shifts, c.score, c.contrast, c.misfit, c.covariance,
    )  # fmt: skip
    return c


# One candidate's walk is kept in an array of `WALK_SHAPE`: the inverse Hessian, then these rows of
# three turns and two shifts, then a row of figures. The GPU takes the same steps through the next three functions.
_AT, TRIAL, _STEP, _GRADIENT, _FIGURES = range(5, 10)
_BEST, SCORE, CONTRAST, MISFIT = ((_FIGURES, column) for column in range(4))
WALK_SHAPE = (10, 5)


@kernel
def begin(walk: Array, shift: Array) -> None:
    for p in range(5):
        walk[_AT, p], walk[_STEP, p] = 0.0 if p < 3 else shift[p - 3], 0.0
    walk[_BEST] = walk[SCORE] = -math.inf


@kernel
def propose(walk: Array, rotation: Array, trial: Array) -> None:
    """Write the next pose to try: its orientation into `trial`, and its shift into the walk."""
    for p in range(5):
        walk[TRIAL, p] = walk[_AT, p] + walk[_STEP, p]
    turned(rotation, walk[_STEP, 0], walk[_STEP, 1], walk[_STEP, 2], trial)


@kernel
def judge(
    walk: Array, products: Array, size: int, box: int, precisions: Array, final: bool, trial: Array, rotation: Array,
    shift: Array, covariance: Array,
) -> bool:  # fmt: skip
    """Take or shorten the step, given the inner products of the images at the trial pose. True ends the walk."""
    match, power = products[0, POSE_TERMS], products[0, 0] + 1e-20
    scale = max((match + precisions[0]) / (power + precisions[0]), _FAINTEST)
    fit = scale * match - scale**2 * power / 2
    value = fit - precisions[0] * (scale - 1) ** 2 / 2
    for p in range(5):
        value -= precisions[p + 1] * walk[TRIAL, p] ** 2 / 2
    if value <= walk[_BEST]:
        for p in range(5):
            walk[_STEP, p] *= 0.4
        return False
    gain, determinant = _newton_step(walk, products, box, scale, precisions)
    for p in range(5):
        walk[_AT, p] = walk[TRIAL, p]
        for q in range(5):
            covariance[p, q] = walk[p, q]
    last = 1.0 if gain < _ENOUGH or final else 0.0
    turned(trial, last * walk[_STEP, 0], last * walk[_STEP, 1], last * walk[_STEP, 2], rotation)
    shift[0], shift[1] = walk[_AT, 3] + last * walk[_STEP, 3], walk[_AT, 4] + last * walk[_STEP, 4]
    # The pull towards the start steadies the search, but is no evidence against a pose.
    pull = precisions[1] * (walk[_AT, 0] ** 2 + walk[_AT, 1] ** 2 + walk[_AT, 2] ** 2) / 2
    walk[SCORE] = value + last * min(gain, _MOST_TRUSTED) + pull - math.log(determinant) / 2
    walk[_BEST], walk[CONTRAST], walk[MISFIT] = value, scale, (products[POSE_TERMS, POSE_TERMS] - 2 * fit) / (2 * size)
    return last > 0


@kernel
def _newton_step(walk: Array, products: Array, box: int, contrast: float, precisions: Array) -> tuple[float, float]:
    """Fill in the step and the inverse Hessian. Return the gain promised and the Hessian's determinant."""
    for p in range(5):
        unit = contrast if p < 3 else contrast / box
        slope = unit * (products[p + 1, POSE_TERMS] - contrast * products[p + 1, 0])
        walk[_GRADIENT, p] = slope - precisions[p + 1] * walk[TRIAL, p]
        for q in range(5):
            walk[p, q] = unit * (contrast if q < 3 else contrast / box) * products[p + 1, q + 1]
        walk[p, p] += precisions[p + 1]
    determinant = invert(walk[:5])
    gain = 0.0
    for p in range(5):
        walk[_STEP, p] = 0
        for q in range(5):
            walk[_STEP, p] += walk[p, q] * walk[_GRADIENT, q]
        gain += walk[_STEP, p] * walk[_GRADIENT, p] / 2
    return gain, determinant


@kernel
def _polish(
    grid: Array, oversampling: float, k: Array, box: int, spectra: Array, whitening: Array, amplitude: Array,
    precisions: Array, steps: int, rotations: Array, shifts: Array, score: Array, contrast: Array, misfit: Array,
    covariance: Array,
) -> None:  # fmt: skip
    size = k.shape[1]
    node, place = scratch(size)
    images = np.empty((POSE_TERMS + 1, 2, size), np.float32)  # the derivative images, then the particle
    rows = images.reshape(POSE_TERMS + 1, 2 * size)
    products, walk = np.empty((POSE_TERMS + 1, POSE_TERMS + 1)), np.empty(WALK_SHAPE)
    trial = np.empty((3, 3), np.float32)
    for i in range(len(score)):
        for slot in range(score.shape[1]):
            if score[i, slot] == -np.inf:
                continue
            rotation, shift, spread = rotations[i, slot], shifts[i, slot], covariance[i, slot]
            begin(walk, shift)
            for step in range(steps):
                propose(walk, rotation, trial)
                linearise(grid, oversampling, trial, k, node, place, amplitude[i], images)
                translate(spectra[i], k, walk[TRIAL, 3] / box, walk[TRIAL, 4] / box, whitening[i], images[POSE_TERMS])
                gram(rows, products)
                if judge(walk, products, size, box, precisions, step == steps - 1, trial, rotation, shift, spread):
                    break
            score[i, slot], contrast[i, slot], misfit[i, slot] = walk[SCORE], walk[CONTRAST], walk[MISFIT]
