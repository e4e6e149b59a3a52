"""Images that show a molecule's size, for the wizard of the mask's diameter."""

from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.imaging.masks import estimate_diameter, is_inverted
from simplerobust.formats.scipion.classes import pixel_size
from simplerobust.formats.scipion.images import read_image, read_volume


def write_preview(path: Path, **source: dict[str, Any]) -> None:
    """Write the images, their pixel size and a first diameter in Å, from one of the keywords below."""
    ((kind, given),) = source.items()
    share, size = 0.8, given["pixel_size"]
    if kind == "volume":
        volume = read_volume(given["location"])
        volume = -volume if is_inverted(volume) else volume
        images, share = [volume.sum(axis) for axis in range(3)], estimate_diameter(volume)
    elif kind == "classes":
        images = [read_image(location) for location in given["locations"]]
        size = pixel_size(given, len(images[0]))
    else:
        images = [np.mean([read_image(location) for location in given["locations"]], axis=0)]
    np.savez(path, images=images, pixel_size=size, diameter=share * len(images[0]) * size)
