"""A whole refinement of simulated particles, scored against their truth."""

from typing import Any

import numpy as np

from simplerobust.core.progress import Progress
from simplerobust.core.simulate.compare import in_true_frame, region_mask, score_map, score_selection
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import read_map, write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.simulated import write_simulation
from simplerobust.jobs.compute.settings import ComputeSettings
from simplerobust.jobs.refine_job import refine_into
from simplerobust.jobs.run_3d import running_3d
from simplerobust.jobs.settings import DemoSettings, RefineSettings
from simplerobust.plots.verdict import comparison_rows

_BOX, _PIXEL_SIZE, _SNR = 48, 5.0, 0.07
_ARM_DEGREES, _SHARES = [0.0, 24.0], [0.6, 0.4]
_SCORED_SHELLS = slice(4, 19)  # 60 to 13 Å


def demo(settings: DemoSettings, progress: Progress | None = None) -> dict[str, Any]:
    with running_3d("demo", settings, progress) as run:
        run.workers.progress.stage("Simulating a molecule with two states")
        rng, folder = np.random.default_rng(settings.seed), run.staging
        molecule = Molecule.grow(rng)
        states = [render(molecule.atoms(degrees), _BOX, _PIXEL_SIZE) for degrees in _ARM_DEGREES]
        simulation = simulate_particles(rng, states, _SHARES, settings.count, _PIXEL_SIZE, _SNR)
        write_simulation(folder / "simulated.star", simulation, None)
        write_mrc(folder / "reference.mrc", np.average(states, 0, _SHARES), _PIXEL_SIZE, "average of the true states")
        write_mrc(folder / "truth.mrc", states[0], _PIXEL_SIZE, "true major state")

        inputs: dict[str, Any] = {
            "particles": folder / "simulated.star",
            "reference": folder / "reference.mrc",
            "data_folder": folder,
        }
        inputs |= {each.name: getattr(settings, each.name) for each in ComputeSettings.declarations()}
        refine_into(run, RefineSettings(output=run.output, seed=settings.seed, **inputs), resumable=False)

        poses, major = read_particles(folder / "particles.star", folder).poses, simulation.state == 0
        assert poses is not None
        moving = region_mask(render(np.vstack([molecule.swung_arm(d) for d in _ARM_DEGREES]), _BOX, _PIXEL_SIZE))
        truth = {
            "truth": score_map(states[0], states, moving, _SCORED_SHELLS)
            | score_selection(simulation.state, major.nonzero()[0])
        }
        for name, volume, star in (("standard", "map", "particles"), ("dominant", "dominant", "dominant_particles")):
            placed = in_true_frame(read_map(folder / f"{volume}.mrc")[0], poses[major], simulation.poses[major])
            rows = read_particles(folder / f"{star}.star", folder).stacks.numbers - 1
            truth[name] = score_map(placed, states, moving, _SCORED_SHELLS) | score_selection(simulation.state, rows)
        run.summary["truth"] = truth
        run.summary["table"] = comparison_rows(truth)
    return run.summary
