"""The figures and tables, by title, that Scipion's viewer offers for a run."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

lazy from matplotlib.figure import Figure

from simplerobust.summary import read_summary
lazy from simplerobust.plots import report
lazy from simplerobust.plots.cavg import figures as cavg
lazy from simplerobust.plots.folder import RunFolder

type Table = list[list[str]]  # header first


def figures(folder: Path) -> dict[str, Callable[[], Figure]]:
    summary = read_summary(folder)
    if not summary["job"].startswith("cavg"):
        return report.figures(RunFolder(folder))
    every = (
        ("Gallery, in the order of the scores", cavg.gallery, "classes"),
        ("Threshold scan", cavg.scores, "classes"),
        ("Confusion matrix", cavg.confusion, "metrics"),
        ("Feature weights", cavg.weights, "datasets"),
        ("Score on each set", cavg.datasets, "datasets"),
    )
    return {title: partial(draw, folder) for title, draw, key in every if key in summary}


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _table(rows: list[dict[str, Any]], columns: dict[str, str]) -> Table:
    shown = [key for key in columns if any(row.get(key) is not None for row in rows)]
    return [[columns[key] for key in shown], *([_cell(row.get(key)) for key in shown] for row in rows)]


def _basins(basins: list[dict[str, Any]]) -> Table:
    header = ["Half", "Basin", "Largest", "Particles", "Raw share", "View-balanced share", "Views occupied"]
    rows = [
        [
            str(row["half"]),
            str(row["basin"] or "junk"),
            "yes" * row["selected"],
            f"{row['raw_mass']:.0f}",
            f"{row['raw_fraction']:.1%}",
            f"{row['view_fraction']:.1%}",
            f"{row['occupied_view_fraction']:.0%}",
        ]
        for row in basins
    ]
    return [header, *rows]


def tables(folder: Path) -> dict[str, Table]:
    summary, found = read_summary(folder), {}
    if basins := summary.get("dominant", {}).get("basins"):
        found["Table of basins"] = _basins(basins)
    if "classes" in summary:
        columns = {"class": "Class", "score": "Quality", "state": "Accept", "manual_state": "Manual"}
        found["Table of classes"] = _table(summary["classes"], columns | {"pop": "Particles", "reason": "Reason"})
    if "metrics" in summary:
        names = {"tp": "kept by both", "tn": "rejected by both", "auc": "area under the ROC curve"}
        names |= {"fp": "kept only by the model", "fn": "kept only by you"}
        rows = [[names.get(key, key.replace("_", " ")), _cell(value)] for key, value in summary["metrics"].items()]
        found["Agreement with your selection"] = [["Measure", "Value"], *rows]
    if "datasets" in summary:
        found["Table of sets"] = _table(summary["datasets"], {"name": "Set", "role": "Role", "score": "Score"})
    return found
