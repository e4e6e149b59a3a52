"""Whether one state is only another one turned, as when a nearly symmetric molecule's poses are confused."""

import numpy as np
from scipy.spatial.transform import Rotation

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import angles_between, random_rotations
from simplerobust.core.imaging.spectra import disc
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.types import Array

_WAVES = 5, 9  # across the molecule, in the search and in the comparison
_LEAST_TURN = 20.0  # degrees
_LEFT = 0.4  # the share of the states' difference that the turn may leave
_TRIALS, _STARTS, _STEPS = 3000, 4, 9


class _Slices:
    """Central slices of a map about its centre of mass, which a turn and a shift leave in the same place."""

    def __init__(self, volume: Array, diameter: float) -> None:
        self.lattice = Lattice(disc(len(volume), min(len(volume) // 2 - 1, round(_WAVES[1] / diameter))), 2.0)
        self.grid = self.lattice.transform(masks.centred(masks.flattened(volume, masks.sphere(len(volume), diameter))))

    def __call__(self, rotations: Array, radius: int) -> Array:
        samples = disc(self.lattice.samples.box, min(radius, self.lattice.samples.radius))
        slices = project(self.lattice, self.grid, rotations.reshape(-1, 3, 3), samples.k)
        return (slices * np.float32(samples.shell * (samples.shell > 1))).reshape(*rotations.shape[:-3], -1)


def is_turned(first: list[Array], second: list[Array], diameter: float, group: PointGroup) -> bool:
    """Each state is given as its maps from the two halves, whose noise therefore drops out of the comparison."""
    rng = np.random.default_rng(0)
    one, other = ([_Slices(each, diameter) for each in (*pair, pair[0] + pair[1])] for pair in (first, second))
    views, (coarse, fine) = random_rotations(rng, 24), (round(waves / diameter) for waves in _WAVES)

    def misfits(turns: Array, count: int, radius: int) -> Array:
        values = np.square(one[2](views[:count] @ turns[:, None], radius) - other[2](views[:count], radius)).sum(axis=1)
        return np.where(angles_between(turns, np.eye(3)[None], group.operators) > _LEAST_TURN, values, np.inf)

    def improved(turn: Array) -> Array:
        for degrees in 10 * 0.7 ** np.arange(_STEPS):
            steps = Rotation.from_rotvec(rng.normal(0, degrees, (24, 3)) * (np.arange(24) > 0)[:, None], degrees=True)
            turns = turn @ steps.as_matrix()
            turn = turns[misfits(turns, 4, fine).argmin()]
        return turn

    turns = random_rotations(rng, _TRIALS)
    turns = np.array([improved(turn) for turn in turns[np.argsort(misfits(turns, 3, coarse))[:_STARTS]]])
    if not np.isfinite((values := misfits(turns, len(views), fine)).min()):
        return False
    left, whole = (
        np.vdot(*(one[half](views @ turn, fine) - other[half](views, fine) for half in (0, 1)))
        for turn in (turns[values.argmin()], np.eye(3))
    )
    return bool(left < _LEFT * whole)
