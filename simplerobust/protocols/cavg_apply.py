"""The protocol of the `cavg apply` job."""

from __future__ import annotations

import sqlite3
import time
from contextlib import closing
from pathlib import Path
from typing import Any, ClassVar

from pwem import objects
from pyworkflow.object import Set
from pyworkflow.protocol import params

from simplerobust.errors import InputError
from simplerobust.protocols.cavg_base import ScoringProtocol
from simplerobust.protocols.classes import Classes, Decisions, averages, copy_classes


class CavgQualityApply(ScoringProtocol):
    """Selects the good 2D class averages, and their particles.

    Each class and particle of the outputs carries its score (quality), its cluster (quality_cluster) and the
    decision (accept). Disabled classes and particles are left out.

    An input that is still growing is followed until it is closed. Each change is judged as a whole, so an early
    decision can be revised, and the last outputs are those that the closed set would give.
    """

    _label = "select 2D classes"

    def getPossibleOutputs(self) -> dict[str, type]:
        if isinstance(self.inputClasses.get(), objects.SetOfAverages):
            return dict.fromkeys(["outputAverages", "outputAveragesRejected"], objects.SetOfAverages)
        return self._possibleOutputs

    _possibleOutputs: ClassVar = {
        "outputClasses": objects.SetOfClasses2D,
        "outputClassesRejected": objects.SetOfClasses2D,
        "outputParticles": objects.SetOfParticles,
        "outputClasses3D": objects.SetOfClasses3D,
    }

    @classmethod
    def worksInStreaming(cls) -> bool:
        return True

    def _defineParams(self, form: params.Form) -> None:
        fields = self._startScoring(form, "cavg_apply")
        self._defineScoring(form, fields)
        fields.add(form, ["threshold", "keep", "drop"])
        form.addParam(
            "inputClasses3D",
            params.PointerParam,
            pointerClass="SetOfClasses3D",
            allowsNull=True,
            expertLevel=params.LEVEL_ADVANCED,
            label="3D classes to annotate",
            help="3D classes with the same ids as the 2D classes. A copy of them gets the same three attributes.",
        )
        form.addParam(
            "streamingSleepOnWait",
            params.FloatParam,
            default=30,
            validators=[params.GE(0.1, "must be at least 0.1")],
            expertLevel=params.LEVEL_ADVANCED,
            label="Look for new classes every (s)",
            help="Used only while the input is an open set.",
        )
        self._endForm(form, fields)

    def _check(self) -> None:
        classes, rows = self.inputClasses.get(), []
        if not (growing := classes.isStreamOpen()):
            rows = self._averages(classes, disabled=False)
            self._match3D(classes)
        self._checkJob("cavg_apply", self._values(), classes={"ids": [row.id for row in rows], "growing": growing})

    def _match3D(self, classes: Classes) -> None:
        volumes = self.inputClasses3D.get()
        if volumes is not None and volumes.getIdSet() != classes.getIdSet():
            raise InputError(
                f"The {len(volumes)} 3D classes do not have the ids of the {len(classes)} 2D classes: leave them out."
            )

    def _work(self) -> None:
        classes = self.inputClasses.get()
        if classes.isStreamOpen():
            classes = self._follow(classes)
        self._match3D(classes)
        self._select(classes, Set.STREAM_CLOSED)

    def _follow(self, growing: Classes) -> Classes:
        """Select from each state of an open set, and return its last."""
        source, seen = Path(growing.getFileName()), None
        while True:
            if (changed := source.stat().st_mtime_ns) != seen:
                seen, classes = changed, self._snapshot(growing)
                if classes.isStreamClosed():
                    return classes
                if any(row.enabled and row.location for row in averages(classes)):
                    self._select(classes, Set.STREAM_OPEN)
                classes.close()
            time.sleep(self.streamingSleepOnWait.get())

    def _snapshot(self, growing: Classes) -> Classes:
        """A copy that stays as it is from scoring to output."""
        path = self._getTmpPath("input.sqlite")
        with closing(sqlite3.connect(growing.getFileName(), timeout=600)) as old, closing(sqlite3.connect(path)) as new:
            old.backup(new)
        classes = type(growing)(filename=path)
        classes.copyInfo(growing)
        classes.setStreamState(classes.getProperty("_streamState", Set.STREAM_OPEN))
        return classes

    def _select(self, classes: Classes, state: int) -> None:
        rows = self._averages(classes, disabled=False)
        summary = self._score("cavg_apply", classes, rows)
        decisions = {row.id: decision for row, decision in zip(rows, summary["classes"])}
        self._replaceOutputs(self._sets(classes, decisions, state), state)

    def _sets(self, classes: Classes, decisions: Decisions, state: int) -> dict[str, Set]:
        sets: dict[str, Any] = {}

        def new(name: str, model: Any) -> Any:
            sets[name] = type(model).create(self._getPath(), prefix=f"{name}_unfinished")
            sets[name].copyInfo(model)
            return sets[name]

        bare = isinstance(classes, objects.SetOfAverages)
        name = "outputAverages" if bare else "outputClasses"
        kept, rejected = new(name, classes), new(f"{name}Rejected", classes)
        images = None if bare else classes.getImages()
        particles = None if images is None else new("outputParticles", images)
        copy_classes(classes, kept, {id_: row for id_, row in decisions.items() if row["state"]}, particles)
        copy_classes(classes, rejected, {id_: row for id_, row in decisions.items() if not row["state"]})
        if (volumes := self.inputClasses3D.get()) is not None and state == Set.STREAM_CLOSED:
            every = {id_: decisions.get(id_, {}) for id_ in volumes.getIdSet()}
            copy_classes(volumes, new("outputClasses3D", volumes), every)
        return sets

    def _replaceOutputs(self, sets: dict[str, Set], state: int) -> None:
        """Each set takes the place of the last in one move, under the name that later protocols are watching."""
        for name, output in sets.items():
            unfinished, path = Path(output.getFileName()), self._getPath(f"{name}.sqlite")
            output._mapperPath.set([path, output.getPrefix()])
            output.setStreamState(state)
            output.write()
            output.close()
            unfinished.replace(path)
            if self.hasAttribute(name):
                self._updateOutputSet(name, output, state)
            else:
                self._publish(**{name: output})
                output.close()
