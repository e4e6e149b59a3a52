"""When a dominant state may be believed. A failed gate sends both halves back to the standard map.

The halves are compared here, at low resolution, after each has made its own choice.
Nothing measured here changes a choice or a map.
"""

from collections.abc import Callable
from enum import Enum
from itertools import combinations

import numpy as np

from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import forward, resampled, shell_products
from simplerobust.core.types import Array

FEWEST_PARTICLES = 250  # in a half set
FEWEST_MEMBERS = 100
NOTICEABLE_JUNK = 0.03  # a share of the picks that is worth a map without them
_LEAST_SHARE = 0.1
_LEAST_CONNECTED = 0.9
_LEAST_VIEW_COVERAGE = 0.6
_WORST_CONDITION = 1e3
_LEAST_DETAIL = 0.6
_CLOSE_KIN, _DISTANT_KIN = 0.45, 0.27
_LARGEST_SHARE_GAP = 0.15
_LARGEST_VIEW_GAP = 0.2
_LEAST_STATE_CORRELATION = 0.5
_LEAST_MAP_CORRELATION = 0.1
_COMPARED_WAVES = 12  # across the molecule


class Fallback(Enum):
    """The name in lower case is the stable reason code; the value tells the user what to do."""

    TOO_FEW_PARTICLES = f"Telling states apart needs {FEWEST_PARTICLES} particles in each half set: use more particles."
    EMBEDDING_FAILED = "The residuals could not be embedded. Check that the images and poses belong together."
    GRAPH_DISCONNECTED = "The particle graph falls into pieces, so its coordinates mean nothing. Raise --k-nn."
    NO_MODES = (
        "No change stands above the noise in both half sets, which does not rule out a small one or a rare state. "
        "Use the standard map, or try --focus-mask on a part that you expect to move."
    )
    SINGLE_BASIN = (
        "The particles form one population, and what varies in it is too weak, or too like pose error, to tell states "
        "by. The standard map may mix some: better poses, from `refine`, could part them."
    )
    BASIN_TOO_SMALL = "The largest basin holds too few of the particles to be called dominant. Use more particles."
    ANGULAR_SUPPORT = "The largest state is seen from too few directions for a map of its own. Add tilted data."
    KERNEL_TOO_NARROW = "Too few particles lie near the largest state's peak for a map. Use more particles."
    ILL_CONDITIONED = "The regression at the largest state's peak is unstable. Lower --preimage-ndim."
    JUNK_BASIN = (
        "The largest group of particles is junk, or another molecule than all the rest, and not a conformation. "
        "Clean the set and run again; --all-basins shows each group."
    )
    HALF_BASIN_MISMATCH = "The half sets did not find the same dominant state. --all-basins maps any that they share."
    INVALID_MAP = "The dominant state's reconstruction is not finite. Check the images for extreme values."
    PARTIAL_MIXED = "A worker's result belonged to another fit. Check the cluster and run again."
    PARTIAL_INCOMPLETE = "A worker's result was missing or lacked particles. Check the cluster and run again."
    PARTIAL_CORRUPT = "A worker's result changed on its way. Check the cluster and run again."

    @property
    def code(self) -> str:
        return self.name.lower()


def check_half(half: Landscape, diameter: float) -> Fallback | None:
    """Whether one half's largest basin can carry a map."""
    # Deconvolved states that lie far apart rightly leave the graph in pieces; diffusion coordinates need it whole.
    if half.deformation is None and np.bincount(half.graph.components).max() < _LEAST_CONNECTED * half.graph.size:
        return Fallback.GRAPH_DISCONNECTED
    if half.basins.junk @ half.basins.view_weights > half.basins.view_mass.max() or not has_relatives(half, diameter):
        return Fallback.JUNK_BASIN
    if half.members.sum() < FEWEST_MEMBERS or half.share < _LEAST_SHARE:
        return Fallback.BASIN_TOO_SMALL
    # A view counts if the state's share in it is at least a quarter of its share overall.
    in_view = np.bincount(half.views, half.members) / np.bincount(half.views)
    if np.mean(in_view > half.share / 4) < _LEAST_VIEW_COVERAGE:
        return Fallback.ANGULAR_SUPPORT
    if half.weights.effective_size < FEWEST_MEMBERS:
        return Fallback.KERNEL_TOO_NARROW
    return Fallback.ILL_CONDITIONED if half.weights.condition > _WORST_CONDITION else None


def _aspherical(volume: Array) -> Array:
    return volume - masks.spherical(volume)


def _transforms(volumes: list[Array], diameter: float, prepare: Callable[[Array], Array] = np.asarray) -> list[Array]:
    box = min(2 * round(_COMPARED_WAVES / diameter) + 2, *map(len, volumes))
    return [forward(prepare(masks.flattened(resampled(v, box), masks.sphere(box, diameter)))) for v in volumes]


def _correlation(first: Array, second: Array) -> float:
    cross, one, two = (shell_products(*pair)[3:].sum() for pair in ((first, second), (first, first), (second, second)))
    return float(cross / (np.sqrt(one * two) + 1e-300))


