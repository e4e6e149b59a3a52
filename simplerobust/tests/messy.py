"""Simulations with one thing wrong."""

from dataclasses import replace

import numpy as np

from simplerobust.core.imaging.spectra import disc, to_images, to_spectra
from simplerobust.core.simulate.molecule import render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.tests.helpers import Simulated, image_rows

BOX, PIXEL = 48, 5.0


def simulated(folder, volumes, shares, count=2400, snr=0.2, seed=3, edit=None):
    """`volumes` are maps or atoms. `edit(simulation)` may change its arrays, or return another."""
    states = [volume if volume.ndim == 3 else render(volume, BOX, PIXEL) for volume in volumes]
    simulation = simulate_particles(np.random.default_rng(seed), states, shares, count, PIXEL, snr)
    return Simulated(folder, (edit and edit(simulation)) or simulation, states)


def some(simulation, share):
    return np.random.default_rng(7).random(len(simulation.images)) < share


def filtered(simulation, rows, gains):
    """With some images multiplied by `gains(samples)` in Fourier space."""
    samples, images = disc(BOX, BOX), simulation.images.copy()
    images[rows] = to_images(to_spectra(images[rows], samples) * np.float32(gains(samples)), samples)
    return replace(simulation, images=images)


def kept(data, output):
    return np.isin(np.arange(len(data.simulation.images)), image_rows(output / "dominant_particles.star"))


def codes(summary):
    return [concern["code"] for concern in summary["concerns"]]
