"""The report of a 3D job."""

from pathlib import Path

from simplerobust.plots import maps, states
from simplerobust.plots.folder import RunFolder
from simplerobust.plots.page import write_page


def write_report(folder: Path) -> None:
    run = RunFolder(folder)
    figures = {"slices": maps.slices(run), "fsc_and_views": maps.fsc_and_views(run)}
    if run.basins:
        figures["basins"] = states.basins(run)
    if "rounds" in run.summary:
        figures["convergence"] = maps.convergence(run)
    write_page(folder, "report.html.j2", basins=run.basins, figures=figures)
