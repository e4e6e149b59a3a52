"""Gold-standard refinement, towards the dominant state."""

from dataclasses import asdict
from typing import Any

import numpy as np

from simplerobust.core.checks.extent import is_mirrored
from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.progress import Progress
from simplerobust.core.refine.assembly import Assembly
from simplerobust.core.refine.half import HalfSet
from simplerobust.core.refine.references import (
    SHARED_ANGSTROM,
    handed_part,
    has_symmetry,
    poses_fit,
    rough_map,
    starting_references,
)
from simplerobust.core.refine.schedule import Refinement, RobustPlan
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.jobs.audit import audit_images, audit_reference, record
from simplerobust.jobs.compute.budget import Budget
from simplerobust.jobs.inputs import Inputs, read_inputs, read_volume
from simplerobust.jobs.maps import MODEL_SELECTED, StandardMap, write_assembly
from simplerobust.jobs.migration import in_todays_halves
from simplerobust.jobs.resume import Checkpoints
from simplerobust.jobs.run import Run
from simplerobust.jobs.run_3d import running_3d
from simplerobust.jobs.search import Search
from simplerobust.jobs.settings import RefineSettings


def _reference(settings: RefineSettings, particles: Particles, run: Run) -> Array:
    """The user's map on the particles' grid, with protein positive."""
    volume, field_ratio = read_volume(settings.reference, particles, run)
    volume = resampled(volume - np.median(volume), particles.box, field_ratio)
    if masks.is_inverted(volume):
        run.note("Protein is black in the reference, so its contrast was inverted.")
        return -volume
    return volume


def _starting_poses(
    settings: RefineSettings, inputs: Inputs, reference: Array, diameter: float, run: Run
) -> Poses | None:
    if settings.search != "auto":
        return inputs.poses() if settings.search == "local" else None
    if (poses := inputs.file.poses) is None:
        return None
    rough = rough_map(inputs.posed(run)[0], diameter, inputs.group, run.workers)
    if is_mirrored(rough, reference):
        record(run, "mirrored_reference")
        run.note("The reference is the mirror image of the map that the input's poses give, so the search is global.")
    elif not poses_fit(rough, reference, diameter):
        run.note("The input's poses do not fit the reference, so the search is global.")
    else:
        return poses
    return None


def _plan(settings: RefineSettings, search: Search) -> RobustPlan | None:
    s, robust = settings, settings.robust_rec == "flex_dominant"
    if not robust and (s.all_basins or s.mode_series or (s.focus_mask and not s.objfun_den)):
        raise InputError("--all-basins, --mode-series and --focus-mask apply only with --robust-rec flex_dominant.")
    if s.robust_rec_prior and s.robust_rec_period == 1:
        raise InputError("--robust-rec-prior acts between searches, so it needs --robust-rec-period 2 or more.")
    if not robust and not s.objfun_den:
        return None
    weight = s.objfun_den_w * s.objfun_den
    return RobustPlan(search.options, robust, s.robust_rec_start, s.robust_rec_period, s.robust_rec_prior, weight)


def refine_into(run: Run, settings: RefineSettings, resumable: bool = True) -> None:
    inputs = read_inputs(settings, run)
    budget = Budget.planned(run, settings, inputs.file)
    file, workers, search = inputs.file, run.workers, Search(run, inputs, settings)
    plan, reference = _plan(settings, search), _reference(settings, file.particles, run)
    diameter = inputs.diameter or masks.estimate_diameter(reference)
    if not has_symmetry(reference, diameter, inputs.group):
        raise InputError(
            f"{settings.reference} does not have {inputs.group.name} symmetry about RELION's axes: "
            "check --symmetry, or align the map with relion_align_symmetry."
        )
    standard_map, checkpoints = StandardMap(run, inputs, settings), Checkpoints(run, settings, file)
    poses = _starting_poses(settings, inputs, reference, diameter, run)
    budget.cache_images(inputs.halves)

    def start(particles: Particles, rows: Array) -> HalfSet:
        return HalfSet(particles, poses and poses[rows], diameter, inputs.group, settings.seed, workers)

    shell = np.clip(file.particles.field_angstrom / settings.initial_resolution, 3, file.particles.box // 2)
    halves, references = (
        workers.both(start, inputs.halves, file.halves),
        starting_references(reference, shell, diameter),
    )
    hand = None if poses else handed_part(reference, diameter)
    # Symmetry copies must stay at their own mates of a pose.
    may_search = settings.search != "local" and file.particles.image.max() > 0.6 * len(file.particles)
    refinement = Refinement(halves, references, hand, plan, search.record, settings.max_rounds, workers, may_search)
    if checkpoints.state:
        refinement.restore(in_todays_halves(checkpoints.state, file))
        run.note(f"Resumed from a checkpoint in round {len(refinement.rounds) + 1}.")
    elif poses is None:
        given = [None if file.centres is None else file.centres[rows] for rows in file.halves]
        workers.both(HalfSet.centre, halves, references.volumes, given)
    refinement.run(checkpoints.save if resumable else lambda state: None)
    if not refinement.converged:
        run.note(f"The refinement had not converged after {settings.max_rounds} rounds (--max-rounds).")

    poses = Poses(np.empty((len(file.table), 3, 3)), np.empty((len(file.table), 2)))
    for half, rows in zip(halves, file.halves, strict=True):
        poses.rotations[rows], poses.shifts[rows] = half.poses.rotations, half.poses.shifts
    shared_shell = int(max(shell, file.particles.field_angstrom / SHARED_ANGSTROM))
    recipe = standard_map.recipe(refinement.standard, diameter, shared_shell)
    run.summary |= {"converged": refinement.converged, "rounds": [asdict(entry) for entry in refinement.rounds]}
    run.summary |= {"aligned": refinement.is_aligned, "decided_share": round(refinement.decided_share, 3)}

    audit_images(run, inputs, refinement.posed, refinement.standard, diameter)
    audit_reference(run, refinement.standard, reference, shell, guided=hand is not None)

    def write_standard() -> Assembly:
        file.write(run.staging / "particles.star", poses)
        return standard_map.write(refinement.standard, recipe, poses)

    if settings.robust_rec != "flex_dominant":
        workers.progress.stage("Assembling the map")
        write_standard()
        return
    dominant = search.finish(refinement.posed, recipe, write_standard, poses)
    if dominant and not settings.robust_rec_terminal_raw:
        run.summary["map_label"] = MODEL_SELECTED
        run.summary |= write_assembly(run, dominant, "map", "", MODEL_SELECTED)


def refine(settings: RefineSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running_3d("refine", settings, progress) as run:
        refine_into(run, settings)
    return run.summary
