"""How common a state is, from both halves. A state is given as its basin in each half."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.flex.basins import Basins

_VIEWS_DISAGREE = 0.1  # raw against view-balanced share


@dataclass(frozen=True)
class Prevalence:
    view_balanced_share: float
    share_interval: tuple[float, float]  # 95%
    raw_share: float
    views_disagree: bool


def prevalence(halves: list[Basins], pair: tuple[int, int], copies: float) -> Prevalence:
    """`copies` is the number of particles for each image: copies are not independent samples."""
    chosen = list(zip(halves, pair, strict=True))
    shares = [half.view_mass[basin] / len(half.labels) for half, basin in chosen]
    share, raw = float(np.mean(shares)), float(np.mean([half.raw_mass[b] / len(half.labels) for half, b in chosen]))
    error = np.sqrt(copies) * np.linalg.norm([half.share_error(basin) for half, basin in chosen]) / 2
    # The halves' disagreement shows error in the modes, which their own statistics leave out.
    margin = 1.96 * float(max(error, np.ptp(shares) / 2))
    outvoted = all(half.selected == basin != half.raw_mass.argmax() for half, basin in chosen)
    interval = round(max(0, share - margin), 4), round(min(1, share + margin), 4)
    return Prevalence(round(share, 4), interval, round(raw, 4), abs(raw - share) > _VIEWS_DISAGREE or outvoted)
