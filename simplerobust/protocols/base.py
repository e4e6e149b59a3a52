"""What the protocols share: a form made of settings, one job, and outputs that are never stale."""

from __future__ import annotations

import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pwem.protocols import EMProtocol
from pyworkflow import BETA
from pyworkflow.exceptions import PyworkflowException
from pyworkflow.object import Object
from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import Setting
from simplerobust.plugin import Plugin
from simplerobust.protocols.forms import Fields
from simplerobust.summary import read_summary

FORMAT_VERSION = 1
_SCIPIONS_OWN = ["output", "overwrite", "resume", "threads"]


class JobProtocol(EMProtocol):
    """A subclass defines its form with `_startForm`, and implements `_check` and `_work`."""

    _devStatus = BETA

    def _startForm(self, form: params.Form, settings: Iterable[Setting], left_out: Iterable[str] = ()) -> Fields:
        form.addSection("Input")
        form.addHidden("formatVersion", params.IntParam, default=FORMAT_VERSION)
        self._fields = Fields(form, settings, [*_SCIPIONS_OWN, *left_out])
        return self._fields

    def _check(self) -> None:
        """Raise InputError for what can be told without reading every item. `_checkJob` adds the engine's word."""
        raise NotImplementedError

    def _work(self) -> None:
        """Call `_runJob`, and publish its outputs."""
        raise NotImplementedError

    # Steps

    def makePathsAndClean(self) -> None:
        # Scipion calls this before each launch. Continue would keep outputs that the new form no longer makes.
        for _, output in list(self.iterOutputAttributes()):
            self.deleteOutput(output)
        self.mapper.deleteRelations(self)
        super().makePathsAndClean()

    def _insertAllSteps(self) -> None:
        # Continue skips a step whose arguments are unchanged. The job knows better what is done: it sees the data.
        self._insertFunctionStep(self.jobStep, time.time(), needsGPU=False)

    def jobStep(self, launched: float) -> None:
        try:
            self._inputFolder().mkdir(exist_ok=True)
            self._work()
        except InputError as error:
            raise PyworkflowException(self._fields.reworded(str(error))) from error

    def _inputFolder(self) -> Path:
        return Path(self._getExtraPath("input"))

    def getRunFolder(self) -> Path:
        """The job's folder, as the command line would have written it."""
        return Path(self._getExtraPath("run"))

    def _values(self) -> dict[str, Any]:
        """Keywords for the job's settings, from the form."""
        return {**self._fields.shown(self), "output": self.getRunFolder(), "threads": self.numberOfThreads.get()}

    def _checkJob(self, job: str, settings: dict[str, Any], **sets: Any) -> None:
        if not self.isRunning():  # a run validates itself again, and `_runJob` begins with the same checks
            Plugin.getEngine().ask("check", job=job, settings=settings, **sets)

    def _runJob(self, job: str, settings: dict[str, Any], **sets: Any) -> dict[str, Any]:
        """Returns the job's summary."""
        Plugin.getEngine().ask("run", self._logLine, job=job, settings=settings, **sets)
        return read_summary(self.getRunFolder())

    def _logLine(self, text: str) -> None:
        self.info(self._fields.reworded(text))

    def _publish(self, **outputs: Object) -> None:
        """Define outputs, each with every input as its source."""
        self._defineOutputs(**outputs)
        for output in outputs.values():
            for name, pointer in list(self.iterInputAttributes()):
                if self.evalParamCondition(name):
                    self._defineSourceRelation(pointer, output)
        self._store()

    # What Scipion shows

    def getJobSummary(self) -> dict[str, Any] | None:
        """``summary.json``, once it belongs to the outputs."""
        return read_summary(self.getRunFolder()) if self.getOutputsSize() else None

    def _validate(self) -> list[str]:
        if Plugin.validateInstallation():  # Scipion has named the cause
            return []
        for name, pointer in self.iterInputPointers():
            required = pointer.hasValue() or not self.getParam(name).allowsNull
            if required and pointer.get() is None and self.evalParamCondition(name):
                return [f'"{self.getParam(name).getLabel()}" is not there yet.'] if pointer.hasValue() else []
        try:
            self._check()
        except InputError as error:
            return [self._fields.reworded(str(error))]
        return []

    def _summary(self) -> list[str]:
        summary = self.getJobSummary()
        if summary is None:
            return ["No results yet."]
        return [self._fields.reworded(line) for line in summary["verdict"] + summary["notes"]]

    def _methods(self) -> list[str]:
        return [summary["methods"]] if (summary := self.getJobSummary()) else []
