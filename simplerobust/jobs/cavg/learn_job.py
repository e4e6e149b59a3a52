"""cavg learn: a model from manual selections."""

from collections import Counter
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.cavg import general
from simplerobust.core.cavg.learn import BAD_ONLY, BALANCED, GOOD_ONLY, Search, TrainingSet
from simplerobust.core.cavg.linear import LinearModel
from simplerobust.core.cavg.metrics import COUNTS, Confusion
from simplerobust.core.cavg.rules import RuleModel
from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.formats.cavg import catalogue
from simplerobust.formats.cavg.learn_report import LEARN_REPORT, write_adaptation_report, write_learn_report
from simplerobust.formats.cavg.models import MODEL_FILE, load_model, model_fields, model_text, model_weights
from simplerobust.formats.cavg.tables import Analysis, read_analyses
from simplerobust.formats.cavg.text import UNSURE
from simplerobust.jobs.cavg.inputs import noting, refuse_model_in
from simplerobust.jobs.cavg.settings import CavgLearnSettings
from simplerobust.jobs.output import refuse_inputs_in
from simplerobust.jobs.run import Run, running
from simplerobust.plots.cavg.report import write_learn_page
from simplerobust.plots.cavg.wording import learn_verdict


def _distinct(tables: list[Analysis]) -> list[Analysis]:
    """With names that differ. A table given twice would count twice, and be tested on itself."""
    seen: dict[bytes, Path] = {}
    for table in tables:
        content = table.z.tobytes() + table.good.tobytes()
        if content in seen and not table.hard.all():
            raise InputError(f"{table.path} repeats the classes and choices of {seen[content]}: give each table once.")
        seen[content] = table.path
    uses = Counter(table.name for table in tables)
    return [replace(each, name=each.name + f"_{at}" * (uses[each.name] > 1)) for at, each in enumerate(tables, 1)]


def _search(run: Run, base: LinearModel, tables: list[Analysis]) -> LinearModel:
    search = Search(base, [TrainingSet.of(table.name, table.z, table.hard, table.good) for table in tables])
    blocks = write_learn_report(run.staging / LEARN_REPORT, search)
    datasets = [
        {"name": row["dataset"], "role": row["learn_role"], "score": row["learn_score"]} | row
        for row in blocks.pop("datasets")
    ]
    run.summary |= {"score": search.score, "held_out_score": None, "datasets": datasets, "diagnostics": blocks}
    run.summary |= {"candidates": search.scores.size, "fields": model_fields(search.model)}
    return search.model


def _adapt(run: Run, base: general.GeneralModel, tables: list[Analysis]) -> general.GeneralModel:
    def known(value: float) -> float | None:
        return None if np.isnan(value) else float(value)

    sets = [table.general_lesson() for table in tables]
    found = general.adapt(base, sets)
    datasets: list[dict[str, Any]] = []
    for table, (values, labels), (before, held_out) in zip(tables, sets, found.per_set, strict=True):
        good = labels[labels != UNSURE] > 0
        counts = Confusion.of(found.model.judge(values).keep[labels != UNSURE], good)
        score = np.mean([rate for rate, side in ((counts.recall, good), (counts.specificity, ~good)) if side.any()])
        role = GOOD_ONLY if good.all() else BALANCED if good.any() else BAD_ONLY
        datasets.append(
            {"name": table.name, "role": role, "n_classes": len(good), "score": float(score)}
            | {"before": known(before), "held_out": known(held_out)}
            | {name: getattr(counts, name) for name in COUNTS}
        )
    facts: dict[str, Any] = {"score": float(np.mean([each["score"] for each in datasets])), "validation": found.method}
    facts |= {"held_out_score": known(found.held_out), "base_score": known(found.before)}
    write_adaptation_report(run.staging / LEARN_REPORT, base.name, found.model.name, facts, datasets)
    run.summary |= facts | {"datasets": datasets}
    return found.model


def cavg_learn(settings: CavgLearnSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running("cavg learn", settings, progress, write_learn_page) as run:
        with noting(run) as notes:
            tables = _distinct(read_analyses(settings.tables, notes))
            default = catalogue.GENERAL if all(table.by_general for table in tables) else catalogue.CHUNK
            base = load_model(settings.model or default, notes)
        refuse_inputs_in(settings.output, [table.path for table in tables])
        refuse_model_in(settings.output, settings.model or default)
        if isinstance(base, RuleModel):
            raise InputError(f"{base.name} is a set of fixed rules, and cannot learn: start from another --model.")
        run.workers.progress.stage("Learning")
        model = _search(run, base, tables) if isinstance(base, LinearModel) else _adapt(run, base, tables)
        (run.staging / MODEL_FILE).write_text(model_text(model), encoding="utf-8")
        run.summary |= {"model": model.name, "base_model": base.name}
        run.summary |= {"weights": model_weights(model), "base_weights": model_weights(base)}
        run.summary["verdict"] = learn_verdict(run.summary)
    return run.summary
