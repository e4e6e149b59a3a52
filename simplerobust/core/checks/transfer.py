"""Whether the stated CTF is the images' own."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from simplerobust.core.checks.sample import Sample
from simplerobust.core.particles import Particles
from simplerobust.core.passes import Workers
from simplerobust.core.types import Array

_F = np.float32
_DEFOCUS_FACTORS = (0.1, 0.17, 0.25, 0.35, 0.5, 0.65, 0.8, 1.25, 1.5, 2, 3, 4, 6)
_TURNS = 1.5  # of the phase: the third zero
_MOST_SHELLS = 64
_BETTER, _CLOSE, _SURE = 1.02, 0.9, 50.0  # of the log likelihood that the stated CTF explains: ratios, and a gain
_CLEAR_RINGS, _RINGS_AGREE = 8.0, 0.4  # deviations, and a share of those


@dataclass(frozen=True)
class Rival:
    """A CTF that fits better than the stated one."""

    kind: str  # flipping, defocus, phase or shuffled
    factor: float  # on the defocus
    stated: str  # flipped or raw: what the images were taken for


Key = tuple[str, float]  # a rival's kind and factor
_STATED = "defocus", 1.0


def reach(particles: Particles) -> int:
    """The shell up to which a CTF has shown enough of itself."""
    per_square = float(np.median(np.abs(particles.ctf[:, 0] + particles.ctf[:, 2]))) / 2
    return int(min(_MOST_SHELLS, np.sqrt(_TURNS / (per_square + 1e-12))))


def _transfers(sample: Sample) -> Iterator[tuple[Key, Array]]:
    particles, disc, rows = sample.particles, sample.lattice.samples, np.arange(len(sample.particles))

    def changed(factor: float, turns: float = 0) -> Array:
        ctf = particles.ctf * np.array([factor] * 3 + [1] * 4, _F) + np.array([0, 0, 0, 0, turns, 0, 0], _F)
        return replace(particles, ctf=ctf).transfer(rows, disc)

    yield _STATED, sample.transfer
    yield from ((("defocus", factor), changed(factor)) for factor in _DEFOCUS_FACTORS)
    yield ("phase", 1), changed(1, 0.25)
    yield ("shuffled", 1), np.ones_like(sample.transfer)
    optics = particles.optics
    flipped = np.ones(particles.optics_group.max() + 1, bool) if optics.flipped is None else ~optics.flipped
    yield ("flipping", 1), replace(particles, optics=replace(optics, flipped=flipped)).transfer(rows, disc)


def _ripples(power: Array) -> Array:
    """What is left of `(n, shells)` spectra without their smooth fall, weighted by the shells' sizes."""
    shells = np.arange(min(5, power.shape[1] - 4), power.shape[1])
    smooth = np.linalg.qr(np.vander(np.log(shells), 4) * np.sqrt(shells)[:, None])[0]
    values = power[:, shells] * np.sqrt(shells)
    return values - values @ smooth @ smooth.T


def _sums(sample: Sample) -> dict[Key, tuple[Array, Array]]:
    """For each CTF: by shell, its projections' match with the images and their power; and the same of its rings."""
    disc, sums = sample.lattice.samples, {}
    match, power = (sample.images * sample.slices).sum(axis=1), np.square(sample.slices).sum(axis=1)
    found = disc.shell_means(np.square(sample.images).sum(axis=1)) / (disc.shell_means(sample.whitening**2) + 1e-30)
    found = _ripples(np.log(found.astype(float) + 1e-300))
    for key, transfer in _transfers(sample):
        square = np.square(transfer)
        terms, rings = (
            (np.einsum("ns,ns->s", *pair) for pair in ((transfer, match), (square, power))),
            _ripples(disc.shell_means(square)),
        )
        by_shell = np.array([np.bincount(disc.shell, term) for term in terms])
        sums[key] = by_shell, np.array([np.vdot(found, rings), np.vdot(rings, rings) * found.var()])
    return sums


def better_ctf(samples: list[Sample], workers: Workers) -> Rival | None:
    """A CTF that explains the images better from the other half's map, whose shells may take any scale and sign.

    A wrong CTF leaves a map that is right but for those. Poses that were fitted under it favour it, though, so in a
    close contest the images' Thon rings decide, which need no map.
    """
    one, other = workers.both(_sums, samples)
    particles, explained, rings = samples[0].particles, {}, {}
    # Well before the first zero, all CTFs are alike but for their amplitude contrast, which is never well known.
    first = round(0.4 * reach(particles))
    for key in one:
        (match, power), (ring_match, ring_power) = (a + b for a, b in zip(one[key], other[key], strict=True))
        explained[key] = float((match**2 / (2 * power + 1e-30))[first:].sum())
        if key[0] == "defocus":
            rings[key] = float(ring_match / np.sqrt(ring_power + 1e-30))
    stated, by_rings = explained.pop(_STATED), max(rings, key=rings.__getitem__)
    best = max(explained, key=explained.__getitem__)
    has_rings = reach(particles) <= samples[0].lattice.samples.radius and rings[by_rings] > _CLEAR_RINGS
    if has_rings and rings[_STATED] < _RINGS_AGREE * rings[by_rings] and explained[best] > _CLOSE * stated:
        best = by_rings
    elif explained[best] < max(_BETTER * stated, stated + _SURE):
        return None
    return Rival(*best, "raw" if particles.optics.flipped is None else "flipped")
