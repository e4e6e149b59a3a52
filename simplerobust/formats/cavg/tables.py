"""SIMPLE's feature table and analysis table."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.cavg import general
from simplerobust.core.cavg.decision import Decision
from simplerobust.core.cavg.features import CLIP_Z, FEATURES
from simplerobust.core.cavg.linear import LinearModel, unit_weights
from simplerobust.core.cavg.metrics import EPS, RATES, Confusion, auc, median_and_spread
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cavg import text
from simplerobust.formats.cavg.models import Model, model_fields
from simplerobust.formats.cavg.text import Table, block, field, metric, pairs, read_lines, write_lines

FEATURE_TABLE = "cavgs_quality_features.txt"
ANALYSIS_TABLE = "cavgs_quality_analysis.txt"
_VERSION = 4
_GENERAL = "general_features_v1"  # a block of comments, which SIMPLE skips


@dataclass(frozen=True)
class Scored:
    """A set as the tables show it."""

    dataset_id: str
    model: Model
    numbers: Array
    raw: Array
    z: Array
    gated: Array  # by SIMPLE's gates, which go with `z`
    decision: Decision

    @property
    def context(self) -> str:
        if isinstance(self.model, LinearModel):
            return self.model.context
        return "general" if isinstance(self.model, general.GeneralModel) else "rules"

    def only(self, rows: Array) -> Scored:
        def cut(record: Any) -> Any:
            return replace(record, **{name: v[rows] for name, v in vars(record).items() if isinstance(v, np.ndarray)})

        return replace(cut(self), decision=cut(self.decision))


def _rows(scored: Scored, hard: Array, good: Array | None) -> list[str]:
    decision, count = scored.decision, len(scored.numbers)
    columns = {
        "dataset_id": [scored.dataset_id] * count,
        "model_context": [scored.context] * count,
        "model_name": [scored.model.name] * count,
        "class": scored.numbers,
        "state": decision.keep.astype(int),
        "hard_reject": hard,
        "quality_cluster": decision.clusters,
        "quality_score": decision.scores,
        "manual_state": [0] * count if good is None else good.astype(int),
        "auto_matches_manual": [-1] * count if good is None else (good == decision.keep).astype(int),
    }
    for name, raw, z in zip(FEATURES, scored.raw.T, scored.z.T, strict=True):
        columns |= {f"raw_{name}": raw, f"z_{name}": z}
    return [",".join(columns), *map(field, zip(*columns.values(), strict=True))]


def write_features(path: Path, scored: Scored) -> None:
    write_lines(path, _rows(scored, scored.decision.hard, None))


def _feature_summary(scored: Scored, good: Array) -> list[dict]:
    aucs = np.array([auc(column, good) for column in scored.z.T])
    (high, high_spread), (low, low_spread) = median_and_spread(scored.z[good]), median_and_spread(scored.z[~good])
    spread = (high_spread + low_spread) / 2
    columns = {
        "feature": list(FEATURES),
        "auc": aucs,
        "median_manual_good": high,
        "median_manual_bad": low,
        "robust_separation": (high - low) / np.where(spread > EPS, spread + EPS, np.inf) + 0.0,
        "current_weight": scored.model.weights if isinstance(scored.model, LinearModel) else np.zeros(len(FEATURES)),
        "suggested_weight": unit_weights(aucs - 0.5),
    }
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def write_analysis(path: Path, scored: Scored, manual: Array, general_features: Array) -> None:
    """Its `hard_reject` is SIMPLE's gates whatever the model, since learning reads it together with z.

    SIMPLE would take an unsure class for a bad one, so those appear only among the general features.
    """
    extra = [
        {"class": number, **dict(zip(general.FEATURES, row, strict=True))}
        for number, row in zip(scored.numbers, general_features, strict=True)
    ]
    scored, good = scored.only(sure := manual != text.UNSURE), manual[sure] > 0
    decision, scores = scored.decision, scored.decision.scores
    counts = Confusion.of(decision.keep, good)
    thresholds = np.concatenate([[scores.min() - EPS], scores, [scores.max() + EPS]])
    scan = Confusion.scan(scores, good, thresholds)
    facts = {
        "model_cavgs_rejection_analysis_version": _VERSION,
        "dataset_id": scored.dataset_id,
        "model_name": scored.model.name,
        "model_context": scored.context,
        "n_classes": len(good),
        "manual_selected": good.sum(),
        "manual_rejected": (~good).sum(),
        "auto_selected": decision.keep.sum(),
        "soft_decision": decision.soft_decision,
        "soft_reason": decision.soft_reason,
        "soft_trainable_rejected": decision.soft_rejected,
        "true_positive": counts.tp,
        "false_positive": counts.fp,
        "true_negative": counts.tn,
        "false_negative": counts.fn,
        **{name: getattr(counts, name) for name in RATES},
        "score_auc": auc(scores, good),
        "raw_score_threshold": decision.raw_threshold,
        "threshold_offset": decision.raw_threshold - decision.threshold,
        "current_score_threshold": decision.threshold,
    }
    for name, values in ("balacc", scan.balanced_accuracy), ("f1", scan.f1):
        best = values.round(12).argmax()
        facts |= {f"best_{name}_threshold": thresholds[best], f"best_{name}": values[best]}
    comments = pairs(facts, decimals=metric)
    if isinstance(scored.model, LinearModel):
        comments += pairs(model_fields(scored.model), "model_")[2:]
    inventory = [
        {"index": index, "name": name, "direction": "higher_is_better", "family": family, "description": meaning}
        for index, (name, (family, meaning)) in enumerate(FEATURES.items(), 1)
    ]
    figures = {"selected": scan.tp + scan.fp} | scan.figures()
    steps = [
        {"score_threshold": f"{threshold:12.6f}"} | {name: values[at] for name, values in figures.items()}
        for at, threshold in enumerate(thresholds)
    ]
    comments += block("feature_inventory", inventory) + block("feature_summary", _feature_summary(scored, good))
    comments += block("threshold_scan", steps) + block(_GENERAL, extra, text.real)
    write_lines(path, [*(f"# {line}" for line in comments), *_rows(scored, scored.gated, good)])


@dataclass(frozen=True)
class Analysis:
    """What learning needs of an analysis table."""

    path: Path
    name: str
    z: Array
    hard: Array
    good: Array
    by_general: bool  # the table was made with a general model
    table: Table
    comments: dict[int, str]  # by line number

    def general_lesson(self) -> tuple[Array, Array]:
        """The general features of the whole set, and each class's label. One that has no row is unsure."""
        rows = {at: text.cells(line, self.table.separator) for at, line in self.comments.items() if _GENERAL in line}
        if not rows:
            raise InputError(
                f"{self.path} lacks the general model's features, as SIMPLE's tables do: "
                "run cavg analyze on those classes, or learn with --model chunk_default_v2."
            )
        names = ["", "class", *map(text.key, rows.pop(min(rows))[1:])]  # the header's tag and "class" share a cell
        table = Table(self.path, names, self.table.separator, rows)
        row_of = {number: row for row, number in enumerate(table.class_numbers())}
        numbers = self.table.class_numbers()
        for missing in set(numbers).difference(row_of):
            raise InputError(f"{self.path} has no {_GENERAL} line for class {missing}.")
        values = np.column_stack([table.column(name.casefold(), text.finite_or_blank) for name in general.FEATURES])
        labels = np.full(len(values), text.UNSURE)
        labels[[row_of[number] for number in numbers]] = self.good
        return values, labels


