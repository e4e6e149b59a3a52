"""report.html: one file, which needs no network."""

import base64
import io
from collections.abc import Callable
from pathlib import Path

import jinja2
from matplotlib.figure import Figure

from simplerobust.plots import maps, states
from simplerobust.plots.folder import RunFolder
from simplerobust.plots.verdict import comparison_rows, verdict

REPORT = "report.html"


def _inline(draw: Callable[[RunFolder], Figure], run: RunFolder) -> str:
    buffer = io.BytesIO()
    draw(run).savefig(buffer, format="png", dpi=100, pil_kwargs={"compress_level": 3})
    return "data:image/png;base64," + base64.b64encode(buffer.getvalue()).decode()


def write_report(folder: Path) -> None:
    run = RunFolder(folder)
    figures = {"slices": maps.slices, "fsc_and_views": maps.fsc_and_views}
    if run.basins:
        figures["basins"] = states.basins
    if "rounds" in run.summary:
        figures["convergence"] = maps.convergence
    loader = jinja2.FileSystemLoader(Path(__file__).parent)
    page = (
        jinja2.Environment(loader=loader, autoescape=True)
        .get_template("report.html.j2")
        .render(
            summary=run.summary,
            verdict=verdict(run.summary),
            comparison=comparison_rows(run.summary) if "truth" in run.summary else None,
            basins=run.basins,
            figures={name: _inline(draw, run) for name, draw in figures.items()},
        )
    )
    (folder / REPORT).write_text(page, encoding="utf-8")
