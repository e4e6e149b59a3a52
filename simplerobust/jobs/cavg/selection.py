"""What apply and analyze share: scoring a set, and writing the selection."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from simplerobust.core.cavg import general
from simplerobust.core.cavg.decision import Decision
from simplerobust.core.cavg.features import Evidence, normalise
from simplerobust.core.cavg.linear import LinearModel, classify
from simplerobust.core.cavg.mask import estimate_mask_pixels
from simplerobust.core.cavg.measurements import measure_images
from simplerobust.core.cavg.metrics import Confusion, auc
from simplerobust.core.cavg.rules import RuleModel, apply_rules
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg.classes import ClassSet, write_stacks
from simplerobust.formats.cavg.metadata import write_metadata
from simplerobust.formats.cavg.models import Model
from simplerobust.formats.cavg.tables import Scored
from simplerobust.formats.cavg.text import UNSURE, plain
from simplerobust.jobs.cavg.settings import ClassSettings
from simplerobust.jobs.run import Run
from simplerobust.plots.cavg.wording import selection_methods, selection_verdict
lazy from simplerobust.formats.cavg.members import write_class_star

_USUAL_MASK_ANGSTROM = 200.0


@dataclass(frozen=True)
class Assessment:
    scored: Scored
    general_features: Array


def _lengths(run: Run, classes: ClassSet, model: Model) -> tuple[float, float]:
    """The pixel size and mask diameter for SIMPLE's features, which the general model only records."""
    pixel_size, diameter = classes.pixel_size, classes.mask_diameter
    needed = not isinstance(model, general.GeneralModel)
    if pixel_size is None and needed:
        raise InputError(f"{classes.files[0]} states no pixel size, and {model.name} needs it: give --pixel-size.")
    if pixel_size is None or diameter is None:
        pixels = estimate_mask_pixels(classes.images)
        if pixel_size is None:
            pixel_size = (diameter or _USUAL_MASK_ANGSTROM) / pixels
            run.note(
                "The pixel size is unknown. The selection does not need it, but the table's SIMPLE features "
                f"assume {pixel_size:.2f} Å and the stacks have none: give --pixel-size if you will use those."
            )
        elif needed:
            run.note(f"The mask diameter was estimated as {pixels * pixel_size:.0f} Å; --mask-diameter sets it.")
        diameter = diameter or pixels * pixel_size
    if needed and diameter < 8 * pixel_size:
        raise InputError(f"A mask of {diameter:g} Å is only {diameter / pixel_size:.1f} pixels wide: is it in Å?")
    run.summary |= {"pixel_size": classes.pixel_size, "mask_diameter": classes.pixel_size and round(diameter, 1)}
    return pixel_size, diameter


def _general_decision(model: general.GeneralModel, found: general.Measurements, threshold: float | None) -> Decision:
    if not 0 <= (threshold or 0) <= 1:
        raise InputError(f"--threshold is {threshold:g}, but the scores of {model.name} lie between 0 and 1.")
    verdict, hard = model.judge(found.values, found.faults, threshold), np.array(found.faults) != ""
    reason = "model_threshold" if threshold is None else "user_threshold"
    clusters = np.where(hard, 0, 2 - verdict.keep)
    return Decision(
        verdict.score, verdict.keep, hard, clusters, verdict.reasons, verdict.threshold, model.threshold, reason
    )


def assess(run: Run, settings: ClassSettings, classes: ClassSet, model: Model) -> Assessment:
    pixel_size, diameter = _lengths(run, classes, model)
    run.workers.progress.stage("Measuring the classes", len(classes.images))
    sign = {"white": 1, "black": -1}.get(settings.protein)
    found = general.measure(classes.images, classes.values.get("pop"), classes.values.get("res"), sign)
    run.summary["inverted"] = found.inverted
    if found.inverted and sign is None:
        run.note("Protein is black in these images, so they were judged inverted; --protein white overrides that.")
    measured = measure_images(-classes.images if found.inverted else classes.images, pixel_size, diameter, run.workers)
    unknown = np.full(len(measured), np.nan)
    evidence = Evidence(measured, *(classes.values.get(name, unknown) for name in ("pop", "res", "corr")))
    raw, gates = evidence.features(), evidence.gates()
    gated = np.array(gates) != ""
    z = normalise(raw, gated)
    if isinstance(model, LinearModel):
        decision = classify(model, z, gates, settings.threshold)
    elif isinstance(model, RuleModel):
        decision = apply_rules(model, evidence, settings.threshold)
    else:
        decision = _general_decision(model, found, settings.threshold)
    source = settings.classes.absolute()
    name = plain(settings.dataset_id or f"{source.parent.name}/{source.stem}")
    return Assessment(Scored(name, model, classes.numbers, raw, z, gated, decision), found.values)


def _records(classes: ClassSet, decision: Decision) -> list[dict[str, Any]]:
    def known(name: str, kind: type) -> list[Any]:
        if name not in classes.values or (name == "pop" and not classes.counted):
            return [None] * len(classes.numbers)
        return [kind(value) if np.isfinite(value) else None for value in classes.values[name]]

    columns = {
        "class": classes.numbers.tolist(),
        "state": decision.keep.astype(int).tolist(),
        "score": decision.scores.tolist(),
        "cluster": decision.clusters.tolist(),
        "hard_reject": decision.hard.tolist(),
        "reason": decision.reasons,
        "pop": known("pop", int),
        "res": known("res", float),
        "corr": known("corr", float),
        "manual_state": ["unsure" if state == UNSURE else state for state in known("manual_state", int)],
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_selection(run: Run, classes: ClassSet, scored: Scored) -> None:
    """The two stacks, the list of classes and the summary."""
    decision, keep = scored.decision, scored.decision.keep
    write_stacks(run.staging, classes, keep)
    records = _records(classes, decision)
    write_metadata(run.staging / "classes.csv", records)
    if classes.star_rows is not None:
        write_class_star(run.staging / "selected_classes.star", classes, keep)
    pop = classes.values.get("pop")
    run.summary |= {
        "dataset_id": scored.dataset_id,
        "model": scored.model.name,
        "model_context": scored.context,
        "box": classes.images.shape[-1],
        "threshold": decision.threshold,
        "soft_decision": decision.soft_decision,
        "soft_reason": decision.soft_reason,
        "n_classes": len(keep),
        "n_selected": int(keep.sum()),
        "selected": classes.numbers[keep].tolist(),
        "n_particles": int(np.nansum(pop)) if pop is not None and classes.counted else None,
        "n_particles_selected": int(np.nansum(pop[keep])) if pop is not None and classes.counted else None,
        "particle_share": None if pop is None else float(np.nansum(pop[keep]) / np.nansum(pop)),
    }
    manual = classes.values.get("manual_state")
    if manual is not None and not np.isnan(manual).any() and (sure := manual != UNSURE).any():
        good = manual[sure] > 0
        figures = Confusion.of(keep[sure], good).figures() | {"auc": auc(decision.scores[sure], good)}
        run.summary["metrics"] = {name: np.array(value).item() for name, value in figures.items()}
    run.summary["classes"] = records
    run.summary |= {"verdict": selection_verdict(run.summary), "methods": selection_methods(run.summary)}
