"""The dominant state at given poses."""

from typing import Any

from simplerobust.core.flex.estimator import find_dominant_state
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.progress import Progress
from simplerobust.core.refine.assembly import Assembly
from simplerobust.core.refine.reconstruct import standard_halves
from simplerobust.errors import InputError
from simplerobust.jobs.audit import audit_images
from simplerobust.jobs.compute.budget import Budget
from simplerobust.jobs.inputs import Inputs, read_inputs
from simplerobust.jobs.maps import StandardMap
from simplerobust.jobs.resume import Checkpoints
from simplerobust.jobs.run import Run
from simplerobust.jobs.run_3d import running_3d
from simplerobust.jobs.search import Search
from simplerobust.jobs.settings import DominantSettings


def _expanded(inputs: Inputs, settings: DominantSettings, run: Run) -> Inputs:
    if settings.focus_mask is None or len(inputs.group.operators) == 1:
        raise InputError("--symmetry-expand needs a --symmetry other than C1, and a --focus-mask around one subunit.")
    file = inputs.file.expanded(inputs.poses(), inputs.group.operators)
    run.note(f"Each particle was expanded into {len(inputs.group.operators)} copies; particle counts are of copies.")
    run.summary["particles"] = len(file.table)
    return Inputs(file, point_group("C1"), inputs.diameter)


def dominant(settings: DominantSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running_3d("dominant", settings, progress) as run:
        inputs = read_inputs(settings, run)
        Checkpoints(run, settings, inputs.file)  # it saves none, but --resume leaves a finished run as it is
        if settings.symmetry_expand:
            inputs = _expanded(inputs, settings, run)
        poses, search = inputs.poses(), Search(run, inputs, settings)
        standard_map = StandardMap(run, inputs, settings)
        Budget.planned(run, settings, inputs.file).cache_images(inputs.halves)
        halves = inputs.posed(run)
        maps = standard_halves(halves, inputs.group, run.workers)
        search.record(0, find_dominant_state(halves, maps, inputs.diameter, inputs.group, search.options, run.workers))
        recipe = standard_map.recipe(maps, inputs.diameter)
        audit_images(run, inputs, halves, maps, recipe.diameter)

        def write_standard() -> Assembly:
            inputs.file.write(run.staging / "particles.star")
            return standard_map.write(maps, recipe, poses)

        search.finish(halves, recipe, write_standard, None)
    return run.summary
