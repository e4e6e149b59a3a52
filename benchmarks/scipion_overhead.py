"""What the protocols add to the command line's time, on particles that Scipion imported from a STAR file.

Run the tests or the demo first, so that the kernels are compiled.
"""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path
from typing import Any

import mrcfile
import numpy as np

from benchmarks.common import print_table, product, timed
from simplerobust.core.simulate.classes import example_classes
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.simulated import write_simulation
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.tests.scipion_home import scipion_environment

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


def _cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def _launched(protocol: Any) -> float:
    start = _cpu()
    protocol.getProject().launchProtocol(protocol, wait=True)
    assert protocol.isFinished(), protocol.getErrorMessage()
    return _cpu() - start


def _row(name: str, direct: float, protocol: float, same: bool) -> dict[str, str]:
    seconds = {"Command line": direct, "Protocol": protocol, "Added": protocol - direct}
    return {"Job": name} | {key: f"{value:.1f}" for key, value in seconds.items()} | {"Same result": str(same)}


def _dominant(work: Path, star: Path, particles: Any) -> dict[str, str]:
    from simplerobust.protocols.refine3d import FIXED_POSES, FlexDominantRefine3D

    direct, summary = product("dominant", star, work / "dominant", "--threads", 1)
    protocol = particles.getObjValue().getProject().newProtocol(FlexDominantRefine3D, task=FIXED_POSES)
    protocol.numberOfThreads.set(1)
    protocol.inputParticles.copy(particles)
    seconds = _launched(protocol)
    maps = map(mrcfile.read, (protocol.outputVolumeDominant.getFileName(), work / "dominant/dominant.mrc"))
    same = np.array_equal(*maps) and len(protocol.outputParticlesDominant) == summary["dominant"]["particles"]
    return _row("dominant", direct.cpu, seconds, same)


def _apply(work: Path, particles: Any) -> dict[str, str]:
    from pyworkflow.object import Pointer

    from simplerobust.plots.names import read_summary
    from simplerobust.protocols import CavgQualityApply

    example, source, stack = example_classes(CLASSES), particles.getObjValue(), work / "classes.mrcs"
    write_mrc(stack, example.images, example.pixel_size, "simulated classes", stack=True)
    shares = example.population / example.population.sum()
    numbers = np.random.default_rng(0).choice(CLASSES, len(particles.get()), p=shares) + 1
    (work / "pop.csv").write_text(
        "class,pop\n" + "".join(f"{n},{np.sum(numbers == n)}\n" for n in range(1, CLASSES + 1))
    )
    options = "--metadata", work / "pop.csv", "--output", work / "apply", "--threads", 1
    direct = timed(sys.executable, "-m", "simplerobust", "cavg", "apply", stack, *options)

    def show(item: Any) -> None:
        item.getRepresentative().setLocation(item.getObjId(), str(stack))
        item.getRepresentative().setSamplingRate(example.pixel_size)

    classes = source._createSetOfClasses2D(particles)
    classes.classifyItems(lambda item, number: item.setClassId(number), show, iter(numbers.tolist()), doClone=False)
    source._defineOutputs(outputClasses=classes)
    source._store()
    protocol = source.getProject().newProtocol(CavgQualityApply)
    protocol.inputClasses.copy(Pointer(source, extended="outputClasses"))
    seconds = _launched(protocol)
    same = sorted(protocol.outputClasses.getIdSet()) == read_summary(work / "apply")["selected"]
    return _row("cavg apply", direct.cpu, seconds, same)


def measure(work: Path, count: int) -> list[dict[str, str]]:
    os.environ |= scipion_environment(work / "scipion")
    from pwem.protocols import ProtImportParticles
    from pyworkflow.object import Pointer
    from pyworkflow.project import Manager

    _simulate(star := work / "particles.star", count)
    project = Manager().createProject("overhead")
    os.chdir(project.path)
    optics = {"samplingRate": PIXEL_SIZE, "voltage": 300, "sphericalAberration": 2.7, "amplitudeContrast": 0.1}
    _launched(source := project.newProtocol(ProtImportParticles, importFrom=3, starFile=str(star), **optics))
    particles = Pointer(source, extended="outputParticles")
    return [_dominant(work, star, particles), _apply(work, particles)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as folder:
        print_table(f"CPU seconds at {count:,} particles, on one thread", measure(Path(folder), count))
