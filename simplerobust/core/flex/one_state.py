"""The landscape of a half set in which no change was found, but junk: one basin, and what lies outside it."""

import numpy as np

from simplerobust.core.flex.basins import Basins
from simplerobust.core.flex.graph import nearest_neighbour_graph
from simplerobust.core.flex.junk import Brightness
from simplerobust.core.flex.landscape import Deformation, Landscape
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.population import Posterior
from simplerobust.core.flex.preimage import Kernel
from simplerobust.core.flex.views import view_weights


def _flat_kernel(posterior: Posterior, basins: Basins, basin: int, slopes: int) -> Kernel:
    return Kernel(np.zeros(1), np.zeros((1, 1)), 0, 1.0)


def one_state(model: LowRank, brightness: Brightness, options: FlexOptions) -> Landscape:
    """Each particle's only coordinate is its contrast, which changes nothing in the map."""
    points, junk, count = brightness.estimate[:, None], brightness.junk, len(brightness.junk)
    peak, balance = np.array([junk.argmin()]), view_weights(model.views, options.view_balance)
    basins = Basins(1 - junk, np.repeat(peak, count), peak, balance, np.zeros((count, 1), int), 1 - junk[:, None])
    graph, still = nearest_neighbour_graph(points, 1), Deformation(model.mean, np.zeros_like(model.mean)[None], False)
    rest = model.views, graph, basins, _flat_kernel, still, {"is_motion": False}
    return Landscape(options, model.radius, Posterior.exactly(points), points, *rest)
