"""Continuous refinement of poses by Gauss-Newton steps on the derivative images."""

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


@dataclass(frozen=True)
class Batch:
    """Some particles' spectra, and per sample the noise's inverse deviation and that times the CTF."""

    spectra: Array
    whitening: Array
    amplitude: Array


def polish(
    candidates: Candidates, batch: Batch, lattice: Lattice, grid: Array, samples: Disc, priors: Priors, steps: int
) -> None:
    """Move each candidate up to `steps` steps uphill on the shells of `samples`, and score it by Laplace's method."""
    precisions = np.array([priors.contrast, *[priors.turn] * 3, *[priors.shift] * 2]) ** -2.0
    c = candidates
    _polish(
        grid, lattice.oversampling, samples.k, samples.box, batch.spectra, batch.whitening, batch.amplitude,
        precisions, steps, c.rotations, c.shifts, c.score, c.contrast, c.misfit, c.covariance,
    )  # fmt: skip


@kernel
def _newton_step(products: Array, box: int, contrast: float, precisions: Array, at: Array, inverse: Array, step: Array):  # type: ignore[no-untyped-def]
    """Fill in the step and the inverse Hessian. Return the gain promised and the Hessian's determinant."""
    gradient = np.empty(5)
    for p in range(5):
        unit = contrast if p < 3 else contrast / box
        gradient[p] = unit * (products[p + 1, POSE_TERMS] - contrast * products[p + 1, 0]) - precisions[p + 1] * at[p]
        for q in range(5):
            inverse[p, q] = unit * (contrast if q < 3 else contrast / box) * products[p + 1, q + 1]
        inverse[p, p] += precisions[p + 1]
    determinant = invert(inverse)
    gain = 0.0
    for p in range(5):
        step[p] = 0
        for q in range(5):
            step[p] += inverse[p, q] * gradient[q]
        gain += step[p] * gradient[p] / 2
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
    products, inverse = np.empty((POSE_TERMS + 1, POSE_TERMS + 1)), np.empty((5, 5))
    rotation = np.empty((3, 3), np.float32)
    at, trial, step = np.empty(5), np.empty(5), np.empty(5)  # the turn so far, and the shift
    for i in range(len(score)):
        for slot in range(score.shape[1]):
            if score[i, slot] == -np.inf:
                continue
            for p in range(5):
                at[p], step[p] = 0.0 if p < 3 else shifts[i, slot, p - 3], 0.0
            best = -np.inf
            for remaining in range(steps - 1, -1, -1):
                penalty = 0.0
                for p in range(5):
                    trial[p] = at[p] + step[p]
                    penalty += precisions[p + 1] * trial[p] ** 2 / 2
                turned(rotations[i, slot], step[0], step[1], step[2], rotation)
                linearise(grid, oversampling, rotation, k, node, place, amplitude[i], images)
                translate(spectra[i], k, trial[3] / box, trial[4] / box, whitening[i], images[POSE_TERMS])
                gram(rows, products)
                match, power = products[0, POSE_TERMS], products[0, 0] + 1e-20
                scale = max((match + precisions[0]) / (power + precisions[0]), _FAINTEST)
                fit = scale * match - scale**2 * power / 2
                value = fit - precisions[0] * (scale - 1) ** 2 / 2 - penalty
                if value <= best:
                    for p in range(5):
                        step[p] *= 0.4
                    continue
                best = value
                gain, determinant = _newton_step(products, box, scale, precisions, trial, inverse, step)
                for p in range(5):
                    at[p] = trial[p]
                    for q in range(5):
                        covariance[i, slot, p, q] = inverse[p, q]
                last = 1.0 if gain < _ENOUGH or remaining == 0 else 0.0
                turned(rotation, last * step[0], last * step[1], last * step[2], rotations[i, slot])
                shifts[i, slot, 0], shifts[i, slot, 1] = at[3] + last * step[3], at[4] + last * step[4]
                # The pull towards the start steadies the search, but is no evidence against a pose.
                pull = precisions[1] * (at[0] ** 2 + at[1] ** 2 + at[2] ** 2) / 2
                score[i, slot] = value + last * min(gain, _MOST_TRUSTED) + pull - np.log(determinant) / 2
                contrast[i, slot] = scale
                misfit[i, slot] = (products[POSE_TERMS, POSE_TERMS] - 2 * fit) / (2 * size)
                if last:
                    break
