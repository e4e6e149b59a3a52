"""The protocol of the `cavg promote` job."""

from __future__ import annotations

import shutil
from typing import Any, ClassVar

from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import declarations
from simplerobust.objects import CavgQualityModel
from simplerobust.protocols.cavg_base import ModelProtocol


class CavgQualityPromote(ModelProtocol):
    """Installs a learned model as a named preset, which all your projects and the command line then offer.

    It also writes the patch that would make the model a built-in one.
    """

    _label = "promote a model to a preset"
    _possibleOutputs: ClassVar = {"outputModel": CavgQualityModel}

    def _defineParams(self, form: params.Form) -> None:
        fields = self._startForm(form, declarations("cavg_promote"))
        self._defineModel(form, fields, "The output of a learning run. Leave it empty to give a model file.")
        fields.add(form, ["name", "replace"], advanced=False)
        self._endForm(form, fields)

    def _settings(self) -> dict[str, Any]:
        values = self._values()
        if "model" not in values:
            raise InputError("Choose a learned model, or give a model file.")
        return {"name": "", **values}

    def _check(self) -> None:
        self._checkJob("cavg_promote", self._settings())

    def _work(self) -> None:
        summary = self._runJob("cavg_promote", self._settings())
        # A copy, since the preset can be replaced later.
        path = shutil.copyfile(summary["installed"], self._getExtraPath("model.txt"))
        self._publish(outputModel=CavgQualityModel(path, objLabel=summary["name"]))

    def _methods(self) -> list[str]:
        summary = self.getJobSummary()
        return (
            [f"The model was installed as the preset {summary['name']} of simplerobust {summary['version']}."]
            if summary
            else []
        )
