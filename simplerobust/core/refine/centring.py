"""Where each pick's molecule lies, before its orientation is known.

The global search tries few shifts. If picks are further off than those reach, each is first centred on its own, by
matching it with the reference's projection averaged over all views.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.project import project
from simplerobust.core.imaging.rotations import random_rotations
from simplerobust.core.imaging.spectra import Disc, translated
from simplerobust.core.particles import Particles, spread_rows
from simplerobust.core.passes import Workers, partition
from simplerobust.core.refine.noise import Noise
from simplerobust.core.types import Array

_F = np.float32
_WAVES = 4.0  # across the molecule; finer detail depends on the view
_REACH, _STEP = 0.45, 0.025  # of the diameter. Further out lie the neighbours.
_SAMPLE = 300
_DEVIATIONS = 0.015 * 1.2 ** np.arange(15)  # of the diameter
_CONTRASTS = 1.25 ** np.arange(-6, 3)  # over that of the best matches, which are biased high


@dataclass(frozen=True)
class _Matcher:
    samples: Disc
    template: Array  # (samples,), real
    noise: Noise
    shifts: Array  # (points, 2), pixels

    def __call__(self, particles: Particles, rows: Array, centres: Array) -> tuple[Array, Array]:
        """Each image's match with the template at each shift from its centre, and the template's power."""
        samples, whitening = self.samples, self.noise.whitening(particles.optics_group[rows], self.samples)
        amplitude = particles.transfer(rows, samples) * whitening * self.template
        data = translated(particles.spectra(rows, samples), samples, centres, amplitude * whitening)
        phase = 2 * np.pi / samples.box * (self.shifts @ samples.k).T.astype(_F)
        return data[:, 0] @ np.cos(phase) + data[:, 1] @ np.sin(phase), np.square(amplitude).sum(axis=1)

    def posterior(self, match: Array, power: Array, contrast: float, deviation: float) -> tuple[Array, float]:
        """Of the shifts, and the log likelihood of all images."""
        contrast = float(contrast)  # which, unlike NumPy's own, leaves the arrays in single precision
        prior = -np.square(self.shifts).sum(axis=1) / (2 * deviation**2)
        prior -= np.log(np.exp(prior).sum())
        log_odds = contrast * match + (prior.astype(_F) - contrast**2 / 2 * power[:, None])
        odds = np.exp(log_odds - (best := log_odds.max(axis=1, keepdims=True)))
        total = odds.sum(axis=1, keepdims=True)
        # A tenth of the picks may be empty.
        return odds / total, float(np.logaddexp(best + np.log(total), np.log(0.1)).sum())


def _centres(
    matcher: _Matcher, contrast: float, deviation: float, particles: Particles, rows: Array, at: Array
) -> Array:
    """`(n, 3)`: each image's expected centre, and its variance along an axis."""
    posterior = matcher.posterior(*matcher(particles, rows, at), contrast, deviation)[0]
    mean = posterior @ matcher.shifts
    return np.c_[at + mean, (posterior @ np.square(matcher.shifts) - np.square(mean)).mean(axis=1)]


def find_centres(
    particles: Particles, noise: Noise, reference: Array, diameter: float, given: Array | None, usual: float,
    workers: Workers,
) -> tuple[Array, float]:  # fmt: skip
    """Shifts `(n, 2)` about which to search, and the deviation about them, which is at least `usual` pixels.

    `given` are those of a 2D classification. They are used unless the images fit better without them.
    """
    lattice, pixels = Lattice(particles.disc(max(3, round(_WAVES / diameter))), 2.0), diameter * particles.box
    slices = project(lattice, lattice.transform(reference), random_rotations(np.random.default_rng(0), 64))
    template = lattice.samples.shell_means(slices[:, 0].mean(axis=0))[lattice.samples.shell]
    grid = _STEP * np.mgrid[-18:19, -18:19].reshape(2, -1).T
    matcher = _Matcher(lattice.samples, template, noise, pixels * grid[np.hypot(*grid.T) <= _REACH])
    rows, fits = spread_rows(len(particles), _SAMPLE), []
    starts = [np.zeros((len(particles), 2)), *([] if given is None or not given.any() else [given])]
    for start in starts:
        match, power = matcher(particles, rows, start[rows])
        contrasts = _CONTRASTS * max(float(np.median(match.max(axis=1) / (power + 1e-30))), 1e-30)
        contrast = max(contrasts, key=lambda value: matcher.posterior(match, power, value, 0.08 * pixels)[1])
        likelihoods = [matcher.posterior(match, power, contrast, value * pixels)[1] for value in _DEVIATIONS]
        fits.append((max(likelihoods), float(contrast), _DEVIATIONS[np.argmax(likelihoods)] * pixels))
    (_, contrast, deviation), start = max(zip(fits, starts, strict=True), key=lambda pair: pair[0][0])
    if deviation <= usual:
        return start, usual
    task, batches = partial(_centres, matcher, contrast, deviation), partition(np.arange(len(particles)), 256)
    found = np.concatenate(list(workers.map(task, particles, batches, lambda batch: (batch, start[batch]))))
    return found[:, :2], max(usual, float(np.sqrt(found[:, 2].mean())))
