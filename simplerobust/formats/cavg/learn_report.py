"""SIMPLE's learn report. Its keys and status words are SIMPLE's, so that tools that read one read both."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.cavg import diagnostics, learn
from simplerobust.core.cavg.diagnostics import Outcome, Rows
from simplerobust.core.cavg.learn import Search
from simplerobust.core.cavg.metrics import EPS
from simplerobust.formats.cavg.text import block, field, metric, pairs, real, write_lines

LEARN_REPORT = "cavgs_quality_learn_report.txt"
_TOP, _MOST_TIES = 10, 200
_NOTES = (
    "scalar_feature_space_only",
    "feature_policy_scans_cumulative_family_sets_starting_with_microchunk",
    "hard_rejected_rows_are_reported_but_excluded_from_model_fit_and_scoring",
    "feature_weights_use_only_datasets_with_both_manual_states_after_hard_rejects",
    "trainable_good_only_datasets_are_scored_by_guarded_recall",
    "trainable_bad_only_datasets_are_scored_by_specificity_unless_good_classes_were_hard_rejected",
    "feature_weights_derived_from_training_data_no_base_weight_blending",
)
# What to consider when a control ends on the lower and on the upper edge of its grid.
_ADVICE = {
    "min_score_separation": ("lower_if_accept_all_remains_too_common", "higher_if_unstable_splits_remain"),
    "boundary_margin": ("more_negative_if_junk_leaks_after_validation", "more_positive_if_good_classes_are_rejected"),
    "otsu_min_offset": ("smaller_otsu_window_minimum", "larger_otsu_window_minimum"),
    "otsu_max_offset": ("smaller_otsu_window_maximum", "larger_otsu_window_maximum"),
    "min_accept_frac": ("lower_if_pool_model_keeps_too_much_junk", "higher_if_pool_model_rejects_good_classes"),
}
_CANDIDATE = (
    "feature_policy", "boundary_margin", "min_score_separation", "min_accept_frac", "use_lowsep_otsu",
    "use_otsu_window", "otsu_min_offset", "otsu_max_offset", "use_cluster_rescue", "enforce_min_accept_frac",
)  # fmt: skip

_Finding = tuple[bool, str, str, str]  # whether it is a warning, the parameter, its status and a detail


def _grid_findings(search: Search) -> Iterator[_Finding]:
    model = search.model

    def position(name: str, grid: Sequence[float]) -> _Finding:
        edges = zip((grid[0], grid[-1]), ("lowest", "highest"), ("lower", "upper"), _ADVICE[name], strict=True)
        for value, most, side, advice in edges:
            if getattr(model, name) == value:
                status = f"best_at_{most}_value_consider_{advice}"
                return True, name, status, f"learned_value_is_on_{side}_edge_of_current_grid"
        return False, name, "interior", "learned_value_is_not_on_a_search_grid_edge"

    roles = Counter(each.role for each in search.sets)
    scored = sum(each.scored for each in search.sets)
    counts = {"scored": scored, "weight_contrast": roles[learn.BALANCED], "recall_only": roles[learn.GOOD_ONLY]}
    counts |= {"specificity_only": roles[learn.BAD_ONLY], "skipped": len(search.sets) - scored}
    yield False, "dataset_roles", "automatic", ";".join(pairs(counts))
    guard = f"floor={learn.RECALL_FLOOR:6.3f};penalty={learn.RECALL_PENALTY:6.3f}"
    yield False, "trainable_good_only_score", "guarded_recall", guard
    yield False, "feature_weights", "auc_no_base_blending", "one_auc_derived_candidate_per_feature_policy"
    yield False, "feature_policy", model.feature_policy, "selected_family_set_encoded_by_zeroed_model_weights"
    tied = search.controls(search.ties)["min_score_separation"]
    if np.ptp(tied) == np.ptp(learn.SEPARATIONS):
        span = {"best_tie_min": tied.min(), "best_tie_max": tied.max()}
        span["selected_by_tie_breaker"] = model.min_score_separation
        yield False, "min_score_separation", "flat_across_grid", ";".join(pairs(span))
    else:
        yield position("min_score_separation", learn.SEPARATIONS)
    yield position("boundary_margin", search.margins)
    for name in "use_lowsep_otsu", "use_otsu_window":
        yield False, name, f"searched_selected_{getattr(model, name)}".lower(), "learned_from_training_grid"
    for name, grid in ("otsu_min_offset", learn.MIN_OFFSETS), ("otsu_max_offset", learn.MAX_OFFSETS):
        unused = False, name, "inactive", "use_otsu_window is false in the learned model"
        yield position(name, grid) if model.use_otsu_window else unused
    if model.context == "pool":
        yield position("min_accept_frac", search.fractions)
    else:
        enforced = f"enforce_min_accept_frac is {model.enforce_min_accept_frac} for the current learned model".lower()
        yield False, "min_accept_frac", "not_searched_in_chunk_context", enforced


def _effect_findings(search: Search, outcomes: list[Outcome]) -> Iterator[_Finding]:
    """For each control, the sets on which it acted and their errors. Errors there make it a warning."""
    model, scored = search.model, [each for each in outcomes if each.training.scored]

    def tally(label: str, acted: Callable[[Outcome], Any]) -> dict[str, int]:
        counts = [each.counts for each in scored if acted(each)]
        return {f"{label}_datasets": len(counts), "fp": sum(c.fp for c in counts), "fn": sum(c.fn for c in counts)}

    def low(outcome: Outcome) -> bool:
        return outcome.split.separation < model.min_score_separation

    def beyond_margin(outcome: Outcome) -> float:
        return outcome.decision.raw_threshold - outcome.decision.threshold - model.boundary_margin

    def by_otsu(each: Outcome) -> bool:
        moved = model.use_otsu_window and abs(beyond_margin(each)) > 1e-4
        return each.decision.soft_rejected > 0 and (low(each) or moved)

    def floored(each: Outcome) -> bool:
        return model.enforce_min_accept_frac and each.decision.soft_rejected > 0 and beyond_margin(each) > 1e-4

    def finding(name: str, errors: dict[str, int], searched: bool, idle_warning: bool | None = None) -> _Finding:
        warn = errors["fp"] + errors["fn"] > 0 if idle_warning is None else idle_warning
        values = {"selected" if searched else "inherited": getattr(model, name)} | errors
        detail = ";".join(pairs(values, decimals="{:8.4f}".format))
        return (warn, f"{name}_effect", "searched", detail) if searched else (warn, name, "not_searched", detail)

    total, otsu = tally("all", bool), tally("otsu_like", by_otsu)
    yield finding("use_lowsep_otsu", tally("active", low), True)
    for name in "use_otsu_window", "otsu_min_offset", "otsu_max_offset":
        yield finding(name, otsu, True)
    # A control that is off is worth a warning if it could have saved good classes.
    lost = bool(total["fn"])
    rescued = tally("rescue_like", lambda o: (o.decision.keep & (o.split.scores < o.decision.threshold - EPS)).any())
    for name in "use_cluster_rescue", "cluster_rescue_margin":
        yield finding(name, rescued, False, None if model.use_cluster_rescue else lost)
    idle = None if model.enforce_min_accept_frac else lost and model.context == "pool"
    yield finding("enforce_min_accept_frac", tally("min_accept", floored), False, idle)
    single = tally("single_cluster", lambda each: not each.decision.soft_rejected)
    detail = ";".join(pairs(single | {"total_fp": total["fp"], "total_fn": total["fn"]}))
    yield single["fp"] + single["fn"] > 0, "accept_all_fallback", "implicit_not_searched", detail


def _candidates(search: Search, indices: Sequence[int]) -> Rows:
    return [
        {
            "rank": rank,
            "learn_score": metric(search.scores.flat[index]),
            **{name: getattr(model, name) for name in _CANDIDATE},
            "feature_weights_semicolon": ";".join(map(real, model.feature_weights)),
        }
        for rank, (index, model) in enumerate(zip(indices, map(search.candidate, indices), strict=True), 1)
    ]


def _weights_in_full(rows: Rows) -> Rows:
    return [{name: real(value) if name.endswith("_weight") else value for name, value in row.items()} for row in rows]


def _plain_table(rows: Rows) -> list[str]:
    return [",".join(rows[0]), *(field(list(row.values()), metric) for row in rows)]


def write_learn_report(path: Path, search: Search) -> dict[str, Rows]:
    """Returns the diagnostic blocks."""
    model = search.model
    outcomes = [Outcome.of(model, each) for each in search.sets]
    facts = {
        "context": model.context,
        "base_model": search.base.name,
        "learned_model": model.name,
        "macro_learn_score": metric(search.score),
        "n_datasets": len(search.sets),
        "model_search_grid_n": search.scores.size,
        "best_tie_count": len(search.ties),
        "top_candidates_reported": _TOP,
    }
    grid = {
        "feature_policies": list(learn.POLICIES),
        "recall_only_floor": learn.RECALL_FLOOR,
        "recall_only_shortfall_penalty": learn.RECALL_PENALTY,
        "min_score_separations": learn.SEPARATIONS,
        "boundary_margins": search.margins,
        "use_lowsep_otsu": (False, True),
        "use_otsu_window": (False, True),
        "otsu_min_offsets": learn.MIN_OFFSETS,
        "otsu_max_offsets": learn.MAX_OFFSETS,
    } | ({"pool_min_accept_fracs": search.fractions} if model.context == "pool" else {})
    blocks = {
        "search_diagnostic": [
            {"level": "warning" if warn else "note", "parameter": name, "status": status, "detail": detail}
            for warn, name, status, detail in (*_grid_findings(search), *_effect_findings(search, outcomes))
        ],
        "otsu_ablation": diagnostics.otsu_ablation(model, outcomes),
        "feature_signal": diagnostics.feature_signal(search),
        "feature_drop": diagnostics.feature_drop(search),
        "feature_policy_lodo": diagnostics.feature_policy_lodo(search),
    }
    lines = ["# model_cavgs_rejection learn report", *pairs(facts), *(f"note={note}" for note in _NOTES)]
    lines += [*pairs(grid, "grid_"), f"suggested_weights={field(search.weights[-1])}"]
    titles = {"otsu_ablation": ["# otsu-ablation diagnostics"], "feature_signal": ["# feature-screen diagnostics"]}
    for tag, rows in blocks.items():
        lines += ["", *titles.get(tag, []), *block(tag, _weights_in_full(rows))]
    for tag, indices in ("top_candidate", search.best(_TOP)), ("best_tie", search.ties[:_MOST_TIES]):
        lines += ["", *block(tag, _candidates(search, indices.tolist()), real)]
    blocks["datasets"] = diagnostics.datasets(outcomes)
    write_lines(path, [*lines, "", *_plain_table(blocks["datasets"])])
    return blocks


def write_adaptation_report(path: Path, base: str, name: str, facts: dict[str, Any], datasets: Rows) -> None:
    """The report for a general model, which has no grid."""
    names = {"report_version": 1, "context": "general", "base_model": base, "learned_model": name}
    lines = ["# model_cavgs_rejection learn report", *pairs(names | facts, decimals=metric)]
    write_lines(path, [*lines, f"n_datasets={len(datasets)}", "", *_plain_table(datasets)])
