"""Inputs for the plugin's tests, which run this in the engine's Python: ``FUNCTION FOLDER JSON_KEYWORDS``."""

import json
import sys
from pathlib import Path

import numpy as np

from simplerobust.core.imaging.spectra import to_images
from simplerobust.core.simulate.classes import example_classes
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.tests.helpers import BOX, PIXEL, Simulated


def particles(folder, degrees, shares, count, snr, box=BOX, pixel_size=PIXEL):
    molecule = Molecule.grow(np.random.default_rng(5))
    states = [render(molecule.atoms(angle), box, pixel_size) for angle in degrees]
    made = simulate_particles(np.random.default_rng(0), states, shares, count, pixel_size, snr)
    Simulated(folder, made, states)
    poses = {"rotations": made.poses.rotations, "shifts": made.poses.shifts}
    return {"states": states, "state": made.state, "defocus": made.defocus, "pixel_size": pixel_size} | poses


def classes(folder, **options):
    example = example_classes(**options)
    write_mrc(folder / "classes.mrcs", example.images, example.pixel_size, "simulated classes", stack=True)
    return {"good": example.good, "population": example.population, "pixel_size": example.pixel_size}


def as_read(folder, star):
    """What a job makes of a particle file."""
    file = read_particles(Path(star))
    return {"rotations": file.poses.rotations, "shifts": file.poses.shifts, "ctf": file.particles.ctf}


def half_sets(folder, star):
    return {"half": read_particles(Path(star)).table["rlnRandomSubset"]}


def phase_flipped(folder, star):
    given = read_particles(Path(star)).particles
    rows, samples = np.arange(len(given)), given.disc()
    signs = np.sign(given.transfer(rows, samples))
    images = to_images(given.spectra(rows, samples) * signs[:, None], samples)
    write_mrc(folder / "flipped.mrcs", images, given.pixel_size, "phase-flipped", stack=True)
    return {"flipped_share": np.mean(signs < 0)}


def subset(folder, star, rows):
    tables = read_tables(Path(star))
    write_tables(Path(star).with_name("subset.star"), tables | {"particles": tables["particles"].iloc[rows]})
    return {}


def in_float32(folder, star):
    """Debian's RELION cannot read float16, so give it the same rows over a float32 copy of the images."""
    file, tables = read_particles(Path(star)), read_tables(Path(star))
    write_mrc(folder / "images.mrcs", file.stacks.read(file.particles.ids), file.particles.pixel_size, "copy", True)
    tables["particles"]["rlnImageName"] = [f"{row + 1}@images.mrcs" for row in file.particles.ids]
    write_tables(folder / "particles.star", tables)
    return {}


if __name__ == "__main__":
    _, name, place, keywords = sys.argv
    np.savez(Path(place, "made.npz"), **globals()[name](Path(place), **json.loads(keywords)))
