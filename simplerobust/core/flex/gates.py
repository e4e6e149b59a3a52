"""When a dominant state may be believed. A failed gate sends both halves back to the standard map."""

from __future__ import annotations

from enum import Enum

import numpy as np

from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import forward, resampled, shell_products
from simplerobust.core.types import Array

FEWEST_PARTICLES = 200  # in a half set
_FEWEST_MEMBERS = 100
_LEAST_VIEW_COVERAGE = 0.6
_LEAST_CONTRAST = 0.7
_LARGEST_SHARE_GAP = 0.15
_LEAST_AGREEMENT = 0.5


class Fallback(Enum):
    """The name in lower case is the stable reason code; the value tells the user what it means."""

    TOO_FEW_PARTICLES = f"Telling states apart needs at least {FEWEST_PARTICLES} particles in each half set."
    NO_MODES = (
        "No conformational variation stands above the noise in both half sets. The molecule is rigid as far as "
        "these particles can tell, and the standard map is the result."
    )
    SINGLE_BASIN = (
        "The particles vary, but form one population with no separate state in it. The standard map is the result."
    )
    BASIN_TOO_SMALL = "The largest state has too few particles for a map of its own. Collect more particles."
    ANGULAR_SUPPORT = "The largest state is seen from too few directions for a map of its own. Tilted data would help."
    JUNK_BASIN = "The largest group of particles does not look like the molecule. Remove junk and run again."
    HALF_BASIN_MISMATCH = (
        "The two half sets did not find the same dominant state. The states may be equally common, or too "
        "close to tell apart at this noise and pose error."
    )
    INVALID_MAP = "The dominant state's reconstruction is not finite. Check the images for extreme values."

    @property
    def code(self) -> str:
        return self.name.lower()


def check_basins(halves: list[Landscape]) -> Fallback | None:
    """The gates that need no map."""
    single = [len(half.basins.peaks) == 1 for half in halves]
    if all(single):
        return Fallback.SINGLE_BASIN
    if any(single) or abs(halves[0].share - halves[1].share) > _LARGEST_SHARE_GAP:
        return Fallback.HALF_BASIN_MISMATCH
    for half in halves:
        if min(half.members.sum(), half.weights.effective_size) < _FEWEST_MEMBERS:
            return Fallback.BASIN_TOO_SMALL
        # A view counts if the state's share in it is at least a quarter of its share overall.
        in_view = np.bincount(half.bins, half.members) / np.bincount(half.bins)
        if np.mean(in_view > half.share / 4) < _LEAST_VIEW_COVERAGE:
            return Fallback.ANGULAR_SUPPORT
    return None


def check_maps(
    dominant: list[Array], standard: list[Array], radius: int, diameter: float
) -> tuple[Fallback | None, dict[str, float]]:
    """The gates on the half maps, and what they measured. They look no further than shell `radius`."""
    if not all(np.isfinite(half).all() for half in dominant):
        return Fallback.INVALID_MAP, {}
    box = min(len(standard[0]), 2 * radius + 2)
    sphere = masks.sphere(box, diameter)
    new, old = (
        [forward(masks.flattened(resampled(half, box), sphere)) for half in pair] for pair in (dominant, standard)
    )

    def product(first: Array, second: Array) -> float:
        return float(shell_products(first, second)[3 : radius + 1].sum()) + 1e-300

    # Across the halves, so that shared noise does not count. Junk holds little of the molecule's detail.
    contrast = min(product(new[0], old[1]), product(new[1], old[0])) / product(*old)
    # Both halves must depart from their standard maps in the same way; other states depart otherwise.
    changes = [new[0] - old[0], new[1] - old[1]]
    agreement = product(*changes) / np.sqrt(product(changes[0], changes[0]) * product(changes[1], changes[1]))
    measured = {"contrast": contrast, "difference_correlation": float(agreement)}
    if contrast < _LEAST_CONTRAST:
        return Fallback.JUNK_BASIN, measured
    return (Fallback.HALF_BASIN_MISMATCH if agreement < _LEAST_AGREEMENT else None), measured
