"""The rounds of a refinement: who is aligned, against what, and when it stops."""

from __future__ import annotations

from dataclasses import dataclass, field

import numpy as np

from simplerobust.core.flex.estimator import DominantState, find_dominant_state
from simplerobust.core.flex.landscape import FlexOptions
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.volumes import last_shell
from simplerobust.core.passes import Workers
from simplerobust.core.refine.assembly import FSC_THRESHOLD
from simplerobust.core.refine.half import HalfSet
from simplerobust.core.refine.reconstruct import PosedHalf, standard_halves
from simplerobust.core.refine.references import References, next_references
from simplerobust.core.types import Array

_FIRST_COUNT = 1200  # particles of each half in the first two rounds; then it doubles
_LARGEST_SUBSET = 20000
# Growth of the area under the FSC in one round, below which a phase ends.
_GLOBAL_GAIN = 0.02
_LOCAL_GAIN = 0.004
_DOMINANT_UPDATES = 2


@dataclass(frozen=True)
class Round:
    number: int
    search: str  # global or local
    reference: str  # standard or dominant: what the particles were aligned to
    particles: int
    resolution_angstrom: float  # FSC 0.143 under the spherical mask
    turn_degrees: float  # the median change of orientation
    accuracy_degrees: float  # the median posterior deviation


@dataclass
class Refinement:
    """Holds the state of a refinement; `run` leaves the results in the fields without arguments."""

    halves: list[HalfSet]
    references: References
    workers: Workers
    max_rounds: int
    rounds: list[Round] = field(default_factory=list, init=False)
    converged: bool = field(default=False, init=False)
    standard: list[Array] = field(default_factory=list, init=False)  # the raw reconstruction of all particles
    states: dict[int, DominantState] = field(default_factory=dict, init=False)  # by the round that they followed

    @property
    def posed(self) -> list[PosedHalf]:
        return [PosedHalf(half.particles, half.poses, half.noise) for half in self.halves]

    def run(self, flex: FlexOptions | None) -> None:
        """Converge on the standard map; then, with `flex`, alternate the dominant state and the poses."""
        self._converge()
        first = self.halves[0]
        for update in range(_DOMINANT_UPDATES + 1):
            self.standard = standard_halves(self.posed, first.group, self.workers)
            if flex is None:
                return
            state = find_dominant_state(self.posed, self.standard, first.diameter, first.group, flex, self.workers)
            self.states[len(self.rounds)] = state
            equations, state.equations = state.equations, []
            if state.fallback or update == _DOMINANT_UPDATES:
                return
            self._set_references(equations)
            self._record("dominant", *self._align(max(len(half.particles) for half in self.halves)))

    def _converge(self) -> None:
        everyone = max(len(half.particles) for half in self.halves)
        count = _FIRST_COUNT if self.halves[0].lost.any() else everyone
        complete = 0  # rounds so far that had every particle
        while not self.converged and len(self.rounds) < self.max_rounds:
            if count * 1.3 > everyone or len(self.rounds) == self.max_rounds - 1:
                count = everyone
            aligned, before = self._align(count), self.references.information
            radius = self.references.radius * 3 // 2 + 6
            self._set_references(self.workers.both(HalfSet.reconstruct, self.halves, [radius] * 2))
            latest = self._record("standard", *aligned)
            gain = self.references.information / before - 1
            complete += count == everyone
            if count < everyone and len(self.rounds) > 1:
                mature = all(half.mature for half in self.halves)
                count = everyone if mature or 2 * count > _LARGEST_SUBSET else 2 * count
            elif complete > 1 and latest.search == "global" and gain < _GLOBAL_GAIN:
                for half in self.halves:
                    half.lost[:] = False
            elif complete > 1 and latest.search == "local":
                self.converged = gain < _LOCAL_GAIN and latest.turn_degrees < latest.accuracy_degrees

    def _align(self, count: int) -> tuple[str, int, Array]:
        search = "global" if any(half.lost.any() for half in self.halves) else "local"
        total = sum(min(count, len(half.particles)) for half in self.halves)
        self.workers.progress.stage(f"Round {len(self.rounds) + 1}, {search} search", 2 * total)
        references = self.references
        moves = self.workers.both(
            HalfSet.align, self.halves, references.volumes, [references.fsc] * 2, [references.radius] * 2, [count] * 2
        )
        return search, total, np.mean(moves, axis=0)

    def _set_references(self, equations: list[NormalEquations]) -> None:
        first = self.halves[0]
        self.references = next_references(equations, first.particles.field_angstrom, first.diameter)

    def _record(self, reference: str, search: str, total: int, moves: Array) -> Round:
        resolution = self.halves[0].particles.field_angstrom / last_shell(self.references.fsc, FSC_THRESHOLD)
        latest = Round(len(self.rounds) + 1, search, reference, total, resolution, *map(float, moves))
        self.rounds.append(latest)
        self.workers.progress.note(
            f"Round {latest.number}: {search} search of {total} particles, {reference} map at {resolution:.1f} Å"
        )
        return latest
