"""How a refinement scales with threads. It needs only the core, which also runs on Python 3.12."""

import argparse
import os
import time
from dataclasses import replace

os.environ["OPENBLAS_NUM_THREADS"] = "1"

import numpy as np

from simplerobust.core.flex.estimator import find_dominant_state
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.particles import MemoryCache
from simplerobust.core.passes import Workers
from simplerobust.core.refine.half import HalfSet
from simplerobust.core.refine.references import starting_references
from simplerobust.core.refine.schedule import Refinement
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import Simulation, simulate_particles
from simplerobust.core.types import Array

FIELD, DIAMETER, GROUP = 256.0, 0.8, point_group("C1")
OPTIONS = FlexOptions("low_rank", 30, True, "local_linear", 2, 0, 4, None, "deconvolved", None, 0, 0, 0, True, "", 1, 6)


def seconds(data: Simulation, reference: Array, threads: int) -> tuple[float, float]:
    """Wall seconds of eight rounds from no poses, and of one search for states."""
    particles, halves = data.particles, []
    with Workers(threads) as workers:
        for half in (1, 2):
            own = replace(particles[np.arange(half - 1, len(particles), 2)], half=half)
            own.cache = MemoryCache(own.disc(40), own.spectra(np.arange(len(own)), own.disc(40)))
            halves.append(HalfSet(own, None, DIAMETER, GROUP, 0, workers))
        start = time.monotonic()
        references = starting_references(reference, FIELD / 40, DIAMETER)
        refinement = Refinement(halves, references, None, None, lambda *_: None, 8, workers, False)
        refinement.run(lambda state: None)
        aligned = time.monotonic()
        find_dominant_state(refinement.posed, refinement.standard, DIAMETER, GROUP, OPTIONS, workers)
        return aligned - start, time.monotonic() - aligned


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=20000)
    parser.add_argument("--box", type=int, default=128)
    parser.add_argument("--threads", type=int, nargs="+", default=[16, 8, 4, 2, 1])
    arguments, rng = parser.parse_args(), np.random.default_rng(0)
    molecule, pixel_size = Molecule.grow(rng), FIELD / arguments.box
    states = [render(molecule.atoms(degrees), arguments.box, pixel_size) for degrees in (0, 16)]
    for count, each in ((1200, [2]), (arguments.count, arguments.threads)):  # the first compiles the kernels
        data = simulate_particles(rng, states, [0.62, 0.38], count, pixel_size, 0.1 * (64 / arguments.box) ** 2)
        for threads in each:
            rounds, search = seconds(data, states[0] + states[1], threads)
            print(f"{count} particles, {threads} threads: rounds {rounds:.1f} s, search {search:.1f} s", flush=True)
