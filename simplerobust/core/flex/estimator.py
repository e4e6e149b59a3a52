"""The dominant state at fixed poses: each half on its own, then one verdict for both."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.sparse.linalg import ArpackError

from simplerobust.core.flex import denoised_embedding, gates, pixel_embedding
from simplerobust.core.flex.denoised_embedding import ModeTest
from simplerobust.core.flex.gates import Fallback
from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.preimage import PreimageWeights
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.manifest import PartialError
from simplerobust.core.passes import Workers
from simplerobust.core.refine.reconstruct import Insertions, PosedHalf, accumulate, half_map, map_lattice
from simplerobust.core.types import Array


@dataclass
class DominantState:
    """After a fallback, the fields hold only what was reached before it."""

    standard: list[Array]  # the unfiltered half maps that the search began from
    fallback: Fallback | None = None
    tests: list[ModeTest] = field(default_factory=list)
    landscapes: list[Landscape] = field(default_factory=list)
    matches: dict[tuple[int, int], float] = field(default_factory=dict)  # see `gates.matching_basins`
    equations: list[NormalEquations] = field(default_factory=list)
    halves: list[Array] = field(default_factory=list)  # unfiltered
    measured: dict[str, float] = field(default_factory=dict)


def state_equations(half: PosedHalf, weights: PreimageWeights, group: PointGroup, workers: Workers) -> NormalEquations:
    """The normal equations of one state's half map, at full resolution."""
    rows = np.flatnonzero(weights.responsibilities > 1e-3)
    insertions = Insertions(rows, half.poses[rows], weights.first[rows], weights.second[rows], weights.origin)
    return accumulate(half.particles, insertions, half.noise, map_lattice(half.particles), group, workers)


def _embed(
    state: DominantState, halves: list[PosedHalf], diameters: list[float], group: PointGroup,
    options: FlexOptions, workers: Workers,
) -> Fallback | None:  # fmt: skip
    standard, counts = state.standard, [len(half.particles) for half in halves]
    if min(half.particles.image.max() + 1 for half in halves) < gates.FEWEST_PARTICLES:
        return Fallback.TOO_FEW_PARTICLES
    if options.embedding == "pixel_graph":
        workers.progress.stage("Searching for states", sum(counts))
        state.landscapes = workers.both(
            partial(pixel_embedding.embed, group=group, options=options, workers=workers), halves, standard, diameters
        )
        return None
    workers.progress.stage("Searching for states", sum(map(denoised_embedding.visits, counts)))
    models = workers.both(
        partial(LowRank, focus=options.focus, group=group, workers=workers), halves, standard, diameters
    )
    state.tests = workers.both(denoised_embedding.find_modes, models, [options] * 2)
    if not all(test.kept.any() for test in state.tests):
        return Fallback.NO_MODES
    state.landscapes = workers.both(denoised_embedding.embed, models, state.tests, [options] * 2)
    return None


def find_dominant_state(
    halves: list[PosedHalf], standard: list[Array], diameter: float | None, group: PointGroup, options: FlexOptions,
    workers: Workers,
) -> DominantState:  # fmt: skip
    """`standard` holds the unfiltered half maps. Without a `diameter`, each half measures its own."""
    state, diameters = DominantState(standard), [diameter or masks.estimate_diameter(volume) for volume in standard]
    try:
        _find(state, halves, diameters, group, options, workers)
    except PartialError as error:
        state.fallback = Fallback[error.code.upper()]
    return state


def _find(
    state: DominantState, halves: list[PosedHalf], diameters: list[float], group: PointGroup,
    options: FlexOptions, workers: Workers,
) -> None:  # fmt: skip
    try:
        state.fallback = _embed(state, halves, diameters, group, options, workers)
    except (np.linalg.LinAlgError, ArpackError):
        state.fallback = Fallback.EMBEDDING_FAILED
    if state.fallback:
        return
    state.fallback = next(filter(None, workers.both(gates.check_half, state.landscapes, diameters)), None)
    state.matches = gates.matching_basins(state.landscapes, max(diameters))
    if not state.fallback:
        directions = [half.poses.rotations[:, 2] for half in halves]
        state.fallback, state.measured = gates.check_pair(state.landscapes, directions, state.matches)
    if not state.fallback:
        workers.progress.stage("Reconstructing the dominant state", sum(len(half.particles) for half in halves))
        weights = [landscape.weights for landscape in state.landscapes]
        state.equations = workers.both(state_equations, halves, weights, [group] * 2, [workers] * 2)
        state.halves = workers.both(half_map, state.equations)
        state.fallback, measured = gates.check_maps(state.halves, state.standard, max(diameters))
        state.measured |= measured
