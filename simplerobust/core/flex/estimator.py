"""The dominant state at fixed poses: each half on its own, then one verdict for both."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from scipy.sparse.linalg import ArpackError

from simplerobust.core.flex import denoised_embedding, gates, pixel_embedding
from simplerobust.core.flex.census import Census, take_census
from simplerobust.core.flex.denoised_embedding import ModeTest
from simplerobust.core.flex.gates import Fallback
from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.flex.one_state import one_state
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
    without_junk: Callable[[], list[Landscape]] | None = None  # makes those of one state, if there is junk
    varies: bool = False  # both halves saw more variation than noise, junk and pose errors make
    only_junk: bool = False  # no change was found, and the dominant state is all that is not junk
    census: Census = field(default_factory=Census)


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
    if all(test.shows_change for test in state.tests):
        found = workers.both(denoised_embedding.embed, models, state.tests, [options] * 2)
        state.landscapes, brightness = [each[0] for each in found], [each[1] for each in found]
    else:
        brightness = workers.both(lambda model: denoised_embedding.judge(model, model.contrasts()), models)
    state.census = Census(float(np.mean([each.junk.mean() for each in brightness])))
    if min(each.junk.mean() for each in brightness) >= gates.NOTICEABLE_JUNK:
        state.without_junk = partial(workers.both, one_state, models, brightness, [options] * 2)
    return None if state.landscapes else Fallback.NO_MODES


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


def _compare(
    state: DominantState, halves: list[PosedHalf], diameters: list[float], group: PointGroup, workers: Workers
) -> None:
    state.fallback = next(filter(None, workers.both(gates.check_half, state.landscapes, diameters)), None)
    state.varies = all(half.deformation and half.deformation.is_motion for half in state.landscapes)
    state.matches = gates.matching_basins(state.landscapes, max(diameters))
    state.census = take_census(state.landscapes, list(state.matches), max(diameters), group)
    if not state.fallback:
        directions = [half.poses.rotations[:, 2] for half in halves]
        state.fallback, state.measured = gates.check_pair(state.landscapes, directions, state.matches)


def _find(
    state: DominantState, halves: list[PosedHalf], diameters: list[float], group: PointGroup,
    options: FlexOptions, workers: Workers,
) -> None:  # fmt: skip
    try:
        state.fallback = _embed(state, halves, diameters, group, options, workers)
    except (np.linalg.LinAlgError, ArpackError):
        state.fallback = Fallback.EMBEDDING_FAILED
    if not state.fallback:
        _compare(state, halves, diameters, group, workers)
    if state.fallback in (Fallback.NO_MODES, Fallback.SINGLE_BASIN) and state.without_junk:
        state.landscapes, state.matches, state.only_junk = state.without_junk(), {}, True
        state.census = Census(float(np.mean([half.basins.junk.mean() for half in state.landscapes])))
        state.fallback = next(filter(None, workers.both(gates.check_half, state.landscapes, diameters)), None)
    state.without_junk = None
    if not state.fallback:
        workers.progress.stage("Reconstructing the dominant state", sum(len(half.particles) for half in halves))
        weights = [landscape.weights for landscape in state.landscapes]
        state.equations = workers.both(state_equations, halves, weights, [group] * 2, [workers] * 2)
        state.halves = workers.both(half_map, state.equations)
        state.fallback, measured = gates.check_maps(state.halves, state.standard, max(diameters))
        state.measured |= measured
