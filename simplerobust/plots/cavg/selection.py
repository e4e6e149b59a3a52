"""What the report and the figures both show of a selection."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image

from simplerobust.core.cavg.metrics import Confusion
from simplerobust.core.types import Array
from simplerobust.formats.cavg.classes import REJECTED_STACK, SELECTED_STACK
from simplerobust.formats.mrc import MrcFile

KEPT, REJECTED = "#0072b2", "#d55e00"
COLOURS = {
    "Classes kept": "#4d4d4d",
    "Particles kept": "#999999",
    "Good classes kept": KEPT,
    "Bad classes rejected": REJECTED,
    "Balanced accuracy": "#009e73",
}


def _thumbnail(image: Array, side: int) -> Array:
    finite = np.isfinite(image)
    if not finite.any():
        return np.zeros((side, side), np.uint8)
    image = np.where(finite, image, image[finite].min()).astype(float)
    image = (image - image.min()) * (255 / (np.ptp(image) or 1))
    return np.asarray(Image.fromarray(image.astype(np.uint8)).resize((side, side), Image.Resampling.BICUBIC))


def ranked(folder: Path, summary: dict[str, Any], side: int) -> list[dict[str, Any]]:
    """The classes, best first, each with a `picture` of uint8 that spans its own range."""
    pictured = []
    for state, name in (1, SELECTED_STACK), (0, REJECTED_STACK):
        file = MrcFile.open(folder / name)
        for at, record in enumerate(each for each in summary["classes"] if each["state"] == state):
            pictured.append(record | {"picture": _thumbnail(file.read(np.array([at]))[0], side)})
    return sorted(pictured, key=lambda each: (each["hard_reject"], -each["score"], each["class"]))


def threshold_scan(summary: dict[str, Any]) -> tuple[Array, dict[str, Array]]:
    """Thresholds, and shares at each. A hard reject is kept at no threshold."""
    classes = summary["classes"]
    scores = np.array([-np.inf if each["hard_reject"] else each["score"] for each in classes])
    seen = np.append(scores[np.isfinite(scores)], summary["threshold"])
    low, high = max(np.floor(seen.min() - 0.01), -4), min(np.ceil(seen.max() + 0.01), 4)
    thresholds = np.linspace(0, 1, 401) if summary["model_context"] == "general" else np.linspace(low, high, 401)
    keep = scores >= thresholds[:, None]
    curves = {"Classes kept": keep.mean(1)}
    if summary["n_particles"]:
        curves["Particles kept"] = keep @ np.array([each["pop"] or 0 for each in classes]) / summary["n_particles"]
    if "metrics" in summary:
        sure = [at for at, each in enumerate(classes) if each["manual_state"] in (0, 1)]
        good = np.array([classes[at]["manual_state"] == 1 for at in sure])
        counts = Confusion.of(keep[:, sure], good)
        curves |= {"Good classes kept": counts.recall} if good.any() else {}
        curves |= {} if good.all() else {"Bad classes rejected": counts.specificity}
        curves |= {"Balanced accuracy": counts.balanced_accuracy} if good.any() and not good.all() else {}
    return thresholds, curves
