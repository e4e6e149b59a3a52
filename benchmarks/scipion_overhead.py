"""What the protocols add to the command line's time, on particles that Scipion imported from a STAR file.

Run the tests or the demo first, so that the kernels are compiled.
"""

import argparse
import sys
import tempfile
from pathlib import Path

import mrcfile
import numpy as np

from benchmarks.common import in_scipion, print_table, product, timed
from simplerobust.core.simulate.classes import example_classes
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.simulated import write_simulation
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.summary import read_summary

BOX, PIXEL_SIZE = 24, 9.0  # the protocols read no particle's pixels, so a small box only shortens the job
CLASSES = 50


def _simulate(star: Path, count: int) -> None:
    rng = np.random.default_rng(0)
    molecule = Molecule.grow(rng)
    states = [render(molecule.atoms(degrees), BOX, PIXEL_SIZE) for degrees in (0, 30)]
    simulation = simulate_particles(rng, states, [0.6, 0.4], count, PIXEL_SIZE, 0.3)
    write_simulation(star, simulation, simulation.poses)
    tables = read_tables(star)  # what else a real set has, and Scipion copies with each particle
    tables["particles"][["rlnCoordinateX", "rlnCoordinateY"]] = rng.integers(4000, size=(count, 2))
    tables["particles"]["rlnMicrographName"] = [f"movie_{row // 200:05d}.mrc" for row in range(count)]
    write_tables(star, tables)


def _row(name: str, direct: float, protocol: float, same: bool) -> dict[str, str]:
    seconds = {"Command line": direct, "Protocol": protocol, "Added": protocol - direct}
    return {"Job": name} | {key: f"{value:.1f}" for key, value in seconds.items()} | {"Same result": str(same)}


def measure(work: Path, count: int) -> list[dict[str, str]]:
    _simulate(star := work / "particles.star", count)
    example, stack = example_classes(CLASSES), work / "classes.mrcs"
    write_mrc(stack, example.images, example.pixel_size, "simulated classes", stack=True)
    numbers = np.random.default_rng(0).choice(CLASSES, count, p=example.population / example.population.sum()) + 1
    np.savetxt(work / "numbers.txt", numbers, "%d")
    rows = "".join(f"{number},{np.sum(numbers == number)}\n" for number in range(1, CLASSES + 1))
    (work / "pop.csv").write_text("class,pop\n" + rows)

    classes = {"stack": stack, "class_pixel_size": example.pixel_size, "numbers": work / "numbers.txt"}
    protocols = in_scipion("large_sets", work / "scipion", star=star, pixel_size=PIXEL_SIZE, **classes)
    dominant, _ = product("dominant", star, work / "dominant", "--threads", 1)
    options = "--metadata", work / "pop.csv", "--output", work / "apply", "--threads", 1
    apply = timed(sys.executable, "-m", "simplerobust", "cavg", "apply", stack, *options)
    maps = (mrcfile.read(Path(run, "dominant.mrc")) for run in (protocols["dominant"]["run"], work / "dominant"))
    kept = (read_summary(Path(run))["selected"] for run in (protocols["cavg_apply"]["run"], work / "apply"))
    return [
        _row("dominant", dominant.cpu, protocols["dominant"]["cpu"], np.array_equal(*maps)),
        _row("cavg apply", apply.cpu, protocols["cavg_apply"]["cpu"], np.array_equal(*kept)),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as folder:
        print_table(f"CPU seconds at {count:,} particles, on one thread", measure(Path(folder), count))
