"""What a search's result rests on. Each function gives the rows of one block of SIMPLE's learn report."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from simplerobust.core.cavg.clustering import Split, split
from simplerobust.core.cavg.decision import Decision
from simplerobust.core.cavg.features import FEATURES
from simplerobust.core.cavg.learn import BALANCED, POLICIES, Search, TrainingSet, pooled_auc
from simplerobust.core.cavg.linear import LinearModel, decide, unit_weights
from simplerobust.core.cavg.metrics import COUNTS, EPS, Confusion, auc

Rows = list[dict[str, Any]]


@dataclass(frozen=True)
class Outcome:
    """One model on one training set."""

    training: TrainingSet
    split: Split
    decision: Decision

    @staticmethod
    def of(model: LinearModel, training: TrainingSet) -> Outcome:
        found = split(training.z, model.weights)
        return Outcome(training, found, decide(model, found))

    @property
    def counts(self) -> Confusion:
        return Confusion.of(self.decision.keep, self.training.good)

    @property
    def score(self) -> float:
        return float(self.training.score(self.counts))


def macro_score(model: LinearModel, search: Search) -> float:
    return float(np.mean([Outcome.of(model, each).score for each in search.sets if each.scored]))


def datasets(outcomes: list[Outcome]) -> Rows:
    rows = []
    for outcome in outcomes:
        training, figures = outcome.training, outcome.counts.figures()
        rows.append(
            {
                "dataset": training.name,
                "n_classes": training.classes,
                "n_trainable": len(training.good),
                "trainable_manual_good": training.good.sum(),
                "trainable_manual_bad": (~training.good).sum(),
                "learn_role": training.role,
                **{name: figures[name] for name in (*COUNTS, "precision", "recall", "specificity", "f1")},
                "learn_score": outcome.score,
                "accuracy": figures["accuracy"],
                "hard_rejected_manual_good": training.good_lost,
            }
        )
    return rows


def otsu_ablation(model: LinearModel, outcomes: list[Outcome]) -> Rows:
    plain = replace(model, use_lowsep_otsu=False, use_otsu_window=False)
    return [
        {
            "dataset": full.training.name,
            "learn_role": full.training.role,
            "with_otsu_score": full.score,
            "no_otsu_score": bare.score,
            "delta_vs_no_otsu": full.score - bare.score,
            "with_otsu_fp": full.counts.fp,
            "with_otsu_fn": full.counts.fn,
            "no_otsu_fp": bare.counts.fp,
            "no_otsu_fn": bare.counts.fn,
        }
        for full in outcomes
        for bare in [replace(full, decision=decide(plain, full.split))]
    ]


def feature_signal(search: Search) -> Rows:
    aucs = np.array([pooled_auc([each]) for each in search.sets if each.role == BALANCED])
    return [
        {
            "feature": name,
            "pooled_auc": search.auc[at],
            "mean_dataset_auc": aucs[:, at].mean(),
            "min_dataset_auc": aucs[:, at].min(),
            "max_dataset_auc": aucs[:, at].max(),
            "inverted_datasets": (aucs[:, at] < 0.5 - EPS).sum(),
            "base_weight": search.base.weights[at],
            "suggested_weight": search.weights[-1][at],
            "learned_weight": search.model.weights[at],
        }
        for at, name in enumerate(FEATURES)
    ]


def feature_drop(search: Search) -> Rows:
    rows, weights = [], search.model.weights
    for at, name in enumerate(FEATURES):
        without = replace(search.model, feature_weights=tuple(weights * (np.arange(len(weights)) != at)))
        score = macro_score(without, search) if weights[at] else search.score
        rows.append(
            {
                "feature": name,
                "learned_weight": weights[at],
                "macro_learn_score": score,
                "delta_vs_learned": round(score - search.score, 9) + 0.0,
            }
        )
    return rows


def feature_policy_lodo(search: Search) -> Rows:
    """Weights from the other sets, with each held-out set's best threshold: an upper bound, not a validation."""
    held_out = [each for each in search.sets if each.scored]
    others = [pooled_auc([other for other in search.sets if other is not each]) for each in held_out]
    rows = []
    for policy, active in POLICIES.items():
        aucs, oracles, totals = [], [], np.zeros(len(COUNTS), int)
        for training, pooled in zip(held_out, others, strict=True):
            scores = training.z @ unit_weights(pooled - 0.5, active)
            scan = Confusion.scan(scores, training.good, np.append(np.inf, np.unique(scores)[::-1]))
            merits = training.score(scan).round(12)
            aucs.append(auc(scores, training.good))
            oracles.append(merits.max())
            totals += [getattr(scan, name)[merits.argmax()] for name in COUNTS]
        rows.append(
            {
                "feature_policy": policy,
                "n_features": active.sum(),
                "mean_auc": np.mean(aucs),
                "min_auc": min(aucs),
                "min_auc_dataset": held_out[np.argmin(aucs)].name,
                "mean_oracle_score": np.mean(oracles),
                "min_oracle_score": min(oracles),
                "min_score_dataset": held_out[np.argmin(oracles)].name,
                **{f"total_{name}": total for name, total in zip(COUNTS, totals, strict=True)},
            }
        )
    return rows