def _label(cell: str) -> bool:
    if (state := text.manual_state(cell)) not in (0, 1):
        raise ValueError("1 for good or 0 for bad; delete the row of a class that is neither")
    return bool(state)


def _analysis(table: Table, lines: list[str], notes: list[str]) -> Analysis:
    path = table.path
    comments = {at: line.casefold() for at, line in enumerate(lines, 1) if line.lstrip(' "').startswith("#")}
    facts = dict(re.findall(r"\b(\w{1,50})=([\w.]*)", "\n".join(list(comments.values())[:40])))
    if facts.get("model_cavgs_rejection_analysis_version", str(_VERSION)) != str(_VERSION):
        raise InputError(f"{path} is an analysis table of another version than {_VERSION}: run cavg analyze again.")
    if "auto_matches_manual" in table.names and not comments:
        unjudged = table.column("auto_matches_manual", text.number) < 0
        if unjudged.all() and not table.column("manual_state", _label).any():
            raise InputError(f"{path} comes from cavg apply and has no manual selection: use cavg analyze.")
    identities = [row[table.names.index("dataset_id")].strip() for row in table.rows.values()]
    for line, identity in zip(table.rows, identities, strict=True):
        if identity.casefold() != identities[0].casefold():
            raise InputError(
                f"{path}, line {line}: dataset_id changes from {identities[0][:40]!r} to {identity[:40]!r}. "
                "A table holds the classes of one set, and nothing else."
            )
    if "class" in table.names:
        table.class_numbers()
    hard, good = table.column("hard_reject", text.flag), table.column("manual_state", _label)
    z = np.column_stack([table.column(f"z_{name}", text.number) for name in FEATURES])
    for row, column in np.argwhere(~(np.abs(z) <= CLIP_Z + 1e-3) & ~hard[:, None])[:1]:
        raise InputError(
            f"{path}, line {list(table.rows)[row]}: z_{list(FEATURES)[column]} is {z[row, column]:g}, "
            f"but must lie between {-CLIP_Z:g} and {CLIP_Z:g}."
        )
    if facts.get("n_classes", str(len(z))) != str(len(z)):
        notes.append(f"{path} was written with {facts['n_classes']} classes, and now has {len(z)}.")
    name = path.stem.removeprefix(Path(ANALYSIS_TABLE).stem).lstrip("_") or identities[0]
    by_general = facts.get("model_context") == "general"
    return Analysis(path, text.plain(name), z, hard, good, by_general, table, comments)


def _listed_tables(path: Path, lines: list[str]) -> list[Path]:
    found = []
    for at, line in enumerate(lines, 1):
        name = line.strip().strip('",;').replace("\\", "/")
        if name and not name.startswith("#"):
            places = [place for place in (path.parent / name, Path(name)) if os.path.exists(place)]  # noqa: PTH110
            if not places:
                raise InputError(
                    f"{path} is neither an analysis table (no header has the column dataset_id) "
                    f"nor a list of them (line {at}, {name[:60]!r}, is no file)."
                )
            found.append(places[0])
    if not found:
        raise InputError(f"{path} has no table and lists none.")
    return found


def read_analyses(paths: Sequence[Path], notes: list[str], lists: bool = True) -> list[Analysis]:
    """Each path is a table, a folder that holds some, or a text file that lists them."""
    found: list[Analysis] = []
    for path in paths:
        if path.is_dir():
            inside = sorted(path.glob(f"{Path(ANALYSIS_TABLE).stem}*.txt"))
            if not inside:
                raise InputError(f"{path} holds no {ANALYSIS_TABLE}, which cavg analyze writes.")
            found += read_analyses(inside, notes, lists=False)
        elif table := Table.find(path, lines := read_lines(path), "dataset_id"):
            found.append(_analysis(table, lines, notes))
        elif lists:
            found += read_analyses(_listed_tables(path, lines), notes, lists=False)
        else:
            raise InputError(f"{path} is not an analysis table: no header has the column dataset_id.")
    return found
