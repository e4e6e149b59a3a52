"""What the class-average protocols share: the choice of a model, and a set of classes as input."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path
from typing import Any

from pwem.protocols import ProtAnalysis2D
from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import declarations
from simplerobust.protocols.base import JobProtocol
from simplerobust.protocols.classes import Average, Classes, averages, listed_classes
from simplerobust.protocols.forms import Fields


class ModelProtocol(JobProtocol, ProtAnalysis2D):
    """Its `model` setting is an object of the project, or else a name or a file."""

    def _defineModel(self, form: params.Form, fields: Fields, text: str, label: str = "Learned model") -> None:
        form.addParam(
            "inputModel", params.PointerParam, pointerClass="CavgQualityModel", allowsNull=True, label=label, help=text
        )
        fields.add(form, ["model"], advanced=False)

    def _endForm(self, form: params.Form, fields: Fields) -> None:
        fields.add(form, fields.unplaced)
        fields.restrict({"model": ["inputModel is None"]})
        form.addParallelSection(threads=1, mpi=0)

    def _values(self) -> dict[str, Any]:
        values: dict[str, Any] = super()._values()
        if self.inputModel.get() is not None:
            values["model"] = self.inputModel.get().getFileName()
        return values

    def _citations(self) -> list[str]:
        return ["Caesar2020"]


class ScoringProtocol(ModelProtocol):
    def _startScoring(self, form: params.Form, job: str, left_out: Collection[str] = ()) -> Fields:
        from_the_set = ["classes", "pixel_size", "metadata", "particles", "data_folder"]
        fields = self._startForm(form, declarations(job), [*from_the_set, *left_out])
        form.addParam(
            "inputClasses",
            params.PointerParam,
            pointerClass="SetOfClasses2D, SetOfAverages",
            label="Input classes",
            important=True,
            help="2D classes from any program, or bare averages. Classes also tell their populations.",
        )
        return fields

    def _defineScoring(self, form: params.Form, fields: Fields) -> None:
        fields.add(form, ["mask_diameter"], advanced=False)
        self._defineModel(form, fields, "The output of a learning run. Leave it empty to use a preset or a file.")

    def _values(self) -> dict[str, Any]:
        name = f"{Path(self.getProject().path).name}_{self.getObjId()}"
        return {"dataset_id": name, "classes": self._inputFolder() / "classes.star", **super()._values()}

    def _averages(self, classes: Classes, disabled: bool) -> list[Average]:
        rows = [row for row in averages(classes) if disabled or row.enabled]
        if not rows:
            raise InputError("The input has no classes, or all are disabled.")
        if not any(row.location for row in rows):
            raise InputError("The classes have no average images to judge: import them with their representatives.")
        return rows

    def _score(
        self, job: str, classes: Classes, rows: list[Average], manual: Collection[int] | None = None
    ) -> dict[str, Any]:
        listed = listed_classes(classes, rows, Path(self._getTmpPath("classes.mrcs")), manual)
        return self._runJob(job, self._values(), classes=listed)
