"""What a run did, as a paragraph for a paper's methods."""

from typing import Any


def span(resolutions: dict[str, float]) -> str:
    return " to ".join(dict.fromkeys(f"{resolutions[end]:.1f}" for end in ("best", "worst"))) + " Å"


def _poses(summary: dict[str, Any]) -> str:
    start = (
        f"{summary['particles']} particles ({summary['box']} pixels wide, {summary['pixel_size_angstrom']:g} Å "
        f"per pixel) were processed in simplerobust {summary['version']} with {summary['symmetry']} symmetry"
    )
    if "rounds" not in summary:
        return f"{start}, in two half sets, at the poses of an earlier refinement."
    rounds, low_pass = summary["rounds"], summary["settings"].get("initial_resolution")
    aligned = sum(entry["reference"] == "dominant" for entry in rounds)
    return (
        f"{start}. Poses were refined in two independent half sets (Scheres and Chen 2012), starting with a "
        f"{rounds[0]['search']} search against a map low-pass filtered{f' to {low_pass:g} Å' if low_pass else ''}, "
        f"for {len(rounds)} round{'s' * (len(rounds) > 1)}"
        + (f", {aligned} of them against each half's dominant state" if aligned else "")
        + ("." if summary["converged"] else ", without reaching convergence.")
    )


def _states(summary: dict[str, Any]) -> str:
    settings, dominant = summary["settings"], summary["dominant"]
    model = "a diffusion map of the residuals" if settings.get("embedding") == "pixel_graph" else "a low-rank model"
    text = f"Conformational variation was analysed in each half set on its own with {model}"
    text += ", within a focus mask" * bool(settings.get("focus_mask"))
    text += ", after symmetry expansion" * bool(settings.get("symmetry_expand"))
    if summary["status"] == "fallback":
        return f"{text}; no dominant state was separated, and the map is of all particles."
    if dominant["only_junk"]:
        return (
            f"{text}; one state was found. {summary['junk_share']:.0%} of the picks, which the map did not explain, "
            f"were left out as junk, and {dominant['particles']} particles remained. This map is model-selected."
        )
    low, high = dominant["share_interval"]
    weighed = " with all views weighed equally" * settings.get("view_balance", True)
    fit = (
        "a weighted average" if settings.get("estimator") == "responsibility" else "local-linear regression at its peak"
    )
    return (
        f"{text}. The most prevalent state held {dominant['view_balanced_share']:.0%} of the population{weighed} "
        f"(95% interval {low:.0%} to {high:.0%}; {dominant['particles']} particles), and was reconstructed by {fit}. "
        "This map is model-selected."
    )


def _maps(summary: dict[str, Any]) -> str:
    accepted, settings = summary.get("status") == "accepted", summary["settings"]
    figures = summary["dominant"] if accepted else summary
    local, cones = figures["local_resolution"], figures["directional"]
    mask = "a user-supplied mask" if settings.get("solvent_mask") else "an automatic soft mask"
    text = (
        f"Its resolution is {figures['resolution_angstrom']:.1f} Å by the half maps' Fourier shell correlation "
        f"(FSC) at 0.143, under {mask} whose effect was corrected by the expected value of high-resolution noise "
        "substitution (Chen et al. 2013). "
    )
    if not accepted:
        text = text.replace("Its", "The map's")
    elif summary["map_label"] == "all particles":
        text += f"The map of all particles reached {summary['resolution_angstrom']:.1f} Å. "
    source = "chosen by the user" if settings.get("bfactor") else "from a Guinier fit beyond 10 Å"
    name = "The dominant map" if accepted else "It"
    text += (
        f"{name} was weighted by the FSC and sharpened with a B-factor of {figures['bfactor']:.0f} Å², {source} "
        "(Rosenthal and Henderson 2003). "
        if figures["bfactor"]
        else f"{name} was weighted by the FSC and not sharpened. "
    )
    return (
        f"{text}Local resolution, by the half maps' correlation at 0.143 under a Gaussian window, is {span(local)} "
        "(5th to 95th percentile), and a nonuniform filter was derived from the same correlation. "
        f"Directional resolution in cones of 20° half-angle (Tan et al. 2017) is {span(cones)}."
    )


def methods(summary: dict[str, Any]) -> str:
    parts = [_poses(summary), *([_states(summary)] if "status" in summary else []), _maps(summary)]
    if not summary["trusted"]:
        parts.insert(0, "This run failed its checks, and what follows must not be published.")
    return " ".join(parts)
