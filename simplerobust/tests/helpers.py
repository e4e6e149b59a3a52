import json
import subprocess
import sys

import mrcfile
import numpy as np

from simplerobust import jobs
from simplerobust.core.simulate.compare import region_mask, score_map, score_selection
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.simulated import write_simulation
from simplerobust.jobs.settings import JOBS

BOX, PIXEL = 32, 7.0


def correlation(first, second):
    return np.corrcoef(first.ravel(), second.ravel())[0, 1]


def run(job, particles, output, **settings):
    return getattr(jobs, job)(JOBS[job](particles=particles, output=output, **settings))


def image_rows(path):
    import starfile  # only here and below: the plugin's tests load this module in an engine without the dev extra

    return np.array([int(name.split("@")[0]) - 1 for name in starfile.read(path)["particles"]["rlnImageName"]])


def assert_same_state(first, second, tolerance):
    """Two runs chose the same particles, and their maps differ by at most this share of the highest density."""
    assert np.array_equal(*(image_rows(folder / "dominant_particles.star") for folder in (first, second)))
    for name in ("half1", "half2", "map", "dominant_half1", "dominant_half2", "dominant"):
        ours, theirs = (mrcfile.read(folder / f"{name}.mrc") for folder in (first, second))
        assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max(), name


def scenario_score(shared, folder, output, *options):
    """The figures of the scorer that comes with the scenarios."""
    command = [sys.executable, shared / "scenarios/score.py", folder, *options]
    command += ["--map", *output.glob("dominant_half?.mrc"), "--selection", output / "dominant_particles.star"]
    return json.loads(subprocess.run(command, check=True, capture_output=True).stdout)


class Simulated:
    """A simulation on disk, with and without poses."""

    def __init__(self, folder, simulation, states):
        self.folder, self.simulation, self.states = folder, simulation, states
        self.posed, self.unaligned = folder / "posed.star", folder / "unaligned.star"
        self.reference = folder / "reference.mrc"
        write_simulation(self.posed, simulation, simulation.poses)
        write_simulation(self.unaligned, simulation, None)
        write_mrc(self.reference, np.mean(states, axis=0), simulation.pixel_size, "reference")

    def edited(self, path, edit):
        """A copy of the posed STAR file, changed by `edit(optics, particles)`, which still finds the stack."""
        import starfile

        blocks = starfile.read(self.posed)
        table = blocks["particles"]
        table["rlnImageName"] = table["rlnImageName"].str.replace("@", f"@{self.folder}/")
        starfile.write(edit(blocks["optics"], table) or blocks, path)
        return path

    def score(self, output, name="dominant"):
        moving = region_mask(np.abs(self.states[0] - self.states[1]))
        figures = score_map(mrcfile.read(output / f"{name}.mrc"), self.states, moving, slice(3, 14))
        if (star := output / f"{name}_particles.star").exists():
            figures |= score_selection(self.simulation.state, image_rows(star))
        return figures
