"""The report of a 3D job."""

from collections.abc import Callable
from functools import partial
from pathlib import Path

from matplotlib.figure import Figure

from simplerobust.plots import maps, quality, states
from simplerobust.plots.basin_views import basin_views
from simplerobust.plots.folder import RunFolder
from simplerobust.plots.methods import span
from simplerobust.plots.page import write_page
from simplerobust.plots.shares import shares_by_source


def figures(run: RunFolder) -> dict[str, Callable[[], Figure]]:
    """The figures that this run has, by title, each drawn when it is called."""
    every = (
        ("Maps", maps.slices, True),
        ("States", states.basins, run.basins),
        ("Views of each state", basin_views, run.basins),
        ("States by source", shares_by_source, "shares_by" in run.summary.get("dominant", {})),
        ("Resolution and views", maps.fsc_and_views, True),
        ("Local resolution", quality.local_resolution, True),
        ("Sharpening and directions", quality.guinier_and_directions, True),
        ("Convergence", maps.convergence, "rounds" in run.summary),
    )
    return {title: partial(draw, run) for title, draw, present in every if present}


def write_report(folder: Path) -> None:
    run = RunFolder(folder)
    write_page(folder, "report.html.j2", basins=run.basins, maps=run.maps, figures=figures(run), span=span)
