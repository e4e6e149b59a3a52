"""The mask that a classification used, from its class averages."""

import numpy as np

from simplerobust.core.types import Array

_SAMPLE = 100
_USUAL = 0.85  # of the box


def estimate_mask_pixels(images: Array) -> float:
    """The diameter beyond which the images are flat. Without one, a generous mask: the gates reject what crosses it."""
    box = images.shape[-1]
    offsets = np.arange(box) - box // 2
    rings = np.hypot(offsets[:, None], offsets).round().astype(int).ravel()
    sizes, profiles = np.bincount(rings), []
    for image in images[:: -(-len(images) // _SAMPLE)]:
        if np.isfinite(image).all() and image.min() < image.max():
            pixels = image.ravel().astype(float)
            power = np.bincount(rings, (pixels - (np.bincount(rings, pixels) / sizes)[rings]) ** 2) / sizes
            profiles.append(power / (power.max() or 1))
    if not profiles:
        return _USUAL * box
    profile = np.median(profiles, axis=0)
    lively = np.flatnonzero(profile > 1e-3 * profile.max())
    masked = len(lively) and box // 8 < lively[-1] <= box // 2
    return 2.0 * lively[-1] if masked else _USUAL * box
