"""One half set's conformational landscape, whichever embedding found it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from simplerobust.core.flex.basins import Basins
from simplerobust.core.flex.graph import Graph
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.population import Posterior
from simplerobust.core.flex.preimage import Kernel, PreimageWeights, preimage_weights
from simplerobust.core.types import Array

_MIDDLE = 0.35  # standard deviations


@dataclass(frozen=True)
class Deformation:
    """A half's denoised, low-resolution map as a function of its coordinates."""

    mean: Array
    modes: Array  # (d, box, box, box)
    is_motion: bool  # whether the strongest mode is well beyond what noise and pose errors could make

    def change(self, coordinates: Array) -> Array:
        return np.tensordot(coordinates.astype(np.float32), self.modes, 1)


@dataclass(frozen=True)
class Landscape:
    options: FlexOptions
    radius: int  # the last shell used
    posterior: Posterior
    estimates: Array  # (n, d): the coordinates before deconvolution
    views: Array  # coarse bins of viewing direction
    graph: Graph
    basins: Basins
    kernel: Callable[[Posterior, Basins, int, int], Kernel]
    deformation: Deformation | None
    details: dict[str, Any]  # diagnostics

    @cached_property
    def coordinates(self) -> Array:
        return self.posterior.coordinates

    def _kernel(self, basin: int) -> Kernel:
        slopes = self.options.preimage_ndim if self.options.estimator == "local_linear" else 0
        return self.kernel(self.posterior, self.basins, basin, slopes)

    @property
    def average(self) -> Array:
        """The denoised map of all particles. Needs a `deformation`."""
        assert self.deformation is not None
        return self.deformation.mean + self.deformation.change(self.coordinates.mean(axis=0))

    @cached_property
    def departures(self) -> list[Array]:
        """How the denoised map at each basin's target differs from that of all particles. Needs a `deformation`."""
        assert self.deformation is not None
        targets = [self._kernel(basin).target for basin in range(len(self.basins.peaks))]
        return [self.deformation.change(target - self.coordinates.mean(axis=0)) for target in targets]

    @property
    def peaks_in_the_middle(self) -> bool:
        """Whether the selected basin's target lies at its mean, from which it then departs only by chance."""
        kernel, members = self._kernel(self.basins.selected), self.coordinates[self.members]
        return bool(np.linalg.norm((kernel.target - members.mean(axis=0)) @ kernel.axes) < _MIDDLE)

    def breadth(self, basin: int, other: int) -> float:
        """A basin's standard deviation along the line to another, over that line's length."""
        posterior, within = self.posterior, [self.basins.within(each) for each in (basin, other)]
        here, there = (np.einsum("nk,nkd->d", each / each.sum(), posterior.means) for each in within)
        line = (there - here) / np.square(there - here).sum()
        squares = np.square((posterior.means - here) @ line) + posterior.covariances @ line @ line
        return float(np.sqrt(np.average(squares, weights=within[0])))

    def weights_of(self, basin: int) -> PreimageWeights:
        least_size = float(np.clip(0.35 * len(self.views), 32, 256))
        return preimage_weights(self.posterior, self.basins.within(basin), self._kernel(basin), least_size)

    @cached_property
    def weights(self) -> PreimageWeights:
        return self.weights_of(self.basins.selected)

    @property
    def members(self) -> Array:
        """Which particles most probably belong to the selected basin."""
        return self.basins.labels == self.basins.selected

    @property
    def share(self) -> float:
        """The selected basin's share of the view-balanced mass."""
        return float(self.basins.view_mass[self.basins.selected] / len(self.views))
