"""Whether the images have the symmetry that was imposed on their map."""

import numpy as np

from simplerobust.core.checks.sample import Sample
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.symmetry import PointGroup, point_group
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.types import Array

_F = np.float32
_WAVES = 6.0  # across the molecule
SLIGHT, GRAVE = 0.04, 0.2
_ROUNDS = 10
_MOST_SLICES = 12000  # in a round


class _Images:
    """One half's sample at low resolution, and the symmetry mates of its poses."""

    def __init__(self, sample: Sample, lattice: Lattice, group: PointGroup) -> None:
        part, self.lattice = np.s_[: _MOST_SLICES // len(group.operators), ..., : lattice.samples.size], lattice
        self.images, self.amplitude = sample.images[part], (sample.transfer * sample.whitening)[part]
        self.mates = (sample.poses.rotations[: len(self.images), None] @ group.operators).astype(_F)

    def scores(self, volume: Array) -> Array:
        """Log likelihoods `(n, mates)`."""
        slices = project(self.lattice, self.lattice.transform(volume), self.mates.reshape(-1, 3, 3))
        slices = slices.reshape(*self.mates.shape[:2], 2, -1) * self.amplitude[:, None, None]
        return np.einsum("ngps,ngps->ng", slices, self.images[:, None] - slices / 2)

    def residual_map(self, rows: Array, mates: Array, volume: Array) -> Array:
        rotations, amplitude = self.mates[rows, mates], self.amplitude[rows]
        expected = project(self.lattice, self.lattice.transform(volume), rotations) * amplitude[:, None]
        equations, data = (
            NormalEquations(self.lattice, point_group("C1"), 1),
            (self.images[rows] - expected) * amplitude[:, None],
        )
        equations.add(rotations, np.ascontiguousarray(data[:, None]), np.square(amplitude), np.ones((len(rows), 1, 1)))
        return equations.solve(0.15)[0]


def asymmetry(samples: list[Sample], diameter: float, group: PointGroup) -> float:
    """What a map without symmetry gains over the symmetric one, as a share of that one's own detail, at the least.

    Each image of one half chooses among the mates of its pose while a map grows from them. The other half judges it.
    """
    lattice = Lattice(samples[0].particles.disc(min(round(_WAVES / diameter), samples[0].lattice.samples.radius)), 1.5)
    fitted, held = (_Images(sample, lattice, group) for sample in samples)
    symmetric, sphere = resampled(samples[1].volume, lattice.box), masks.sphere(lattice.box, diameter)
    # The images fall into two folds, each choosing by the other's map, so that none is held by its own noise.
    folds = [np.arange(first, len(fitted.images), 2) for first in (0, 1)]
    changes = [fitted.residual_map(rows, np.zeros(len(rows), int), symmetric) * sphere for rows in folds]
    for step in range(_ROUNDS):
        rows = folds[step % 2]
        scores = fitted.scores(symmetric + changes[1 - step % 2])[rows]
        changes[step % 2] = fitted.residual_map(rows, scores.argmax(axis=1), symmetric) * sphere
    plain, change = held.scores(symmetric)[:, 0], (changes[0] + changes[1]) / 2
    gains = [
        np.logaddexp.reduce(held.scores(symmetric + share * change), axis=1) - np.log(len(group.operators)) - plain
        for share in (0.5, 1)
    ]
    gain = max(gains, key=np.mean)
    detail = np.mean(plain - held.scores(masks.spherical(symmetric))[:, 0])
    return float((gain.mean() - 3 * gain.std() / np.sqrt(len(gain))) / max(detail, 0.5))
