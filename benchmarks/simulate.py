"""FOLDER BOX COUNT SEED SNR: write a set of two states. It is a process of its own, which returns its memory."""

import sys
from pathlib import Path

import numpy as np

from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.simulated import write_simulation
from simplerobust.formats.star import read_tables, write_tables

if __name__ == "__main__":
    folder, (box, count, seed), snr = Path(sys.argv[1]), map(int, sys.argv[2:5]), float(sys.argv[5])
    folder.mkdir(parents=True, exist_ok=True)
    rng, pixel_size = np.random.default_rng(seed), 256 / box
    molecule = Molecule.grow(rng)
    states = [render(molecule.atoms(degrees), box, pixel_size) for degrees in (0, 24)]
    simulation = simulate_particles(rng, states, [0.6, 0.4], count, pixel_size, snr)
    write_simulation(folder / "posed.star", simulation, simulation.poses)
    tables = read_tables(folder / "posed.star")
    tables["particles"] = tables["particles"].filter(regex="^(?!rlnAngle|rlnOrigin)")
    write_tables(folder / "unaligned.star", tables)
    write_mrc(folder / "reference.mrc", np.mean(states, axis=0), pixel_size, "average of the states")