def _is_related(own: Array, others: list[Array]) -> bool:
    # A large change of shape leaves little in common, but less is suspect when the others are close to each other.
    family = any(_correlation(*pair) >= _CLOSE_KIN for pair in combinations(others, 2))
    return max(_correlation(own, other) for other in others) >= (_CLOSE_KIN if family else _DISTANT_KIN)


def has_relatives(half: Landscape, diameter: float) -> bool:
    """Whether another basin shows the same molecule as the largest. Conformations share most of their structure."""
    model, basins = half.deformation, half.basins
    if model is None or len(basins.notable) == 1:
        return True
    maps = _transforms([half.average + change for change in half.departures], diameter, _aspherical)
    return _is_related(maps[basins.selected], [maps[basin] for basin in basins.notable if basin != basins.selected])


def is_kin(state: list[Array], others: list[list[Array]], diameter: float) -> bool:
    """Whether a state shows the same molecule as `others`. Each is given as its halves' maps."""
    own, *rest = _transforms([first + second for first, second in (state, *others)], diameter, _aspherical)
    return _is_related(own, rest)


def matching_basins(halves: list[Landscape], diameter: float) -> dict[tuple[int, int], float]:
    """Pairs of basins whose denoised maps are each other's nearest, and the correlation of their departures."""
    if halves[0].deformation is None or halves[1].deformation is None:
        return {}
    volumes = halves[0].departures + halves[1].departures
    changes, count = _transforms(volumes, diameter), len(halves[0].basins.peaks)
    distance = np.array([[shell_products(a - b, a - b)[3:].sum() for b in changes[count:]] for a in changes[:count]])
    pairs = [(a, int(b)) for a, b in enumerate(distance.argmin(axis=1)) if distance[:, b].argmin() == a]
    correlations = {(a, b): _correlation(changes[a], changes[count + b]) for a, b in pairs}
    return {pair: value for pair, value in correlations.items() if value >= _LEAST_STATE_CORRELATION}


def check_pair(
    halves: list[Landscape], directions: list[Array], matches: dict[tuple[int, int], float]
) -> tuple[Fallback | None, dict[str, float]]:
    """Whether the halves chose the same state. `directions` are each half's viewing directions."""
    single, pair = (
        [len(half.basins.notable) == 1 for half in halves],
        (halves[0].basins.selected, halves[1].basins.selected),
    )
    if all(single):
        # The peak of one broad state is sharper than its average, if the breadth is real and both halves agree on it.
        real = all(half.deformation and half.deformation.is_motion for half in halves)
        if real and (pair in matches or all(half.peaks_in_the_middle for half in halves)):
            return None, {"state_correlation": matches.get(pair, 0.0)}
        return Fallback.SINGLE_BASIN, {}
    seen = [views[half.members] for views, half in zip(directions, halves, strict=True)]
    scatter = [views.T @ views / len(views) for views in seen]
    measured = {
        "share_gap": abs(halves[0].share - halves[1].share),
        "view_gap": float(np.linalg.norm(scatter[0] - scatter[1])),
    }
    same = not any(single) and measured["share_gap"] <= _LARGEST_SHARE_GAP and measured["view_gap"] <= _LARGEST_VIEW_GAP
    if halves[0].deformation is not None:
        measured["state_correlation"] = matches.get(pair, 0.0)
        same = same and measured["state_correlation"] > 0
    return (None if same else Fallback.HALF_BASIN_MISMATCH), measured


def detail(state: list[Array], standard: list[Array], diameter: float) -> float:
    """How much of the standard map's detail a state's halves hold: near one for the molecule, near zero for junk.

    Junk at arbitrary poses reconstructs as a ball, so only what is not spherical counts as detail.
    Products are taken across the halves, so that shared noise does not count, and shells count
    alike wherever the standard map is reliable.
    """
    new, old = (_transforms(pair, diameter, _aspherical) for pair in (state, standard))
    signal = shell_products(*old)[3:-1]
    weight = (
        np.clip(
            signal / (np.sqrt(shell_products(old[0], old[0]) * shell_products(old[1], old[1]))[3:-1] + 1e-300), 0, 1
        )
        ** 2
    )
    cross = np.minimum(shell_products(new[0], old[1]), shell_products(new[1], old[0]))[3:-1]
    return float(weight @ np.clip(cross / (np.abs(signal) + 1e-300), -1, 3) / (weight.sum() + 1e-300))


def is_junk(share_of_detail: float) -> bool:
    return share_of_detail < _LEAST_DETAIL


def check_maps(
    dominant: list[Array], standard: list[Array], diameter: float
) -> tuple[Fallback | None, dict[str, float]]:
    """The gates on the unfiltered half maps, and what they measured."""
    if not all(np.isfinite(half).all() for half in dominant):
        return Fallback.INVALID_MAP, {}
    changes = _transforms([new - old for new, old in zip(dominant, standard, strict=True)], diameter)
    measured = {"detail": detail(dominant, standard, diameter), "difference_correlation": _correlation(*changes)}
    if is_junk(measured["detail"]):
        return Fallback.JUNK_BASIN, measured
    agree = measured["difference_correlation"] >= _LEAST_MAP_CORRELATION
    return (None if agree else Fallback.HALF_BASIN_MISMATCH), measured
