"""How many states there are, and how much junk. Like the gates, this compares the halves and changes no choice."""

from dataclasses import dataclass, field

import numpy as np

from simplerobust.core.flex import gates
from simplerobust.core.flex.basins import RAREST
from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.flex.turned import is_turned
from simplerobust.core.imaging.symmetry import PointGroup
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.types import Array

Pair = tuple[int, int]  # a basin of each half


@dataclass(frozen=True)
class Census:
    junk_share: float = 0.0
    states: list[Pair] = field(default_factory=list)  # the distinct ones that both halves found, largest first
    turned: list[Array] = field(default_factory=list)  # each half's members of basins that are a state turned, if any
    breadth: float = 0.0  # of the largest state towards the next; see `Landscape.breadth`

    @property
    def state_count(self) -> int:
        return max(1, len(self.states))


def _maps(halves: list[Landscape], pair: Pair) -> list[Array]:
    maps = [half.average + half.departures[basin] for half, basin in zip(halves, pair, strict=True)]
    return [resampled(each, min(map(len, maps))) for each in maps]


def take_census(halves: list[Landscape], matches: list[Pair], diameter: float, group: PointGroup) -> Census:
    """`matches` are the basins that are each other's nearest."""
    junk = float(np.mean([half.basins.junk.mean() for half in halves]))
    if any(half.deformation is None for half in halves):  # the pixel graph's basins have no maps to compare
        return Census(junk)

    def share(pair: Pair, kind: str) -> float:
        return float(np.mean([getattr(h.basins, kind)[b] / len(h.views) for h, b in zip(halves, pair, strict=True)]))

    states: list[Pair] = []
    turned = [np.zeros(len(half.views), bool) for half in halves]
    for pair in sorted(matches, key=lambda pair: -share(pair, "view_mass")):
        if share(pair, "raw_mass") < RAREST:
            continue
        maps = _maps(halves, pair)
        if any(is_turned(_maps(halves, state), maps, diameter, group) for state in states):
            for members, half, basin in zip(turned, halves, pair, strict=True):
                members |= half.basins.labels == basin
        elif states and not gates.is_kin(maps, [_maps(halves, state) for state in states], diameter):
            junk += share(pair, "raw_mass")
        else:
            states.append(pair)
    breadths = [np.mean(list(map(Landscape.breadth, halves, states[0], other, strict=True))) for other in states[1:]]
    return Census(junk, states, turned if any(map(np.any, turned)) else [], float(max(breadths, default=0)))
