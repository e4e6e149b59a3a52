"""cavg analyze: compare a model's selection with a manual one."""

from typing import Any

import numpy as np

from simplerobust.core.progress import Progress
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.classes import ClassSet
from simplerobust.formats.cavg.metadata import listed_classes
from simplerobust.formats.cavg.models import load_model
from simplerobust.formats.cavg.tables import ANALYSIS_TABLE, write_analysis
from simplerobust.formats.cavg.text import UNSURE
from simplerobust.jobs.cavg.inputs import load_classes, noting
from simplerobust.jobs.cavg.selection import assess, write_selection
from simplerobust.jobs.cavg.settings import CavgAnalyzeSettings
from simplerobust.jobs.run import running
from simplerobust.plots.cavg.report import write_selection_report
lazy from simplerobust.formats.cavg.members import read_selection


def _manual_selection(settings: CavgAnalyzeSettings, classes: ClassSet) -> Array:
    if settings.good is not None and settings.selection:
        raise InputError("--good and --selection both give the manual selection: use one.")
    if settings.good is not None:
        return listed_classes(settings.good, classes.numbers, "--good")
    if settings.selection:
        return read_selection(settings.selection, classes.numbers)
    if "manual_state" not in classes.values:
        raise InputError("analyze needs a manual selection: --good, --selection, or manual_state in --metadata.")
    for number in classes.numbers[np.isnan(classes.values["manual_state"])][:1]:
        raise InputError(f"{settings.metadata}: class {number} has no manual_state; write 1, 0 or unsure.")
    if (classes.values["manual_state"] == UNSURE).all():
        raise InputError(f"{settings.metadata} marks no class as good or bad.")
    return classes.values["manual_state"]


def cavg_analyze(settings: CavgAnalyzeSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running("cavg analyze", settings, progress, write_selection_report) as run:
        with noting(run) as notes:
            model = load_model(settings.model, notes)
            classes, _ = load_classes(settings, notes)
        manual = classes.values["manual_state"] = _manual_selection(settings, classes).astype(float)
        found = assess(run, settings, classes, model)
        write_analysis(run.staging / ANALYSIS_TABLE, found.scored, manual, found.general_features)
        write_selection(run, classes, found.scored)
    return run.summary
