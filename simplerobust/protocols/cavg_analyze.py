"""The protocol of the `cavg analyze` job."""

from __future__ import annotations

from typing import ClassVar

from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.objects import CavgQualityTable
from simplerobust.protocols.cavg_base import ScoringProtocol
from simplerobust.protocols.classes import Average, averages

SUBSET, ENABLED = 0, 1


class CavgQualityAnalyze(ScoringProtocol):
    """Compares a model's selection of 2D classes with yours. The input is not changed.

    The output is a table from which a model can learn your choices.
    """

    _label = "compare with a manual selection"
    _possibleOutputs: ClassVar = {"outputTable": CavgQualityTable}

    def _defineParams(self, form: params.Form) -> None:
        fields = self._startScoring(form, "cavg_analyze", ["good", "selection"])
        form.addParam(
            "manualChoice",
            params.EnumParam,
            choices=["a subset", "the enabled classes"],
            default=SUBSET,
            display=params.EnumParam.DISPLAY_HLIST,
            label="The good classes are",
            help="A subset that you made from the input, or those of its classes that you have not disabled.",
        )
        form.addParam(
            "inputSelection",
            params.PointerParam,
            pointerClass="SetOfClasses2D, SetOfAverages",
            condition=f"manualChoice == {SUBSET}",
            label="Good classes",
            important=True,
            help="A subset of the input, as classes or as averages.",
        )
        self._defineScoring(form, fields)
        self._endForm(form, fields)

    def _chosen(self, rows: list[Average]) -> set[int]:
        if self.manualChoice == ENABLED:
            return {row.id for row in rows if row.enabled}
        # Ids are no guide: every classification has a class 1, and subsets may be renumbered.
        ids = {row.location: row.id for row in rows}
        chosen = [row for row in averages(self.inputSelection.get()) if row.enabled and row.location]
        for row in chosen:
            if row.location not in ids:
                raise InputError(f"The good classes are not a subset of the input: it lacks their class {row.id}.")
        return {ids[row.location] for row in chosen}

    def _check(self) -> None:
        self._checkJob("cavg_analyze", self._values())
        if self.inputClasses.get().isStreamOpen():
            raise InputError("The set of classes is still growing: wait until it is closed.")
        self._chosen(self._averages(self.inputClasses.get(), disabled=True))

    def _work(self) -> None:
        classes = self.inputClasses.get()
        rows = self._averages(classes, disabled=True)
        self._score("cavg_analyze", classes, rows, self._chosen(rows))
        self._publish(outputTable=CavgQualityTable(str(self.getRunFolder() / "cavgs_quality_analysis.txt")))
