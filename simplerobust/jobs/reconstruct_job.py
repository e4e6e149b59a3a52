"""The standard reconstruction at given poses."""

from typing import Any

from simplerobust.core.progress import Progress
from simplerobust.core.refine.reconstruct import standard_halves
from simplerobust.jobs.audit import audit_images
from simplerobust.jobs.compute.budget import Budget
from simplerobust.jobs.compute.caching import check_images
from simplerobust.jobs.inputs import read_inputs
from simplerobust.jobs.maps import StandardMap
from simplerobust.jobs.run_3d import running_3d
from simplerobust.jobs.settings import ReconstructSettings

_QUICK_PIXELS = 2**29  # so few are reconstructed in seconds, which refuses a damaged image soon enough


def reconstruct(settings: ReconstructSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running_3d("reconstruct", settings, progress) as run:
        inputs = read_inputs(settings, run)
        standard_map = StandardMap(run, inputs, settings)
        Budget.planned(run, settings, inputs.file)
        halves = inputs.posed(run)
        if len(inputs.file.particles) * inputs.file.particles.box**2 > _QUICK_PIXELS:
            check_images(inputs.halves, run.workers)
        maps = standard_halves(halves, inputs.group, run.workers)
        recipe = standard_map.recipe(maps, inputs.diameter)
        audit_images(run, inputs, halves, maps, recipe.diameter)
        run.workers.progress.stage("Assembling the map")
        standard_map.write(maps, recipe, inputs.poses())
    return run.summary
