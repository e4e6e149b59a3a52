"""Reading and writing a STAR file of millions of rows, and reading images from tens of thousands of stacks."""

import shutil
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import TypeVar

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import parse, print_table
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import ANGLES, SHIFTS, read_particles
from simplerobust.formats.star import write_tables

_T = TypeVar("_T")
STACKS, PER_STACK, BOX = 20_000, 100, 64
OTHER_COLUMNS = "AutopickFigureOfMerit CtfMaxResolution CtfFigureOfMerit NormCorrection LogLikeliContribution "
OTHER_COLUMNS += "MaxValueProbDistribution DefocusAngle CtfBfactor PhaseShift"


def make(folder: Path, seed: int) -> None:
    """The 26 columns of a RELION refinement, over sparse stacks that take no room on the disk."""
    rng, count = np.random.default_rng(seed), STACKS * PER_STACK
    movies = [f"Movies/{index // 1000}/FoilHole_{index:08d}_Data_20250401_174947_fractions" for index in range(STACKS)]
    write_mrc(folder / "one.mrcs", np.zeros((PER_STACK, BOX, BOX)), 1.5, "blank", stack=True)
    content = (folder / "one.mrcs").read_bytes()
    for movie in movies:
        path = folder / f"Extract/{movie}.mrcs"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.write(content[:1024])
            file.truncate(len(content))
    names = [f"{number + 1:06d}@Extract/{movie}.mrcs" for movie in movies for number in range(PER_STACK)]
    table = pd.DataFrame({"rlnImageName": names})
    table["rlnMicrographName"] = pd.Series([f"MotionCorr/{movie}.mrc" for movie in movies]).repeat(PER_STACK).array
    ranges = dict.fromkeys(ANGLES, (0, 180)) | dict.fromkeys(SHIFTS, (-9, 9)) | {"rlnCtfScalefactor": (0.9, 1.1)}
    ranges |= dict.fromkeys(["rlnDefocusU", "rlnDefocusV", "rlnCoordinateX", "rlnCoordinateY"], (5000, 9000))
    ranges |= {f"rln{name}": (0, 10) for name in OTHER_COLUMNS.split()}
    table = table.assign(**{name: rng.uniform(*limits, count).round(6) for name, limits in ranges.items()})
    for name in ("OpticsGroup", "RandomSubset", "ClassNumber", "GroupNumber", "NrOfSignificantSamples"):
        table[f"rln{name}"] = rng.integers(1, 3, count)
    optics = pd.DataFrame({"rlnOpticsGroup": [1, 2], "rlnVoltage": 300.0, "rlnImagePixelSize": 1.5})
    optics = optics.assign(rlnSphericalAberration=2.7, rlnAmplitudeContrast=0.1)
    write_tables(folder / "particles.star", {"optics": optics, "particles": table})


def measure(folder: Path, seed: int) -> list[dict[str, str]]:
    rows = []

    def step(name: str, work: Callable[[], _T]) -> _T:
        cpu, wall = time.process_time(), time.monotonic()
        result = work()
        status = Path("/proc/self/status").read_text().split()  # unlike getrusage, it forgets the parent's peak
        resident, peak = (int(status[status.index(name) + 1]) / 2**20 for name in ("VmRSS:", "VmHWM:"))
        costs = {"CPU s": time.process_time() - cpu, "Wall s": time.monotonic() - wall}
        memory = {"Resident GiB": f"{resident:.2f}", "Peak GiB": f"{peak:.2f}"}
        rows.append({"Step": name} | {key: f"{value:.1f}" for key, value in costs.items()} | memory)
        return result

    file = step("Read and check", lambda: read_particles(folder / "particles.star"))
    (folder / "run").mkdir()
    step("Write with new poses", lambda: file.write(folder / "run/particles.star", file.poses))
    scattered = np.random.default_rng(seed).permutation(len(file.table))
    for name, order in (("in order", np.arange(len(file.table))), ("at random", scattered)):
        batches = order[:200_000].reshape(-1, 250)
        step(f"200,000 images {name}", lambda batches=batches: sum(len(file.stacks.read(rows)) for rows in batches))
    return rows


def star(work: Path, seed: int) -> None:
    folder = work / "large_inputs"
    folder.mkdir()
    threadpool_limits(1)
    try:
        with ProcessPoolExecutor(1) as pool:  # so that its memory is not counted
            pool.submit(make, folder, seed).result()
        size = (folder / "particles.star").stat().st_size / 2**30
        print_table(f"{STACKS * PER_STACK:,} particles in {STACKS:,} stacks, {size:.2f} GiB", measure(folder, seed))
    finally:
        shutil.rmtree(folder)


if __name__ == "__main__":
    arguments = parse(__doc__, {"star": star})
    star(arguments.work, arguments.seed)
