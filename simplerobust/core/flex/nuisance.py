"""Modes that are no change of the molecule, but of how it was imaged.

A filter, an envelope or a wrong defocus scales each shell of an image, and another magnification stretches it. A mode
whose variation vanishes once each image may do that freely is such a nuisance. It stays in the model, where it soaks
up what it describes, but no state is told by it.
"""

from dataclasses import dataclass

import numpy as np
import scipy.linalg

from simplerobust.core.flex.residuals import Evidence, Fit
from simplerobust.core.imaging.project import POSE_TERMS
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.types import Array

_STRETCH = 0.04
_LEFT = 0.3  # a mode that keeps less than this share of its strength is a nuisance
STRETCH_TERMS = 2


def stretch_terms(mean: Array) -> Array:
    """The first and second differences of a map by its magnification."""
    smaller, larger = (resampled(mean, len(mean), 1 + sign * _STRETCH) for sign in (1, -1))
    return np.array([larger - smaller, larger + smaller - 2 * mean])


def _projected(products: Array, free: Array, modes: Array) -> Evidence:
    """The evidence about `modes` once the images `free` may take any value. The last image is the residual."""
    kept, block = np.r_[modes, -1], products[:, free[:, None], free]
    block = block + 1e-6 * block * np.eye(len(free)) + 1e-12 * np.eye(len(free))
    cross = products[:, free[:, None], kept]
    left = products[:, kept[:, None], kept] - cross.transpose(0, 2, 1) @ np.linalg.solve(block, cross)
    return Evidence(left[:, :-1, -1], left[:, :-1, :-1])


def weigh_nuisances(fit: Fit, shell: Array) -> list[Evidence]:
    """A batch's evidence about the modes: plain, with free shells, and with a free magnification as well.

    The fit's last modes are the `stretch_terms`, and `shell` is each sample's.
    """
    count, latents = fit.images.shape[0], fit.images.shape[1] - 1
    bands = fit.images[:, :1] * (shell == np.arange(1, shell.max() + 1)[:, None])[:, None].astype(np.float32)
    images = np.concatenate([fit.images[:, :-1], bands, fit.images[:, -1:]], axis=1)
    images = images.reshape(count, images.shape[1], -1)
    products = (images @ images.transpose(0, 2, 1)) * fit.trust[:, None, None]
    modes, stretch = np.split(np.arange(POSE_TERMS, latents), [-STRETCH_TERMS])
    shells = np.r_[1:POSE_TERMS, latents : images.shape[1] - 1]
    return [_projected(products, free, modes) for free in (np.arange(POSE_TERMS), shells, np.r_[shells, stretch])]


@dataclass(frozen=True)
class Separation:
    """`mixing` combines the modes into new ones, from the most like a nuisance to the least."""

    mixing: Array
    strengths: Array  # (3, modes): in the three kinds of evidence of `weigh_nuisances`

    @staticmethod
    def of(evidence: list[Evidence]) -> "Separation":
        plain, left = (each.information.mean(axis=0) for each in (evidence[0], evidence[-1]))
        mixing = scipy.linalg.eigh(left, plain)[1]
        mixing /= np.linalg.norm(mixing, axis=0)
        strengths = []
        for each in evidence:
            score, information = each.score @ mixing, np.einsum("pq,npr,rq->nq", mixing, each.information, mixing)
            strengths.append(
                (np.square(score - score.mean(axis=0)) - information).sum(axis=0) / information.sum(axis=0)
            )
        return Separation(mixing, np.array(strengths))

    @property
    def is_nuisance(self) -> Array:
        return self.strengths[2] < _LEFT * self.strengths[0]

    @property
    def kinds(self) -> list[str]:
        plain, shells, _ = self.strengths[:, self.is_nuisance]
        return ["magnification" if left > half else "transfer" for left, half in zip(shells, plain / 2, strict=True)]
