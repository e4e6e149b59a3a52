"""The class jobs' reports. They draw with HTML and SVG: loading matplotlib would take longer than the job."""

from pathlib import Path

from simplerobust.formats.cavg.promotion import FORTRAN, PATCH
from simplerobust.plots.cavg.selection import COLOURS, ranked, threshold_scan
from simplerobust.plots.page import write_page
from simplerobust.summary import read_summary


def write_selection_report(folder: Path) -> None:
    summary = read_summary(folder)
    thresholds, curves = threshold_scan(summary)
    classes = ranked(folder, summary, min(summary["box"], 120 if summary["n_classes"] <= 500 else 64))
    write_page(folder, "cavg/selection.html.j2", classes=classes, thresholds=thresholds, curves=curves, colours=COLOURS)


def write_learn_page(folder: Path) -> None:
    write_page(folder, "cavg/learn.html.j2")


def write_promote_page(folder: Path) -> None:
    names = [name for name in (PATCH, FORTRAN) if name in read_summary(folder)["files"]]
    write_page(folder, "cavg/promote.html.j2", snippets={name: (folder / name).read_text("utf-8") for name in names})
