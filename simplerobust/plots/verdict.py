"""A run's result in plain words, for the terminal and the report alike."""

from typing import Any

_NOISE_ONLY = (
    "Do not trust this map: its halves agree only as far as their common reference forces them to, as pure noise "
    "would. Check the particles, their CTF values, the symmetry and the reference. Very noisy particles may need "
    "a finer --initial-resolution, or poses from another program."
)
_NOT_ALIGNED = (
    "Do not trust this map: only {:.0%} of the particles have one clearly best pose, and halves with mostly wrong "
    "poses can agree. Check the symmetry, and try a finer --initial-resolution, more --max-rounds, or poses from "
    "another program."
)


def _resolution(figures: dict[str, Any], summary: dict[str, Any]) -> str:
    limit = summary["box"] * summary["pixel_size_angstrom"] / (summary["box"] // 2)
    remark = ", the limit of this pixel size" if figures["resolution_angstrom"] < limit + 1e-3 else ""
    return f"{figures['resolution_angstrom']:.1f} Å (FSC 0.143, mask-corrected{remark})"


def _anisotropy(figures: dict[str, Any], name: str) -> list[str]:
    cones = figures["directional"]
    return [
        f"The {name} map's resolution depends on direction, from {cones['best']:.1f} to {cones['worst']:.1f} Å: some "
        "views are rare or missing, and density is smeared along the worst direction. Tilted data would help."
    ] * cones["anisotropic"]


def verdict(summary: dict[str, Any]) -> list[str]:
    lines = [] if summary["independent"] else [_NOISE_ONLY]
    if summary["independent"] and not summary.get("aligned", True):
        lines.append(_NOT_ALIGNED.format(summary["decided_share"]))
    if summary.get("status") == "accepted":
        dominant = summary["dominant"]
        low, high = dominant["share_interval"]
        lines.append(
            "Both half sets found one broad population: a continuous motion, or states too close to tell apart. "
            "The dominant map is fitted at its peak, and may still hold some of the neighbouring conformations."
            if sum(row["basin"] > 0 for row in dominant["basins"]) == 2
            else "Both half sets found the same dominant state: "
            f"{dominant['view_balanced_share']:.0%} of the population "
            f"(95% interval {low:.0%} to {high:.0%}) with all views weighed equally, "
            f"and {dominant['particles']} of {summary['particles']} particles."
        )
        if not dominant["clear_lead"]:
            lines.append("Another state is about as common, so which of them counts as dominant is a matter of chance.")
        if dominant["views_disagree"]:
            lines.append(
                f"Raw and view-balanced mass disagree: by plain count this state is {dominant['raw_share']:.0%} of the "
                "particles. The states prefer different orientations, so check the views before quoting a share."
            )
        if summary["symmetry"] != "C1" and not summary["settings"].get("symmetry_expand"):
            lines.append(f"With {summary['symmetry']} symmetry, a state is a change that all subunits make together.")
        lines.append(f"Dominant map (model-selected): {_resolution(dominant, summary)}.")
        lines += _anisotropy(dominant, "dominant")
    elif summary.get("status") == "fallback":
        lines += [
            f"No dominant state was separated. {summary['dominant']['explanation']}",
            f"The dominant files hold the standard map and all particles (fallback: {summary['fallback_reason']}).",
        ]
    if summary["map_label"] != "all particles":
        return [*lines, "As asked, map.mrc and its halves hold the dominant state too."]
    lines.append(f"Standard map of all {summary['particles']} particles: {_resolution(summary, summary)}.")
    return lines + _anisotropy(summary, "standard")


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
