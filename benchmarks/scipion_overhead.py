"""What FlexDominantRefine3D adds to the command line's time, on particles that Scipion imported from a STAR file.

Run the tests or the demo first, so that the kernels are compiled.
"""

from __future__ import annotations

import argparse
import os
import resource
import tempfile
import time
from pathlib import Path

import mrcfile
import numpy as np

from benchmarks.common import print_table, product
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.simulated import write_simulation
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.tests.scipion_home import scipion_environment

BOX, PIXEL_SIZE = 24, 9.0  # the protocol reads no pixels, so a small box only shortens the job


def _cpu() -> float:
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


def measure(work: Path, count: int) -> list[dict[str, str]]:
    os.environ |= scipion_environment(work / "scipion")
    from pwem.protocols import ProtImportParticles
    from pyworkflow.object import Pointer
    from pyworkflow.project import Manager

    from simplerobust.protocols.refine3d import FIXED_POSES, FlexDominantRefine3D

    rng, star = np.random.default_rng(0), work / "particles.star"
    molecule = Molecule.grow(rng)
    states = [render(molecule.atoms(degrees), BOX, PIXEL_SIZE) for degrees in (0, 30)]
    simulation = simulate_particles(rng, states, [0.6, 0.4], count, PIXEL_SIZE, 0.3)
    write_simulation(star, simulation, simulation.poses)
    tables = read_tables(star)  # what else a real set has, and Scipion copies with each particle
    tables["particles"][["rlnCoordinateX", "rlnCoordinateY"]] = rng.integers(4000, size=(count, 2))
    tables["particles"]["rlnMicrographName"] = [f"movie_{row // 200:05d}.mrc" for row in range(count)]
    write_tables(star, tables)

    project = Manager().createProject("overhead")
    os.chdir(project.path)
    microscope = {"voltage": 300, "sphericalAberration": 2.7, "amplitudeContrast": 0.1}
    source = project.newProtocol(
        ProtImportParticles, importFrom=3, starFile=str(star), samplingRate=PIXEL_SIZE, **microscope
    )
    project.launchProtocol(source, wait=True)
    direct, summary = product("dominant", star, work / "direct", "--threads", 1)
    rows = [{"Run": "Command line", "CPU s": f"{direct.cpu:.1f}", "Wall s": f"{direct.wall:.1f}"}]

    protocol = project.newProtocol(FlexDominantRefine3D, task=FIXED_POSES, numberOfThreads=1)
    protocol.inputParticles.copy(Pointer(source, extended="outputParticles"))
    for name in ("Protocol", "Continue, with the job done"):
        cpu, wall = _cpu(), time.monotonic()
        project.launchProtocol(protocol, wait=True)
        rows.append({"Run": name, "CPU s": f"{_cpu() - cpu:.1f}", "Wall s": f"{time.monotonic() - wall:.1f}"})
        assert protocol.isFinished(), protocol.getErrorMessage()
    maps = [mrcfile.read(path) for path in (protocol.outputVolumeDominant.getFileName(), work / "direct/dominant.mrc")]
    print(
        f"{summary['status']}: {len(protocol.outputParticlesDominant)} and {summary['dominant']['particles']} dominant "
        f"particles; the maps differ by {np.abs(maps[0] - maps[1]).max() / maps[1].max():.1e} of the highest value"
    )
    return rows


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=100_000)
    count = parser.parse_args().count
    with tempfile.TemporaryDirectory() as folder:
        print_table(f"{count} particles, one thread", measure(Path(folder), count))
