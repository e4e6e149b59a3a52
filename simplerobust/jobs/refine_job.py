"""Gold-standard refinement, towards the dominant state."""

from dataclasses import asdict
from typing import Any

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.progress import Progress
from simplerobust.core.refine.half import HalfSet
from simplerobust.core.refine.references import poses_fit, starting_references
from simplerobust.core.refine.schedule import Refinement
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import read_map
from simplerobust.jobs.inputs import Inputs, read_inputs
from simplerobust.jobs.maps import write_standard
from simplerobust.jobs.run import Run, running
from simplerobust.jobs.settings import RefineSettings
from simplerobust.jobs.states import flex_options, write_artifacts, write_dominant


def _reference(settings: RefineSettings, particles: Particles, run: Run) -> Array:
    """The user's map on the particles' grid, with protein positive."""
    volume, pixel_size = read_map(settings.reference)
    box = len(volume)
    if box == particles.box and pixel_size in (0, 1) and pixel_size != particles.pixel_size:
        run.note(f"The reference's header has no true pixel size; the particles' {particles.pixel_size:g} Å is used.")
        pixel_size = particles.pixel_size
    if not 0.25 < box * pixel_size / particles.field_angstrom < 4:
        raise InputError(
            f"{settings.reference} is {box * pixel_size:g} Å wide by its header, and the particles "
            f"{particles.field_angstrom:g} Å: correct the pixel size in the header."
        )
    volume = volume - np.median(volume)
    if box != particles.box or not np.isclose(pixel_size, particles.pixel_size, rtol=1e-4):
        run.note(f"The reference was resampled from {box} voxels of {pixel_size:g} Å to the particles' box.")
        volume = resampled(volume, particles.box, particles.field_angstrom / (box * pixel_size))
    if masks.is_inverted(volume):
        run.note("Protein is black in the reference, so its contrast was inverted.")
        return -volume
    return volume


def _starting_poses(
    settings: RefineSettings, inputs: Inputs, reference: Array, diameter: float, run: Run
) -> Poses | None:
    if settings.search != "auto":
        return inputs.poses() if settings.search == "local" else None
    if inputs.file.poses is not None and not poses_fit(
        inputs.posed(run)[0], reference, diameter, inputs.group, run.workers
    ):
        run.note("The input's poses do not fit the reference, so the search is global.")
        return None
    return inputs.file.poses


def refine_into(run: Run, settings: RefineSettings) -> None:
    inputs, options = read_inputs(settings, run), flex_options(settings)
    file, workers = inputs.file, run.workers
    reference = _reference(settings, file.particles, run)
    diameter = inputs.diameter or masks.estimate_diameter(reference)
    poses = _starting_poses(settings, inputs, reference, diameter, run)
    inputs.keep_in_memory(run)

    def start(particles: Particles, rows: Array) -> HalfSet:
        return HalfSet(particles, poses and poses[rows], diameter, inputs.group, settings.seed, workers)

    shell = np.clip(file.particles.field_angstrom / settings.initial_resolution, 3, file.particles.box // 2)
    references = starting_references(reference, shell, diameter)
    refinement = Refinement(workers.both(start, inputs.halves, file.halves), references, workers, settings.max_rounds)
    refinement.run(options if settings.robust_rec == "flex_dominant" else None)
    if not refinement.converged:
        run.note(f"The refinement had not converged after {settings.max_rounds} rounds (--max-rounds).")

    poses = Poses(np.empty((len(file.table), 3, 3)), np.empty((len(file.table), 2)))
    for half, rows in zip(refinement.halves, file.halves, strict=True):
        poses.rotations[rows], poses.shifts[rows] = half.poses.rotations, half.poses.shifts
    standard = write_standard(run, inputs, refinement.standard, poses, diameter)
    file.write(run.staging / "particles.star", poses)
    run.summary |= {"converged": refinement.converged, "rounds": [asdict(entry) for entry in refinement.rounds]}
    searches = [
        (state, write_artifacts(run, inputs, state, options, after)) for after, state in refinement.states.items()
    ]
    if searches:
        write_dominant(run, inputs, *searches[-1], standard, poses)


def refine(settings: RefineSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running("refine", settings, progress) as run:
        refine_into(run, settings)
    return run.summary
