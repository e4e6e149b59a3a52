"""The viewers of the class-average protocols."""

from __future__ import annotations

from functools import partial
from typing import Any, ClassVar

from simplerobust.protocols import CavgQualityAnalyze, CavgQualityApply, CavgQualityLearn, CavgQualityPromote
from simplerobust.viewers.base import Figures, JobViewer, Tables


def _cell(value: object) -> str:
    return "" if value is None else f"{value:.3f}" if isinstance(value, float) else str(value)


def _table(rows: list[dict[str, Any]], columns: dict[str, str]) -> list[list[str]]:
    shown = [key for key in columns if any(row.get(key) is not None for row in rows)]
    return [[columns[key] for key in shown], *([_cell(row.get(key)) for key in shown] for row in rows)]


class CavgSelectionViewer(JobViewer):
    _label = "class selection viewer"
    _targets: ClassVar = [CavgQualityApply, CavgQualityAnalyze]

    def _figures(self, summary: dict[str, Any]) -> Figures:
        from simplerobust.plots.cavg import figures

        drawn = {"Gallery, in the order of the scores": figures.gallery, "Threshold scan": figures.scores}
        drawn |= {"Confusion matrix": figures.confusion} if "metrics" in summary else {}
        return {title: partial(draw, self.protocol.getRunFolder()) for title, draw in drawn.items()}

    def _tables(self, summary: dict[str, Any]) -> Tables:
        columns = {"class": "Class", "score": "Quality", "state": "Accept", "manual_state": "Manual"}
        columns |= {"pop": "Particles", "reason": "Reason"}
        tables = {"Table of classes": _table(summary["classes"], columns)}
        if "metrics" in summary:
            names = {"tp": "kept by both", "tn": "rejected by both", "auc": "area under the ROC curve"}
            names |= {"fp": "kept only by the model", "fn": "kept only by you"}
            rows = [[names.get(key, key.replace("_", " ")), _cell(value)] for key, value in summary["metrics"].items()]
            tables["Agreement with your selection"] = [["Measure", "Value"], *rows]
        return tables


class CavgModelViewer(JobViewer):
    _label = "selection model viewer"
    _targets: ClassVar = [CavgQualityLearn, CavgQualityPromote]

    def _figures(self, summary: dict[str, Any]) -> Figures:
        from simplerobust.plots.cavg import figures

        drawn = {"Feature weights": figures.weights, "Score on each set": figures.datasets}
        folder = self.protocol.getRunFolder()
        return {title: partial(draw, folder) for title, draw in drawn.items() if "datasets" in summary}

    def _tables(self, summary: dict[str, Any]) -> Tables:
        if "datasets" not in summary:
            return {}
        return {"Table of sets": _table(summary["datasets"], {"name": "Set", "role": "Role", "score": "Score"})}
