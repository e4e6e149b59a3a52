"""The dominant state at given poses."""

from typing import Any

from simplerobust.core.flex.estimator import find_dominant_state
from simplerobust.core.progress import Progress
from simplerobust.core.refine.reconstruct import standard_halves
from simplerobust.jobs.inputs import read_inputs
from simplerobust.jobs.maps import write_standard
from simplerobust.jobs.run import running
from simplerobust.jobs.settings import DominantSettings
from simplerobust.jobs.states import flex_options, write_artifacts, write_dominant


def dominant(settings: DominantSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running("dominant", settings, progress) as run:
        inputs, options = read_inputs(settings, run), flex_options(settings)
        poses = inputs.poses()
        inputs.keep_in_memory(run)
        halves = inputs.posed(run)
        maps = standard_halves(halves, inputs.group, run.workers)
        state = find_dominant_state(halves, maps, inputs.diameter, inputs.group, options, run.workers)
        standard = write_standard(run, inputs, maps, poses, inputs.diameter)
        write_dominant(run, inputs, state, write_artifacts(run, inputs, state, options, 0), standard, None)
    return run.summary
