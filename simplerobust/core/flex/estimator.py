"""The dominant state at fixed poses: each half on its own, then one verdict for both."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from simplerobust.core.flex import gates
from simplerobust.core.flex.gates import Fallback
from simplerobust.core.flex.landscape import FlexOptions, Landscape, ModeTest, find_modes, map_landscape, visits
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.passes import Workers
from simplerobust.core.refine.reconstruct import Insertions, PosedHalf, accumulate, half_map, map_lattice
from simplerobust.core.types import Array


@dataclass
class DominantState:
    """After a fallback, the lists hold only what was reached before it."""

    fallback: Fallback | None = None
    tests: list[ModeTest] = field(default_factory=list)
    landscapes: list[Landscape] = field(default_factory=list)
    equations: list[NormalEquations] = field(default_factory=list)
    halves: list[Array] = field(default_factory=list)  # unfiltered
    measured: dict[str, float] = field(default_factory=dict)


def find_dominant_state(
    halves: list[PosedHalf], standard: list[Array], diameter: float | None, group: PointGroup, options: FlexOptions,
    workers: Workers,
) -> DominantState:  # fmt: skip
    """`standard` holds the unfiltered half maps. Without a `diameter`, each half measures its own."""
    state, counts = DominantState(), [len(half.particles) for half in halves]
    if min(counts) < gates.FEWEST_PARTICLES:
        return DominantState(Fallback.TOO_FEW_PARTICLES)

    def prepare(half: PosedHalf, volume: Array) -> LowRank:
        return LowRank(half, volume, diameter or masks.estimate_diameter(volume), group, workers)

    def reconstruct(half: PosedHalf, landscape: Landscape) -> NormalEquations:
        weights = landscape.weights
        rows = np.flatnonzero(weights.responsibilities > 1e-3)
        insertions = Insertions(rows, half.poses[rows], weights.first[rows], weights.second[rows])
        return accumulate(half.particles, insertions, half.noise, map_lattice(half.particles), group, workers)

    workers.progress.stage("Searching for states", sum(map(visits, counts)))
    models = workers.both(prepare, halves, standard)
    state.tests = workers.both(find_modes, models, [options] * 2)
    if not all(test.kept.any() for test in state.tests):
        state.fallback = Fallback.NO_MODES
        return state
    state.landscapes = workers.both(map_landscape, models, [options] * 2)
    state.fallback = gates.check_basins(state.landscapes)
    if state.fallback is None:
        workers.progress.stage("Reconstructing the dominant state", sum(counts))
        state.equations = workers.both(reconstruct, halves, state.landscapes)
        state.halves = workers.both(half_map, state.equations)
        radius = min(landscape.radius for landscape in state.landscapes)
        state.fallback, state.measured = gates.check_maps(
            state.halves, standard, radius, max(m.diameter for m in models)
        )
    return state
