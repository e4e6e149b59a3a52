"""cavg apply: select classes and their particles."""

from dataclasses import replace
from typing import Any

import numpy as np

from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.formats.cavg.metadata import listed_classes
from simplerobust.formats.cavg.models import load_model
from simplerobust.formats.cavg.tables import FEATURE_TABLE, write_features
from simplerobust.jobs.cavg.inputs import load_classes, noting
from simplerobust.jobs.cavg.selection import assess, write_selection
from simplerobust.jobs.cavg.settings import CavgApplySettings
from simplerobust.jobs.run import running
from simplerobust.plots.cavg.report import write_selection_report


def cavg_apply(settings: CavgApplySettings, progress: Progress | None = None) -> dict[str, Any]:
    with running("cavg apply", settings, progress, write_selection_report) as run:
        with noting(run) as notes:
            model = load_model(settings.model, notes)
            classes, members = load_classes(settings, notes)
        kept = listed_classes(settings.keep, classes.numbers, "--keep")
        dropped = listed_classes(settings.drop, classes.numbers, "--drop")
        for number in classes.numbers[kept & dropped][:1]:
            raise InputError(f"Class {number} is in both --keep and --drop.")
        scored = assess(run, settings, classes, model).scored
        reasons = np.select([kept, dropped], ["kept by request", "dropped by request"], scored.decision.reasons)
        decision = replace(scored.decision, keep=(scored.decision.keep | kept) & ~dropped, reasons=reasons.tolist())
        scored = replace(scored, decision=decision)
        write_features(run.staging / FEATURE_TABLE, scored)
        if members:
            run.workers.progress.stage("Writing the particles")
            with noting(run) as notes:
                members.write(run.staging, decision.keep, settings.data_folder, notes)
        run.summary |= {"kept_by_request": classes.numbers[kept], "dropped_by_request": classes.numbers[dropped]}
        write_selection(run, classes, scored)
    return run.summary
