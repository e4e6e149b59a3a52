"""What SIMPLE's features and rules read from each image."""

import numpy as np

from simplerobust.core.cavg.primitives import LowPass, Regions, disc, otsu_foreground, square_means
from simplerobust.core.passes import Workers, partition
from simplerobust.core.types import Array

_SEGMENTATION_ANGSTROM = 30.0
_VARIANCE_ANGSTROM = 10.0
_FRAME = 8  # pixels
_BATCH_PIXELS = 2**18  # small enough for the processor's cache

MEASUREMENT = np.dtype(
    [
        ("invalid", bool),  # NaN or infinite pixels
        ("empty", bool),  # all pixels equal
        ("regions", int),  # of the foreground, without those that span the box
        ("displacement", float),  # of the farthest region, in mask radii
        ("off_centre", bool),  # it lies beyond the mask
        ("area", float),  # of the largest region, as a share of the mask
        ("outside", int),  # its pixels beyond the mask
        ("variance", float, 2),  # local, in the foreground and the background
        ("centre_to_edge", float),
        ("presence", float),
    ]
)


def _geometry(images: Array, pixel_size: float, radius: float, out: Array) -> None:
    box = images.shape[-1]
    inside = disc(box, radius)
    regions = Regions.of(otsu_foreground(LowPass(images, pixel_size, _SEGMENTATION_ANGSTROM).images), inside)
    kept = np.flatnonzero(2 * regions.reach <= box)
    farthest = np.zeros(len(images))
    np.maximum.at(farthest, regions.image[kept], regions.displacement[kept])
    by_area = kept[np.argsort(-regions.area[kept], kind="stable")]
    owners, first = np.unique(regions.image[by_area], return_index=True)
    out["regions"] = np.bincount(regions.image[kept], minlength=len(images))
    out["displacement"], out["off_centre"] = farthest / max(radius, 1), farthest > radius
    out["area"][owners] = regions.area[by_area[first]] / inside.sum()
    out["outside"][owners] = regions.outside[by_area[first]]


def _variances(images: Array, pixel_size: float) -> Array:
    smooth = LowPass(images, pixel_size, _VARIANCE_ANGSTROM)
    foreground = otsu_foreground(smooth.images).reshape(len(images), -1)
    variance = smooth.local_variance().reshape(foreground.shape)
    area = np.array([np.count_nonzero(mask) for mask in foreground])
    inside = np.einsum("ij,ij->i", variance, foreground.astype(np.float32))
    areas = np.column_stack([area, foreground.shape[1] - area])
    sums = np.column_stack([inside, variance.sum(1) - inside])
    return np.where(areas > 0, np.maximum(sums, 0) / np.maximum(areas, 1), 0)


def _contrasts(images: Array, radius: float, out: Array) -> None:
    def deviations(levels: Array, start: int, stop: int) -> Array:
        differences = images - levels.astype(np.float32)[:, None, None]
        return np.sqrt(square_means(np.square(differences, out=differences), start, stop))

    box, centre = images.shape[-1], images.shape[-1] // 2
    half = int(radius) if int(radius) < centre else int(0.45 * box)  # a mask that fills the box would leave no edge
    interior, frame = square_means(images, _FRAME, box - _FRAME)
    mean = frame + (interior - frame) * ((box - 2 * _FRAME) / box) ** 2
    inner, outer = deviations(mean, centre - half, centre + half)
    out["centre_to_edge"] = inner / (outer + 1e-9)
    core = square_means(images, centre - box // 5, centre + box // 5)[0]
    out["presence"] = (core - frame) / (deviations(frame, _FRAME, box - _FRAME)[1] + 1e-9)


def _measure(images: Array, pixel_size: float, radius: float) -> Array:
    out: Array = np.zeros(len(images), MEASUREMENT)
    low, high = images.min((1, 2)).astype(float), images.max((1, 2)).astype(float)
    out["invalid"] = ~((low > -1e30) & (high < 1e30))
    spans = np.subtract(high, low, out=np.zeros(len(images)), where=~out["invalid"])
    out["empty"] = ~out["invalid"] & (spans < 1e-30)
    rows = np.flatnonzero(spans >= 1e-30)
    if len(rows):
        # Each image is brought to a range of 1, so that no constant below depends on the intensity scale.
        images, found = images[rows], out[rows]
        edges = images[:, [0, -1]].mean((1, 2), float) + images[:, :, [0, -1]].mean((1, 2), float)
        images -= (edges / 2).astype(np.float32)[:, None, None]
        images *= (1 / spans[rows]).astype(np.float32)[:, None, None]
        _geometry(images, pixel_size, radius, found)
        found["variance"] = _variances(images, pixel_size) * spans[rows, None] ** 2
        _contrasts(images, radius, found)
        out[rows] = found
    return out


def measure_images(images: Array, pixel_size: float, mask_diameter: float, workers: Workers) -> Array:
    """One `MEASUREMENT` for each float32 image, in which protein is white."""
    radius = mask_diameter / (2 * pixel_size)
    batches = partition(np.arange(len(images)), _BATCH_PIXELS // images[0].size)
    return np.concatenate(
        list(workers.each(lambda rows: _measure(images[rows[0] : rows[-1] + 1], pixel_size, radius), batches))
    )
