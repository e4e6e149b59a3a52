"""What a user must know before believing a 3D run, in words: each names its cause and what to do."""

from typing import Any

# Worst first. Causes come before the symptoms that they would explain.
_GRAVE = {
    "noise": "the images match it no better than scrambled ones do, so it comes from the poses or the reference and "
    "not from particles. Check that the picks hold particles, by 2D classification without a template.",
    "phase_flipping": "the images fit it better if they are taken as {flipping}, so its contrast is reversed past the "
    "CTF's first zero. {flipping_cure}",
    "wrong_ctf": "the stated CTF does not fit the images{ctf_hint}. Estimate the CTF again, and check the pixel size "
    "and the voltage.",
    "small_mask": "{share:.0%} of the molecule lies outside the mask of {diameter:.0f} Å. Give a larger "
    "--mask-diameter, or none.",
    "reference_scale": "the molecule is {factor:.2f} times as large as the reference, so the pixel size of the "
    "reference or of the particles is wrong. Correct it, and refine again.",
    "mirrored_reference": "the reference is the mirror image of the map that the input's poses give, so one of them "
    "has the wrong hand. This map has the reference's. If that is right, refine with --search global.",
    "wrong_symmetry": "the images do not have {symmetry} symmetry, which was imposed on it. Check --symmetry, or "
    "refine in C1.",
    "dark_molecule": "its molecule is darker than the solvent. Say with --protein whether the particles are white or "
    "black.",
    "not_independent": "its halves agree only as far as their common reference forces them to, as pure noise would. "
    "Check the particles, their CTF values, the symmetry and the reference. Very noisy particles may need a finer "
    "--initial-resolution, or poses from another program.",
    "unexplained": "it leaves much of the particles' signal unexplained, even at their best poses. {symmetry_hint}"
    "Check the reference and the poses, and that the picks are of one molecule.",
    "not_aligned": "only {share:.0%} of the particles have one clearly best pose, and halves with mostly wrong poses "
    "can agree. Check the symmetry, and try a finer --initial-resolution, more --max-rounds, or poses from another "
    "program.",
    "unlike_reference": "it does not resemble the reference, which therefore cannot have guided it, and a refinement "
    "without guidance can end in a wrong map. Give a reference that has the molecule's shape.",
}
_MILD = {
    "confused_poses": "{share:.0%} of the particles show the same state turned: their poses are confused with another "
    "view of a nearly symmetric molecule, and the standard map mixes both. `refine` puts them right.",
    "no_ctf": "The particles have no CTF, as is usual for negative stain. Do not read detail past the first zero of "
    "the microscope's CTF, about 20 Å, into the map; for cryo-EM, estimate the CTF.",
    "mixture": "The map is not of one pure state. {why}",
    "junk": "Junk, or another molecule, outweighs the largest state and is in the map. Clean the set and run again.",
    "broken_symmetry": "The particles depart from {symmetry} symmetry in part, and the map averages that away. Look at "
    "one subunit with --symmetry-expand, or refine in C1.",
    "not_converged": "The refinement had not converged: allow more --max-rounds.",
    "no_clear_lead": "Another state is about as common, so which of them counts as dominant is a matter of chance.",
    "views_disagree": "Raw and view-balanced mass disagree: by plain count this state is {share:.0%} of the particles. "
    "The states prefer different orientations, so check the views before quoting a share.",
    "anisotropic": "The {name} map's resolution depends on direction, from {best:.1f} to {worst:.1f} Å: some views are "
    "rare or missing, and density is smeared along the worst direction. Tilted data would help.",
    "magnification": "The images differ in magnification. That was not taken for a state, but it blurs the map: check "
    "each data set's pixel size.",
}
_UNPARTED = (
    "The particles vary, but the half sets did not agree on a dominant state, so it holds them all. More particles or "
    "better poses may part them."
)
_BROAD = (
    "The particles vary within one population, by a motion or as states too close to tell apart. The dominant map is "
    "fitted at its peak, and may still hold some of the neighbouring conformations."
)
_BROADEST = 0.24  # two equal states beside a third, evenly spaced, have a third; one pure state has 0.12 to 0.18
DISTRUST = "Do not trust this map: "


def _of_the_states(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    dominant, reason, found = summary["dominant"], summary["fallback_reason"], {}
    if dominant["broad"]:
        found["mixture"] = {"why": _BROAD}
    elif reason == "half_basin_mismatch" or (dominant["varies"] and (reason or dominant["only_junk"])):
        found["mixture"] = {"why": _UNPARTED}
    elif not reason and dominant["breadth"] > _BROADEST:
        found["mixture"] = {"why": "The dominant state is itself broad, and may be two that were not told apart."}
    if reason == "junk_basin":
        found = {"junk": {}}
    if dominant["turned_share"]:
        found["confused_poses"] = {"share": dominant["turned_share"]}
    elif not dominant.get("clear_lead", True):
        found["no_clear_lead"] = {}
    if dominant.get("views_disagree"):
        found["views_disagree"] = {"share": dominant["raw_share"]}
    if all("magnification" in half.get("nuisances", ()) for half in dominant["halves"]):
        found["magnification"] = {}
    return found


def _findings(summary: dict[str, Any]) -> dict[str, dict[str, Any]]:
    found = summary.get("findings", {}) | (_of_the_states(summary) if "dominant" in summary else {})
    if "unexplained" in found and summary.get("state_count", 1) > 1 and found["unexplained"]["ratio"] < 1:
        del found["unexplained"]  # the states explain it
    if not summary["independent"]:
        found["not_independent"] = {}
    elif not summary.get("aligned", True):
        found["not_aligned"] = {"share": summary["decided_share"]}
    if not summary.get("converged", True):
        found["not_converged"] = {}
    name, figures = ("dominant", summary["dominant"]) if summary.get("status") == "accepted" else ("standard", summary)
    if figures["directional"]["anisotropic"]:
        found["anisotropic"] = figures["directional"] | {"name": name}
    return found


def _hints(summary: dict[str, Any], figures: dict[str, Any]) -> dict[str, str]:
    symmetry, stated = summary["symmetry"], figures.get("stated") == "flipped"
    return {
        "symmetry": symmetry,
        "symmetry_hint": f"The molecule may lack {symmetry} symmetry: try C1. " * (symmetry != "C1"),
        "flipping": "not phase-flipped" if stated else "phase-flipped",
        "flipping_cure": "Remove the mark that says they are."
        if stated
        else "Give --phase-flipped, or in Scipion import them as phase-flipped.",
        "ctf_hint": {
            "defocus": f": many fit better at about {figures.get('factor', 1):g} times their defocus",
            "shuffled": ": the defocus values are far off, or belong to other particles",
            "phase": ": their phase shift seems to be another",
        }.get(figures.get("kind", ""), ""),
    }


def concerns(summary: dict[str, Any]) -> list[dict[str, str]]:
    """Worst first. If any is grave, the milder ones are left out: they describe a map that is wrong."""
    found = _findings(summary)
    grave = [code for code in _GRAVE if code in found]
    texts = {code: (DISTRUST if code == grave[0] else "Also, ") + _GRAVE[code] for code in grave}
    return [
        {"code": code, "text": text.format(**_hints(summary, found[code]) | found[code])}
        for code, text in (texts or _MILD).items()
        if code in found
    ]


def is_trusted(summary: dict[str, Any]) -> bool:
    return _GRAVE.keys().isdisjoint(_findings(summary))
