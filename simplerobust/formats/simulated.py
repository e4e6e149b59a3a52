"""A simulation as the files that a user would have."""

from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.imaging.rotations import to_euler
from simplerobust.core.particles import Poses
from simplerobust.core.simulate.particles import MICROSCOPE, Simulation
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import ANGLES, MICROSCOPE_COLUMNS, SHIFTS
from simplerobust.formats.star import write_tables


def write_simulation(path: Path, simulation: Simulation, poses: Poses | None) -> None:
    """Write a STAR file, and beside it a stack of the same name."""
    count, box = simulation.images.shape[:2]
    stack = path.with_suffix(".mrcs")
    write_mrc(stack, simulation.images, simulation.pixel_size, "simulated particles", stack=True)
    optics = {"rlnOpticsGroup": 1, "rlnOpticsGroupName": "opticsGroup1", "rlnImageDimensionality": 2}
    optics |= {"rlnImagePixelSize": simulation.pixel_size, "rlnImageSize": box}
    optics |= dict(zip(MICROSCOPE_COLUMNS, MICROSCOPE.values(), strict=True))
    table = pd.DataFrame({"rlnImageName": [f"{number:06d}@{stack.name}" for number in range(1, count + 1)]})
    table[["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle"]] = simulation.defocus.round(3)
    table = table.assign(rlnOpticsGroup=1, rlnRandomSubset=np.arange(count) % 2 + 1)
    if poses is not None:
        table[ANGLES + SHIFTS] = np.c_[to_euler(poses.rotations), poses.shifts * simulation.pixel_size].round(5)
    write_tables(path, {"optics": pd.DataFrame([optics]), "particles": table})
