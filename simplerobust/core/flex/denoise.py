"""Shrinking an estimate of the modes towards zero, where and at which resolution it is only noise."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from simplerobust.core.imaging.volumes import along_axes, filtered, forward, shell_products
from simplerobust.core.types import Array

_NEIGHBOURHOOD = 0.05  # of the molecule's diameter: the Gaussian over which local power is averaged
_LEAST_GAIN = 0.03  # keeps a mode that has not found its signal yet from vanishing


@dataclass(frozen=True)
class Denoiser:
    """A mask and a filter for each mode. It is linear, so it can be applied to other estimates too."""

    masks: Array
    gains: Array

    def __call__(self, modes: Array) -> Array:
        return filtered(modes * self.masks, self.gains)


def _shell_gains(modes: Array, noise: Array) -> Array:
    total, false = (
        ndimage.gaussian_filter1d(np.array([shell_products(t, t) for t in forward(volumes)]), 0.8, mode="nearest")
        for volumes in (modes, noise)
    )
    return np.clip(1 - false / (total + 1e-300), _LEAST_GAIN, 1)


def fit_denoiser(modes: Array, noise: Array, envelope: Array, diameter: float) -> Denoiser:
    """Wiener gains by shell and by place. `noise` is a sample of the noise in `modes`.

    Most motions are local. Keeping a mode only where its power exceeds the noise's removes most
    of the noise, which no filter by resolution can do.
    """
    box = modes.shape[-1]
    gains = _shell_gains(modes * envelope, noise * envelope)
    offsets = (np.arange(box)[:, None] - np.arange(box)) / (box * diameter * _NEIGHBOURHOOD)
    smoothing = np.exp(-(offsets**2) / 2) / np.exp(-(offsets[box // 2] ** 2) / 2).sum()
    local = along_axes(smoothing, np.square(filtered(modes * envelope, gains)))
    level = np.square(filtered(noise * envelope, gains)).sum(axis=(1, 2, 3), keepdims=True) / np.square(envelope).sum()
    masks = envelope * np.clip(1 - level / (local + np.float32(1e-30)), 3 * _LEAST_GAIN, 1)
    return Denoiser(masks, _shell_gains(modes * masks, noise * masks))
