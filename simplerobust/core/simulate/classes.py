"""Labelled sets of class averages: views of one molecule, and the junk that 2D classification leaves beside them.

Nothing is aligned or classified here. Each average is drawn as its cause would leave it: a mean over poses that agree
or do not, with the noise that its population leaves. Lengths are in particle radii and frequencies in cycles per
particle diameter.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import fft

from simplerobust.core.imaging.rotations import random_rotations
from simplerobust.core.simulate.shapes import BUILDS, random_shape
from simplerobust.core.types import Array

# Each kind of junk, and how common it is.
JUNK = {
    "misaligned": 4.0,
    "overfitted": 3.0,
    "sparse": 2.0,
    "ice": 2.0,
    "neighbour": 2.0,
    "fragment": 1.0,
    "edge": 0.7,
    "streaks": 0.5,
    "off_centre": 0.7,
    "noise": 0.4,
}


def _spread(rng: np.random.Generator, low: float, high: float) -> float:
    """Uniform in the logarithm."""
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


@dataclass(frozen=True)
class Conditions:
    """What the classes of one set share: the sample, the box, and the habits of the program."""

    box: int = 64
    build: str = "globular"
    diameter: float = 140.0  # Å
    filling: float = 0.55  # the particle's diameter over the box
    mask: float | None = 0.9  # the mask's diameter over the box
    reach: float = 14.0  # the frequency to which a typical good class is resolved
    noise: float = 0.03  # left in a typical good class, over the particle's height
    halo: float = 0.7  # the share of the lowest frequencies that the microscope loses
    filtered: bool = True  # whether each class is cut off at its own resolution
    crowding: float = 0.0  # the height of the ring of neighbours, averaged over directions
    wander: float = 0.06  # how far good classes lie from the centre
    variety: float = 0.05  # how much good classes differ in size
    unevenness: float = 0.1  # and in resolution

    @staticmethod
    def draw(rng: np.random.Generator) -> Conditions:
        filling, reach = rng.uniform(0.3, 0.8), _spread(rng, 5.5, 26)
        return Conditions(
            box=int(rng.choice([64, 80, 96] if filling > 0.45 else [96, 128])),
            build=str(rng.choice(BUILDS, p=[0.3, 0.13, 0.14, 0.14, 0.08, 0.12, 0.09])),
            diameter=reach * _spread(rng, 6, 20),
            filling=filling,
            mask=min(filling * rng.uniform(1.1, 1.9), 0.97) if rng.random() < 0.6 else None,
            reach=reach,
            noise=_spread(rng, 0.015, 0.1),
            halo=rng.uniform(0.2, 1),
            filtered=rng.random() < 0.7,
            crowding=rng.uniform(0, 0.35) * (rng.random() < 0.3),
            wander=_spread(rng, 0.02, 0.14),
            variety=_spread(rng, 0.01, 0.15),
            unevenness=_spread(rng, 0.06, 0.25),
        )


@dataclass(frozen=True)
class ClassSet:
    images: Array  # (n, box, box), protein white
    pixel_size: float  # Å
    mask_diameter: float  # Å
    population: Array
    resolution: Array  # Å
    kind: list[str]  # "good" or a key of `JUNK`

    @property
    def good(self) -> Array:
        return np.array(self.kind) == "good"


@dataclass(frozen=True)
class _Class:
    """A class before the microscope and the noise. Population and reach are relative to a typical good class."""

    signal: Array
    population: float
    reach: float
    lumps: float = 0.0  # the height of noise that alignment has locked in, over the whole box
    grain: float = 0.0  # the height of fine noise, beyond what the population explains


class _Painter:
    """Draws the classes of one set. Each kind of class is a method."""

    def __init__(self, rng: np.random.Generator, conditions: Conditions) -> None:
        self.rng, self.conditions = rng, conditions
        box = conditions.box
        self.radius = conditions.filling * box / 2  # pixels
        self.y, self.x = (np.mgrid[:box, :box] - box // 2) / self.radius
        self.r = np.hypot(self.x, self.y)
        self.k = 2 * self.radius * np.hypot(fft.fftfreq(box)[:, None], fft.rfftfreq(box))
        self.ordered, self.belt = random_shape(rng, conditions.build)
        self.height = 1.0
        self.height = float(np.mean([self._low_pass(self._view(), 4).max() for _ in range(3)]))

    def _low_pass(self, image: Array, reach: float) -> Array:
        return self._filter(image, np.exp(-np.square(self.k / reach)))

    def _filter(self, image: Array, gain: Array) -> Array:
        return fft.irfft2(fft.rfft2(image) * gain, image.shape)

    def _field(self, gain: Array) -> Array:
        """Gaussian noise of unit variance."""
        field = self._filter(self.rng.standard_normal(self.r.shape), gain)
        return field / field.std()

    def _place(self, distance: float) -> Array:
        angle = self.rng.uniform(0, 2 * np.pi)
        return distance * np.array([np.cos(angle), np.sin(angle)])

    def _view(self, turn: float = 0.0, slip: float = 0.0, size: float = 1.0, at: Array | None = None) -> Array:
        """The mean projection over poses that scatter by about `turn` radians and `slip`."""
        rng, box = self.rng, self.conditions.box
        beads = np.vstack([self.ordered, self.belt + rng.normal(0, 0.1, self.belt.shape)])
        poses = 8 if turn else 1
        left, _, right = np.linalg.svd(np.eye(3) + np.cross(np.eye(3), rng.normal(0, turn, (poses, 1, 3))))
        points = beads @ (random_rotations(rng, 1) @ left @ right)[:, :, :2] * size + rng.normal(0, slip, (poses, 1, 2))
        centre = rng.normal(0, self.conditions.wander, 2) if at is None else at
        x, y = np.rint((points.reshape(-1, 2) + centre) * self.radius + box // 2).astype(int).T
        inside = (np.minimum(x, y) >= 0) & (np.maximum(x, y) < box)
        return np.bincount((y * box + x)[inside], minlength=box**2).reshape(box, box) * size**3 / (poses * self.height)

    def _ball(self, at: Array, size: float) -> Array:
        angle, stretch = self.rng.uniform(0, np.pi), _spread(self.rng, 1, 1.6)
        along, across = self._axes(angle, at)
        square = (along / (size * stretch)) ** 2 + (across * stretch**0.5 / size) ** 2
        return np.sqrt(np.clip(1 - square, 0, 1)) if self.rng.random() < 0.5 else np.exp(-2 * square)

    def _axes(self, angle: float, at: Array) -> tuple[Array, Array]:
        x, y = self.x - at[0], self.y - at[1]
        return x * np.cos(angle) + y * np.sin(angle), y * np.cos(angle) - x * np.sin(angle)

    def _smear(self, size: float = 1.0) -> Array:
        """Particles in poses that disagree, mottled by the noise that was aligned instead."""
        rng = self.rng
        blur = self._low_pass(self._view(_spread(rng, 0.25, 1.5), rng.uniform(0.06, 0.2), size), rng.uniform(3, 6))
        return blur * (1 + rng.uniform(0.02, 0.15) * self._field(np.exp(-((self.k / rng.uniform(3, 7)) ** 2))))

    def good(self) -> _Class:
        rng = self.rng
        population = rng.lognormal(0, 0.6)
        view = self._view(_spread(rng, 0.01, 0.09), 0.01, rng.lognormal(0, self.conditions.variety))
        if rng.random() < 0.15:
            view += rng.uniform(0.05, 0.25) * self._ball(self._place(rng.uniform(0.9, 1.8)), rng.uniform(0.4, 0.8))
        return _Class(
            view, population, population**0.2 * rng.lognormal(0, self.conditions.unevenness), _spread(rng, 0.008, 0.04)
        )

    def misaligned(self) -> _Class:
        rng = self.rng
        smear = self._smear(rng.uniform(0.8, 1.1))
        if rng.random() < 0.5:
            peak = rng.uniform(0.3, 0.55) * min(self.conditions.reach, 16)
            speckle = self._field(np.exp(-((2.5 * (self.k / peak - 1)) ** 2)))
            smear += smear.max() * rng.uniform(0.03, 0.14) * speckle * np.exp(-((self.r / rng.uniform(0.8, 1.3)) ** 2))
        return _Class(smear, rng.lognormal(-0.7, 0.7), rng.uniform(0.35, 0.75), _spread(rng, 0.01, 0.08))

    def overfitted(self) -> _Class:
        rng = self.rng
        smear = self._smear() * rng.uniform(0.5, 1)
        return _Class(smear, rng.lognormal(-2.3, 0.9), rng.uniform(0.3, 0.6), rng.uniform(0.1, 0.3))

    def sparse(self) -> _Class:
        rng = self.rng
        grain = max(rng.uniform(0.1, 0.35), 4 * self.conditions.noise)
        return _Class(self._view(0.15, 0.05), rng.lognormal(-3, 0.7), rng.uniform(0.4, 0.8), 0.05, grain)

    def ice(self) -> _Class:
        rng = self.rng
        image = self._ball(self._place(rng.uniform(0, 0.5)), _spread(rng, 0.2, 1.5)) * _spread(rng, 1, 3)
        for _ in range(rng.integers(3)):
            image += self._ball(self._place(rng.uniform(0.4, 1.4)), _spread(rng, 0.2, 1)) * rng.uniform(-1, 2)
        image += self._smear() * rng.uniform(0, 0.7)
        return _Class(image, rng.lognormal(-1.3, 1), rng.uniform(0.3, 0.9), _spread(rng, 0.01, 0.1))

    def neighbour(self) -> _Class:
        rng = self.rng
        rim = (self.conditions.mask or 0.9) / self.conditions.filling
        other = self._view(0.4, 0.1, rng.uniform(0.6, 1), self._place(rng.uniform(1.2, max(min(rim, 2.3), 1.4))))
        image = self._view(_spread(rng, 0.15, 0.8), 0.08) + other * rng.uniform(0.8, 2)
        return _Class(image, rng.lognormal(-1.2, 0.7), rng.uniform(0.3, 0.7), _spread(rng, 0.015, 0.08))

    def fragment(self) -> _Class:
        rng = self.rng
        size = rng.uniform(0.4, 0.75)
        image = self._view(_spread(rng, 0.25, 1), 0.07, size) / size + self._smear() * rng.uniform(0.1, 0.5)
        return _Class(image, rng.lognormal(-1, 0.7), rng.uniform(0.4, 0.8), _spread(rng, 0.01, 0.06))

    def edge(self) -> _Class:
        rng = self.rng
        distance = self._axes(rng.uniform(0, 2 * np.pi), self._place(rng.uniform(0, 0.8)))[0] / rng.uniform(0.1, 0.5)
        image = np.exp(-(distance**2)) + rng.uniform(0, 0.7) * np.tanh(distance)
        return _Class(image * _spread(rng, 0.7, 2), rng.lognormal(-1.5, 1), rng.uniform(0.3, 0.8), 0.03)

    def streaks(self) -> _Class:
        rng = self.rng
        along = self._axes(rng.uniform(0, np.pi), np.zeros(2))[0]
        waves = sum(np.cos(np.pi * rng.uniform(3, 10) * along + rng.uniform(0, 7)) for _ in range(3))
        patch = self._ball(self._place(rng.uniform(0, 1)), rng.uniform(0.8, 2))
        image = self._smear() * rng.uniform(0.2, 0.8) + patch * (0.3 + rng.uniform(0.15, 0.4) * waves)
        return _Class(image, rng.lognormal(-3, 1), rng.uniform(0.7, 1.1), 0.06)

    def off_centre(self) -> _Class:
        rng = self.rng
        image = self._view(_spread(rng, 0.03, 0.4), 0.03, at=self._place(rng.uniform(0.8, 1.4)))
        return _Class(image, rng.lognormal(-1, 0.7), rng.uniform(0.5, 1), _spread(rng, 0.01, 0.06))

    def noise(self) -> _Class:
        rng = self.rng
        lumps, grain = rng.uniform(0.01, 0.15, 2)
        return _Class(self._smear() * rng.uniform(0, 0.15), rng.lognormal(-1.5, 1), rng.uniform(0.2, 0.5), lumps, grain)

    def develop(self, drawn: _Class) -> Array:
        """The image that the program writes."""
        rng, conditions = self.rng, self.conditions
        reach = conditions.reach * drawn.reach
        neighbours = conditions.crowding * np.exp(-(((self.r - 2.1) / 0.5) ** 2))
        neighbours = neighbours * (1 + 0.3 * self._field(np.exp(-((self.k / 1.2) ** 2))))
        transfer = (1 - conditions.halo * np.exp(-((self.k / 0.6) ** 2))) * np.exp(-((self.k / reach) ** 2))
        image = self._filter(drawn.signal + neighbours, transfer)
        height = 1 - 0.4 * conditions.halo
        colour = 1 / np.sqrt(1 + (self.k / 3) ** 2) + 0.3
        noise = self._field(colour) * conditions.noise / max(drawn.population, 0.05) ** 0.5
        if conditions.filtered:
            noise = self._filter(noise, 1 / (1 + (self.k / reach) ** 6))
        lumpy = np.exp(-((self.k / rng.uniform(3, 8)) ** 2)) / (1 + self.k / 2)
        image += height * (noise + drawn.lumps * self._field(lumpy))
        if drawn.grain:
            # Alignment locks in most noise where the reference is strong.
            locked = 1 + rng.uniform(0, 1.2) * np.exp(-((self.r / 1.1) ** 4))
            grain = self._field(np.exp(-((self.k / rng.uniform(10, 30)) ** 2)))
            image += height * drawn.grain * grain * locked / locked.max() ** 0.5
        if conditions.mask:
            beyond = (self.r * self.radius - conditions.mask * conditions.box / 2) / 4 + 0.5
            image *= (1 + np.cos(np.pi * np.clip(beyond, 0, 1))) / 2
        return image


def simulate_classes(rng: np.random.Generator, conditions: Conditions, count: int, good_share: float) -> ClassSet:
    """`count` classes in random order. Each set has its own mixture of junk."""
    good = round(count * good_share)
    junk = rng.choice(list(JUNK), count - good, p=rng.dirichlet(list(JUNK.values())))
    kinds = [str(kind) for kind in rng.permutation(["good"] * good + list(junk))]
    painter = _Painter(rng, conditions)
    drawn = [getattr(painter, kind)() for kind in kinds]
    width = conditions.diameter / conditions.filling
    # Programs report the resolution of a Fourier shell, so many classes share a value.
    reach = conditions.reach * np.array([each.reach for each in drawn]) * rng.lognormal(0, 0.12, count)
    shells = np.clip(np.rint(reach / conditions.filling), 2, conditions.box // 2)
    return ClassSet(
        np.array([painter.develop(each) for each in drawn], np.float32),
        width / conditions.box,
        width * (conditions.mask or 0.9),
        np.ceil([1000 * each.population for each in drawn]).astype(int),
        width / shells,
        kinds,
    )


def example_classes(count: int = 24, box: int = 64, seed: int = 0, good_share: float = 0.5) -> ClassSet:
    """A small labelled set, as from an ordinary RELION job."""
    return simulate_classes(np.random.default_rng(seed), Conditions(box=box), count, good_share)
