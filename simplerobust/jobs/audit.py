"""Holding a finished standard map against its images and its reference.

What is amiss goes into the summary's `findings`, by code, with its figures. `simplerobust.plots.concerns` words them.
"""

from simplerobust.core.checks import extent, presence, symmetry, transfer
from simplerobust.core.checks.sample import Sample
from simplerobust.core.checks.signs import is_dark
from simplerobust.core.particles import spread_rows
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array
from simplerobust.jobs.inputs import Inputs
from simplerobust.jobs.run import Run

_SAMPLE = 500  # images of each half
_FEWEST = 100  # with fewer, a half's map is too noisy to judge by
_WAVES, _FEWEST_SHELLS = 12, 32


def record(run: Run, code: str, **figures: float | str) -> None:
    rounded = {name: value if isinstance(value, str) else round(float(value), 3) for name, value in figures.items()}
    run.summary.setdefault("findings", {})[code] = rounded


def audit_images(run: Run, inputs: Inputs, halves: list[PosedHalf], maps: list[Array], diameter: float) -> None:
    particles, workers, group = inputs.file.particles, run.workers, inputs.group
    if not inputs.file.has_ctf:
        record(run, "no_ctf")
    if min(len(half.particles) for half in halves) < _FEWEST:
        return
    workers.progress.stage("Checking the map against the images")
    radius = max(round(_WAVES / diameter), transfer.reach(particles) * inputs.file.has_ctf, _FEWEST_SHELLS)
    rows = [spread_rows(len(half.particles), _SAMPLE) for half in halves]
    samples = workers.both(Sample.of, halves, rows, maps[::-1], [diameter] * 2, [radius] * 2)
    if not presence.holds_particles(samples, diameter, group, workers):
        record(run, "noise")
        return
    if inputs.file.has_ctf and (rival := transfer.better_ctf(samples, workers)):
        record(run, "phase_flipping" if rival.kind == "flipping" else "wrong_ctf", **vars(rival))
    if run.summary["settings"].get("protein") == "auto" and is_dark(samples[0].volume + samples[1].volume):
        record(run, "dark_molecule")
    if inputs.diameter and (outside := extent.share_outside(maps, diameter)) > extent.MOST_OUTSIDE:
        record(run, "small_mask", share=outside, diameter=diameter * particles.field_angstrom)
    if len(group.operators) > 1 and (share := symmetry.asymmetry(samples, diameter, group)) > symmetry.SLIGHT:
        record(run, "wrong_symmetry" if share > symmetry.GRAVE else "broken_symmetry", share=share)
    if (left := presence.unexplained(samples, diameter, group, workers)) > presence.MOST_UNEXPLAINED:
        record(run, "unexplained", ratio=left)


def audit_reference(run: Run, maps: list[Array], reference: Array, shell: float, guided: bool) -> None:
    """`shell` is where the reference was low-passed. It `guided` a refinement that began without poses."""
    scale, best, own = extent.best_scale(maps[0] + maps[1], reference, round(1.5 * shell))
    if extent.is_rescaled(scale, best, own):
        record(run, "reference_scale", factor=scale)
    elif guided and own < extent.LEAST_LIKENESS:
        record(run, "unlike_reference", likeness=own)
