"""A class job's result in plain words, from its summary."""

from collections import Counter
from typing import Any

from simplerobust.formats.cavg.catalogue import GENERAL

_ABSTENTIONS = {
    "too_few_trainable": "fewer than four classes passed them",
    "flat_feature_distances": "the other classes are all alike",
    "invalid_two_cluster_result": "the other classes form one group",
    "low_score_separation": "the other classes do not divide into better and worse",
    "soft_threshold_accepts_all": "all other classes reach the threshold",
}


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" + ("" if count == 1 else "es" if noun.endswith("s") else "s")


def selection_verdict(summary: dict[str, Any]) -> list[str]:
    kept = f"{summary['model']} keeps {summary['n_selected']:,} of {counted(summary['n_classes'], 'class')}"
    if summary["n_particles"]:
        kept += f", with {summary['n_particles_selected']:,} of {counted(summary['n_particles'], 'particle')}"
        kept += f" ({summary['particle_share']:.0%})"
    elif summary["particle_share"] is not None:
        kept += f", with about {summary['particle_share']:.0%} of the particles"
    lines = [f"The model {kept}."]
    rejected = [each for each in summary["classes"] if not each["state"]]
    causes = Counter(
        each["reason"] if each["hard_reject"] or "request" in each["reason"] else "score below the threshold"
        for each in rejected
    )
    if causes:
        lines.append(f"Rejected: {', '.join(f'{cause} ({count})' for cause, count in causes.most_common())}.")
    if forced := len(summary.get("kept_by_request", [])):
        lines.append(f"Kept by request: {counted(forced, 'class')}.")
    if why := _ABSTENTIONS.get(summary["soft_reason"]):
        lines.append(f"The model rejected nothing beyond its hard gates, because {why}.")
    if not summary["n_selected"]:
        lines.append("No class was good enough. Look at the gallery before you discard these particles.")
    if metrics := summary.get("metrics"):
        good, bad = metrics["tp"] + metrics["fn"], metrics["tn"] + metrics["fp"]
        accuracy = f": a balanced accuracy of {metrics['balanced_accuracy']:.2f}" * bool(good and bad)
        lines.append(
            f"Against the manual selection it keeps {metrics['tp']} of {good} good classes "
            f"and rejects {metrics['tn']} of {bad} bad ones{accuracy}."
        )
    return lines


def selection_methods(summary: dict[str, Any]) -> str:
    kind = {"general": "a logistic model of image and class features", "rules": "SIMPLE's microchunk rules"}
    overruled = len(summary.get("kept_by_request", [])) + len(summary.get("dropped_by_request", []))
    particles = f", holding {summary['n_particles_selected']:,} particles," if summary["n_particles"] else ""
    return (
        f"2D class averages were scored with simplerobust {summary['version']}, using the model {summary['model']} "
        f"({kind.get(summary['model_context'], 'the linear quality model of SIMPLE')}) at a threshold of "
        f"{summary['threshold']:.3g}. Of {counted(summary['n_classes'], 'class')}, {summary['n_selected']}{particles} "
        f"{'was' if summary['n_selected'] == 1 else 'were'} kept."
        + f" The user decided on {counted(overruled, 'class')}."
        * bool(overruled)
    )


def learn_verdict(summary: dict[str, Any]) -> list[str]:
    tables, held_out = counted(len(summary["datasets"]), "table"), summary["held_out_score"]
    lines = [f"Learned {summary['model']} from {tables}, starting from {summary['base_model']}."]
    if "candidates" in summary:
        lines.append(
            f"The best of {summary['candidates']:,} candidates scores {summary['score']:.3f} on the tables "
            "that it learned from; expect less on new classes."
        )
    elif held_out is None:
        lines.append("There were too few choices to test it on any that it had not seen.")
    else:
        lines.append(
            f"On choices that it had not seen ({summary['validation']}), its balanced accuracy is {held_out:.3f}; "
            f"that of {summary['base_model']} is {summary['base_score']:.3f}."
        )
        if summary["base_model"] != GENERAL:
            lines.append(f"Both figures are too high if {summary['base_model']} itself learned from these tables.")
        if held_out <= summary["base_score"]:
            return [*lines, f"It is no better than {summary['base_model']}: keep using that."]
    return [*lines, "Give its model.txt as --model, or name it with cavg promote."]
