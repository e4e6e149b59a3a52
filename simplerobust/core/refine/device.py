"""Where projection, pose scoring and back-projection run."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache

from simplerobust.core.imaging.backproject import NormalEquations, Slices
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.spectra import Disc
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.coarse import CoarseSearch
from simplerobust.core.refine.polish import Batch, Priors, polish
from simplerobust.core.types import Array


@dataclass(frozen=True)
class Device:
    """Each function takes and returns arrays in the host's memory, and may be called from any thread."""

    project: Callable[[Lattice, Array, Array], Array]
    peaks: Callable[[CoarseSearch, Batch, Array], tuple[Array, Array]]
    polish: Callable[[Candidates, Batch, Lattice, Array, Disc, Priors, int], Candidates]
    backproject: Callable[[NormalEquations, Iterable[Slices]], None]
    batch_factor: int  # how many times a CPU's batch it likes to align at once


@cache
def open_device(name: str) -> Device:
    """`cpu`, or `cuda` for the first visible GPU."""
    if name == "cpu":
        return Device(project, CoarseSearch.peaks, polish, NormalEquations.add_all, 1)
    from simplerobust.core.refine.gpu import scoring, slices

    return Device(slices.project, scoring.peaks, scoring.polish, slices.backproject, 4)
