"""Puts any set of class averages in one frame: protein white, solvent at zero, and the particle of one size."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simplerobust.core.types import Array

SIDE = 64  # pixels across the frame
RADIUS = 15.0  # of the set's typical particle, in pixels of the frame
_SURVEY_SIDE = 32
_BATCH_PIXELS = 2**18


def distances(side: int) -> Array:
    """Of each pixel from the centre."""
    steps = np.arange(side, dtype=np.float32) - side // 2
    return np.hypot(steps[:, None], steps)


_RING = np.rint(distances(SIDE)).astype(int)
_IN_RING = (_RING.reshape(-1, 1) == np.arange(_RING.max() + 1)).astype(np.float32)
_INNER_RINGS = 19  # no mask is looked for inside these


def _ring_means(images: Array, weights: Array | None = None) -> Array:
    if weights is None:
        return images.reshape(len(images), -1) @ _IN_RING / _IN_RING.sum(axis=0)
    return _ring_means(images * weights) / (_ring_means(weights) + 1e-5)


def without_rings(images: Array, weights: Array | None = None) -> Array:
    """Images in the frame, less each ring's mean. That holds the edge of a mask and the ring of neighbours."""
    return images - _ring_means(images, weights)[:, _RING]


def _resampler(box: int, side: int, step: float, blur: float = 0.0) -> Array:
    """The matrix `(side, box)` that samples a row every `step` pixels about its centre, without aliasing.

    The row is a cosine series, so it continues past its ends as its mirror image. `blur` is in steps.
    """
    orders = np.arange(min(box, int(np.ceil(box / step))))
    at = (np.arange(side) - side // 2) * step + box // 2
    target, source = (np.cos(np.pi / box * np.outer(x + 0.5, orders)) for x in (at, np.arange(box)))
    gain = np.where(orders, 2, 1) / box * np.exp(-((np.pi * orders / box * step * blur) ** 2) / 2)
    return ((target * gain) @ source.T).astype(np.float32)


def _levelled(images: Array) -> Array:
    """With a range of one, and zero for the mean of the corners."""
    box = images.shape[-1]
    values = np.array(images, float)  # single precision could overflow
    values -= values[:, distances(box) > box / 2].mean(axis=1)[:, None, None]
    values /= np.ptp(values, axis=(1, 2))[:, None, None]
    return values.astype(np.float32)


def _resampled(images: Array, rows: Array, matrix: Array) -> Array:
    size = max(_BATCH_PIXELS // images.shape[-1] ** 2, 1)
    return np.concatenate(
        [matrix @ _levelled(images[rows[i : i + size]]) @ matrix.T for i in range(0, len(rows), size)]
    )


@dataclass(frozen=True)
class Frame:
    sign: float  # −1 if protein is dark
    radius: float  # of the typical particle, over the box

    @staticmethod
    def survey(images: Array, rows: Array, sign: float | None = None) -> Frame:
        """From small, smooth copies of the images in `rows`, which vote on the sign unless it is given."""
        box = images.shape[-1]
        shrink = _resampler(box, _SURVEY_SIDE, box / _SURVEY_SIDE, blur=0.8)
        small = _resampled(images, rows, shrink)
        r = distances(_SURVEY_SIDE) / _SURVEY_SIDE
        small = small[:, r < 0.5].astype(float)
        r = r[r < 0.5]
        # Protein lies in the middle, and stands further above the solvent than anything sinks below it.
        standard = (small - small.mean(axis=1, keepdims=True)) / (small.std(axis=1, keepdims=True) + 1e-12)
        votes = np.tanh((standard**3).mean(axis=1)) - 2 * (standard * (r - r.mean()) / r.std()).mean(axis=1)
        sign = sign or (1.0 if votes.sum() >= 0 else -1.0)
        small *= sign
        body = np.clip(small / np.maximum(small.max(axis=1, keepdims=True), 1e-12) - 0.25, 0, 0.25) + 1e-9
        radii = np.sqrt(2 * (body @ r**2) / body.sum(axis=1))
        # Cluttered classes say little about the particle's size, and a few extreme ones must say nothing.
        weights = (body @ (r < 0.4) / body.sum(axis=1)) ** 8 + 1e-9
        order = np.argsort(radii)
        ranks = (np.cumsum(weights[order]) - weights[order] / 2) / weights.sum()
        radius = np.interp(np.linspace(0.3, 0.7, 9), ranks, radii[order]).mean()
        return Frame(sign, float(np.clip(radius, 0.06, 0.45)))

    def place(self, images: Array, rows: Array) -> Array:
        """`(rows, SIDE, SIDE)` copies of usable images."""
        box = images.shape[-1]
        zoom = _resampler(box, SIDE, self.radius * box / RADIUS)
        return self.sign * _resampled(images, rows, zoom)

    def field_radius(self, placed: Array) -> float:
        """How far from the centre of the frame the images hold data: up to the box's edge, or a circular mask's."""
        variation = np.median(_ring_means(np.abs(without_rings(placed))), axis=0)
        # Resampling leaves ripples of up to 0.003 outside a mask. The quietest real solvent varies by 0.013.
        live = np.minimum.accumulate(np.clip((variation[_INNER_RINGS:] - 0.003) / 0.005, 0, 1))
        mask = _INNER_RINGS + live.sum() - 2
        return float(min(mask, 0.47 * RADIUS / self.radius, SIDE / 2 - 2))
