"""The rounds of a refinement: who is aligned, against what, and when it stops."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from itertools import compress, zip_longest
from typing import Any

import numpy as np

from simplerobust.core.flex.estimator import DominantState, find_dominant_state
from simplerobust.core.flex.landscape import Deformation, Landscape
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.representatives import Representatives
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.volumes import last_shell
from simplerobust.core.particles import Poses
from simplerobust.core.passes import Workers
from simplerobust.core.refine.assembly import FSC_THRESHOLD
from simplerobust.core.refine.half import HalfSet
from simplerobust.core.refine.reconstruct import PosedHalf, standard_halves
from simplerobust.core.refine.references import References, inverted_halves, next_references, with_prior
from simplerobust.core.types import Array

_FIRST_COUNT = 1200  # particles of each half in the first two rounds; then it doubles
_LARGEST_SUBSET = 20000
# Growth of the area under the FSC in one round, below which a phase ends.
_GLOBAL_GAIN = 0.02
_LOCAL_GAIN = 0.004
_LEAST_DECIDED = 0.3  # below this share most poses are wrong, and any gain is worth another global round
# New references are reconstructed this far beyond the last ones' shell, or less once the resolution hardly changes.
_REACH, _SETTLED_REACH, _SETTLED = 1.5, 1.125, 0.95
_PRIOR_DECAY = 0.5  # in each round
_PLAIN_STATE = ("_searched", "_trusted", "_denoised", "_count", "_complete", "_aligned")

Denoised = dict[str, Any]  # what a half's `Representatives` are made from


@dataclass(frozen=True)
class RobustPlan:
    """How the estimator takes part. `simplerobust.jobs.settings` explains the fields, under their longer names."""

    options: FlexOptions
    replace_references: bool
    start: int | None
    period: int
    prior: float
    denoised_weight: float


@dataclass(frozen=True)
class Round:
    number: int
    search: str  # global or local
    reference: str  # standard or dominant: what the particles were aligned to
    particles: int
    resolution_angstrom: float  # FSC 0.143 under the spherical mask
    turn_degrees: float  # the median change of orientation
    accuracy_degrees: float  # the median posterior deviation


def _denoised(half: HalfSet, landscape: Landscape | None) -> Denoised | None:
    if landscape is None or landscape.deformation is None:
        return None
    return {
        "poses": vars(half.poses[np.arange(len(half.particles))]),
        "deformation": vars(landscape.deformation),
        "coordinates": landscape.coordinates,
        "radius": landscape.radius,
    }


@dataclass
class Refinement:
    """`found` is told the round and the result of every search for the dominant state, and may raise."""

    halves: list[HalfSet]
    references: References
    hand: Array | None  # the `handed_part` of the user's map, unless given poses set the hand
    plan: RobustPlan | None
    found: Callable[[int, DominantState], None]
    max_rounds: int
    workers: Workers
    may_search: bool  # whether given poses that prove to be confused are searched for everywhere
    rounds: list[Round] = field(default_factory=list, init=False)
    converged: bool = field(default=False, init=False)
    standard: list[Array] = field(default_factory=list, init=False)  # the raw reconstruction of all particles
    _dominant: References | None = field(default=None, init=False)  # from the latest search, if it was accepted
    _searched: int = field(default=0, init=False)  # the round that the latest search followed
    _trusted: int = field(default=0, init=False)  # the last shell that it looked at
    _denoised: list[Denoised | None] = field(default_factory=lambda: [None, None], init=False)  # for each half
    _count: int = field(default=0, init=False)  # particles of each half in this round
    _complete: int = field(default=0, init=False)  # rounds so far that had every particle
    _confused: bool = field(default=False, init=False)  # whether this round's search found a state turned
    _aligned: tuple[str, int, Array] | None = field(default=None, init=False)  # within a round, once poses are updated

    def __post_init__(self) -> None:
        self._everyone = max(len(half.particles) for half in self.halves)
        self._count = _FIRST_COUNT if self.halves[0].lost.any() else self._everyone

    @property
    def posed(self) -> list[PosedHalf]:
        return [PosedHalf(half.particles, half.poses, half.noise) for half in self.halves]

    @property
    def decided_share(self) -> float:
        return float(np.mean([half.decided_share for half in self.halves]))

    @property
    def is_aligned(self) -> bool:
        return self.decided_share >= _LEAST_DECIDED

    @property
    def _any_lost(self) -> bool:
        return any(half.lost.any() for half in self.halves)

    def state(self) -> dict[str, Any]:
        """Arrays and plain values from which `restore` and `run` go on to the very same result."""
        return {name.lstrip("_"): getattr(self, name) for name in _PLAIN_STATE} | {
            "halves": [half.state() for half in self.halves],
            "rounds": [vars(entry) for entry in self.rounds],
            "references": vars(self.references),
            "dominant": self._dominant and (self._dominant is self.references or vars(self._dominant)),
            "denoised_weight": self.plan and self.plan.denoised_weight,
        }

    def restore(self, state: dict[str, Any]) -> None:
        for name in _PLAIN_STATE:
            setattr(self, name, state[name.lstrip("_")])
        for half, own in zip(self.halves, state["halves"], strict=True):
            half.restore(own)
        self.rounds = [Round(**entry) for entry in state["rounds"]]
        self.references, dominant = References(**state["references"]), state["dominant"]
        self._dominant = self.references if dominant is True else dominant and References(**dominant)
        self.plan = self.plan and replace(self.plan, denoised_weight=state["denoised_weight"])
        self._blend(self._denoised)

    def run(self, save: Callable[[dict[str, Any]], None]) -> None:
        """Each round updates the poses, then the references: the standard map, or the dominant state when it is due.

        `save` is given the `state` after both steps, except the very last: so the final search is never part of it.
        """
        while True:
            if self._aligned:
                self._conclude(*self._aligned)
                self._aligned = None
            else:
                self._aligned = self._align()
            if self.converged or len(self.rounds) == self.max_rounds:
                break
            save(self.state())
        if self.plan and self._searched < len(self.rounds):
            self._search(len(self.rounds))
        elif not self.plan:
            self.standard = standard_halves(self.posed, self.halves[0].group, self.workers)

    def _conclude(self, search: str, total: int, moves: Array) -> None:
        number, (turn, accuracy), all_took_part = len(self.rounds) + 1, moves, self._count == self._everyone
        kind, before = "dominant" if self._dominant else "standard", self.references.information
        self._complete, self._confused = self._complete + all_took_part, False
        renewed = self._renew_references(number)
        if all_took_part and self._due(number):
            now = "dominant" if self._search(number) else "standard"
            renewed = now == kind
        # Only a new reference of the same kind shows whether the map still improves.
        gain = self.references.information / before - 1 if renewed and self._complete > 1 else np.inf
        if number == 1 and search == "local" and self.may_search:
            self.workers.both(HalfSet.doubt, self.halves, self.references.volumes, [self.references.radius] * 2)
        if not all_took_part and number > 1:
            mature = all(half.mature for half in self.halves)
            self._count = self._everyone if mature or 2 * self._count > _LARGEST_SUBSET else 2 * self._count
        elif search == "global" and gain < (_GLOBAL_GAIN if self.is_aligned else 0) and not self._confused:
            for half in self.halves:
                half.lost[:] = False
        self.converged = bool(search == "local" and gain < _LOCAL_GAIN and turn < accuracy and not self._any_lost)
        self._record(Round(number, search, kind, total, self._resolution(), float(turn), float(accuracy)))
        if self.converged:
            self.converged = self._may_stop(number)

    def _may_stop(self, number: int) -> bool:
        """The poses have settled. Go on if the estimator has yet to have its turn, or the images were not raw."""
        if self.plan and not self._searched:
            return not self._search(number) and not self.halves[0].blend and not self._any_lost
        if self.plan and self.halves[0].blend:
            self.plan = replace(self.plan, denoised_weight=0.0)
            self._blend([None, None])
            return False
        return True

    def _due(self, number: int) -> bool:
        if self.plan is None or not self._searched:
            return bool(self.plan and self.plan.start and number >= self.plan.start)
        return number - self._searched >= self.plan.period

    def _renew_references(self, number: int) -> bool:
        """Between searches an accepted dominant map stays the reference, unless it is to be a prior."""
        prior = self.plan.prior if self.plan else 0
        if self._dominant and not prior:
            return False
        self._standard_references()
        if self._dominant:
            strength = prior * _PRIOR_DECAY ** (number - self._searched - 1)
            self.references = with_prior(self.references, self._dominant, strength, self._trusted)
        return not self._dominant

    def _standard_references(self) -> None:
        self.workers.progress.stage("Updating the references", sum(len(half.rows) for half in self.halves))
        latest = [entry.resolution_angstrom for entry in self.rounds[-2:]]
        settled = self._complete > 2 and latest[1] > _SETTLED * latest[0]
        radius = int(self.references.radius * (_SETTLED_REACH if settled else _REACH)) + 6
        self._set_references(self.workers.both(HalfSet.reconstruct, self.halves, [radius] * 2))
        if self.hand is None or not any(wrong := inverted_halves(self.references, self.hand, self.halves[0].diameter)):
            return
        for half in compress(self.halves, wrong):
            half.candidates.invert()
        self._set_references(self.workers.both(HalfSet.reconstruct, self.halves, [radius] * 2))

    def _search(self, number: int) -> bool:
        """Run the estimator at the present poses. Returns whether its maps became the references."""
        plan, first = self.plan, self.halves[0]
        assert plan is not None
        self.standard = standard_halves(self.posed, first.group, self.workers)
        state = find_dominant_state(self.posed, self.standard, first.diameter, first.group, plan.options, self.workers)
        self._searched = number
        self.found(number, state)
        pairs = zip_longest(self.halves, state.landscapes if plan.denoised_weight and not state.only_junk else [])
        self._blend([_denoised(half, landscape) for half, landscape in pairs])
        was_dominant, self._dominant = self._dominant, None
        if plan.replace_references and not state.fallback and not state.only_junk:  # junk counts for little as it is
            self._set_references(state.equations)
            self._dominant, self._trusted = self.references, min(half.radius for half in state.landscapes)
        elif was_dominant:
            self._standard_references()
        state.equations = []
        self._confused = bool(state.census.turned) and self.may_search
        for half, confused in zip(self.halves, state.census.turned if self._confused else [], strict=False):
            half.lost |= confused
        return self._dominant is not None

    def _blend(self, models: list[Denoised | None]) -> None:
        self._denoised = models
        for half, model in zip(self.halves, models, strict=True):
            half.blend = None
            if model and self.plan:
                poses, deformation = Poses(**model["poses"]), Deformation(**model["deformation"])
                rest = model["coordinates"], model["radius"], self.plan.denoised_weight
                half.blend = Representatives(half.particles, poses, deformation, *rest).blend

    def _align(self) -> tuple[str, int, Array]:
        if self._count * 1.3 > self._everyone or len(self.rounds) + 1 == self.max_rounds:
            self._count = self._everyone
        search, count = "global" if self._any_lost else "local", self._count
        total = sum(min(count, len(half.particles)) for half in self.halves)
        self.workers.iteration = len(self.rounds) + 1
        self.workers.progress.stage(f"Round {len(self.rounds) + 1}, {search} search", total)
        references = self.references
        moves = self.workers.both(
            HalfSet.align, self.halves, references.volumes, [references.fsc] * 2, [references.radius] * 2, [count] * 2
        )
        return search, total, np.mean(moves, axis=0)

    def _set_references(self, equations: list[NormalEquations]) -> None:
        first = self.halves[0]
        self.references = next_references(equations, first.particles.field_angstrom, first.diameter, self.workers)

    def _resolution(self) -> float:
        return self.halves[0].particles.field_angstrom / last_shell(self.references.fsc, FSC_THRESHOLD)

    def _record(self, latest: Round) -> None:
        self.rounds.append(latest)
        self.workers.progress.note(
            f"Round {latest.number}: {latest.search} search of {latest.particles} particles against the "
            f"{latest.reference} map; now {latest.resolution_angstrom:.1f} Å"
        )
