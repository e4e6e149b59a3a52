"""The protocol of the `cavg learn` job."""

from __future__ import annotations

from glob import glob
from pathlib import Path
from typing import Any, ClassVar

from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import declarations
from simplerobust.objects import CavgQualityModel
from simplerobust.protocols.cavg_base import ModelProtocol


class CavgQualityLearn(ModelProtocol):
    """Learns a model for the selection of 2D classes from your manual selections.

    Compare each selection with a model first: that gives the tables. The more sets, the more the held-out score means.
    """

    _label = "learn a selection model"
    _possibleOutputs: ClassVar = {"outputModel": CavgQualityModel}

    def _defineParams(self, form: params.Form) -> None:
        fields = self._startForm(form, declarations("cavg_learn"), ["tables"])
        form.addParam(
            "inputTables",
            params.MultiPointerParam,
            pointerClass="CavgQualityTable",
            allowsNull=True,
            minNumObjects=0,
            label="Comparisons",
            important=True,
            help="Outputs of runs that compared a model with a manual selection.",
        )
        form.addParam(
            "tableFiles",
            params.PathParam,
            label="Table files",
            help="Analysis tables from other projects, the command line or SIMPLE: a file, a pattern with *, "
            "a run folder, or a text file that lists them.",
        )
        self._defineModel(form, fields, "Leave it empty to start from a preset or a file.", "Start from this model")
        self._endForm(form, fields)

    def _settings(self) -> dict[str, Any]:
        if any(pointer.get() is None for pointer in self.inputTables):
            raise InputError("One of the comparisons is not there yet.")
        tables = [pointer.get().getFileName() for pointer in self.inputTables]
        if pattern := self.tableFiles.get("").strip():
            path = Path(pattern).expanduser()
            files = [path] if path.exists() else sorted(glob(str(path)))  # noqa: PTH207 (Path.glob needs a root)
            if not files:
                raise InputError(f"No file matches {pattern}.")
            tables += files
        if not tables:
            raise InputError("Give at least one comparison or table file.")
        return {"tables": tables, **self._values()}

    def _check(self) -> None:
        self._checkJob("cavg_learn", self._settings())

    def _work(self) -> None:
        summary = self._runJob("cavg_learn", self._settings())
        self._publish(outputModel=CavgQualityModel(str(self.getRunFolder() / "model.txt"), objLabel=summary["model"]))

    def _methods(self) -> list[str]:
        if (summary := self.getJobSummary()) is None:
            return []
        score = summary["held_out_score"]
        return [
            f"A model for the selection of class averages was learned with simplerobust {summary['version']} from "
            f"{len(summary['datasets'])} manual selections, starting from {summary['base_model']} [Caesar2020]."
            + ("" if score is None else f" Its score on held-out classes was {score:.2f}.")
        ]
