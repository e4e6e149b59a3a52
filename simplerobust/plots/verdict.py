"""A run's result in plain words, for the terminal and the report alike."""

from typing import Any


def _resolution(figures: dict[str, Any], summary: dict[str, Any]) -> str:
    limit = summary["box"] * summary["pixel_size_angstrom"] / (summary["box"] // 2)
    remark = ", the limit of this pixel size" if figures["resolution_angstrom"] < limit + 1e-3 else ""
    return f"{figures['resolution_angstrom']:.1f} Å (FSC 0.143, mask-corrected{remark})"


def _states(summary: dict[str, Any]) -> list[str]:
    dominant, junk = summary["dominant"], summary["junk_share"]
    if summary["status"] == "fallback":
        return [
            f"No dominant state was separated. {dominant['explanation']}",
            f"The dominant files hold the standard map and all particles (fallback: {summary['fallback_reason']}).",
        ]
    kept = f"{dominant['particles']} of {summary['particles']} particles"
    left_out = f" {junk:.0%} of the picks were left out as junk." * (junk >= 0.005)
    if dominant["broad"]:
        return [f"Both half sets found one broad population, of {kept}.{left_out}"]
    if summary["state_count"] == 1:
        unseen = " No other state stood above the noise, which does not rule out a small change or a rare state."
        return [f"Both half sets found one state, in {kept}.{left_out}" + unseen * (not dominant["varies"])]
    low, high = dominant["share_interval"]
    return [
        "Both half sets found the same dominant state: "
        f"{dominant['view_balanced_share']:.0%} of the population (95% interval {low:.0%} to {high:.0%}) with all "
        f"views weighed equally, and {kept}. They have {summary['state_count']} states in common.{left_out}"
    ]


def verdict(summary: dict[str, Any]) -> list[str]:
    """Needs the summary's `trusted` and `concerns`. A map that is not trusted gets no other claim and no advice."""
    worries = [concern["text"] for concern in summary["concerns"]]
    if not summary["trusted"]:
        return [
            *worries,
            f"The files are written for diagnosis. Do not quote the {summary['resolution_angstrom']:.1f} Å.",
        ]
    lines = (_states(summary) if "status" in summary else []) + worries
    if summary.get("status") == "accepted":
        if summary["symmetry"] != "C1" and not summary["settings"].get("symmetry_expand"):
            lines.append(f"With {summary['symmetry']} symmetry, a state is a change that all subunits make together.")
        lines.append(f"Dominant map (model-selected): {_resolution(summary['dominant'], summary)}.")
    if summary["map_label"] != "all particles":
        return [*lines, "As asked, map.mrc and its halves hold the dominant state too."]
    return [*lines, f"Standard map of all {summary['particles']} particles: {_resolution(summary, summary)}."]


def comparison_rows(truth: dict[str, Any]) -> list[list[str]]:
    """The demo's table, header first."""
    rows = [["", "Standard map", "Dominant map", "Truth"]]
    for label, key, style in (
        ("FSC with the true arm", "arm_fsc", ".3f"),
        ("Minor state in the arm", "impurity", ".0%"),
        ("Particles of the major state", "precision", ".0%"),
        ("Major state's particles used", "recall", ".0%"),
    ):
        rows.append([label, *(format(truth[name][key], style) for name in ("standard", "dominant", "truth"))])
    return rows
