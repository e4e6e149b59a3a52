"""A set of 2D classes or averages as a class job's input.

The plugin lists `ids`, `locations`, `pop`, `res` and the `manual` choice of ids. It says whether the set is `growing`,
and gives a `pixel_size`, which is that of a box of `box` pixels if it knows only the particles'.
"""

from pathlib import Path
from typing import Any

import numpy as np
lazy import pandas as pd

from simplerobust.formats.cavg.metadata import listed_classes
lazy from simplerobust.formats.mrc import write_mrc
lazy from simplerobust.formats.scipion.images import read_images
lazy from simplerobust.formats.star import write_tables

_MOST_IDS = 100_000


def pixel_size(classes: dict[str, Any], box: int) -> float:
    """Of the averages, which some programs make in a smaller box than the particles'."""
    return classes["pixel_size"] * (classes["box"] or box) / box


def overruled(settings: dict[str, Any], classes: dict[str, Any]) -> dict[str, str | None]:
    """The lists to keep and drop. Those of a growing set may name classes that are yet to come."""
    present = classes["ids"]
    ids = np.union1d(present, np.arange(_MOST_IDS * classes["growing"])).astype(int)
    given = [name for name in ("keep", "drop") if name in settings]
    lists = {name: ids[listed_classes(settings[name], ids, f"--{name}")] for name in given}
    return {name: ",".join(map(str, listed[np.isin(listed, present)])) or None for name, listed in lists.items()}


def write_classes(star: Path, classes: dict[str, Any]) -> dict[str, Any]:
    """Write what a class job reads, and return the other settings that it needs. Classes are numbered by their ids."""
    images, stack, metadata = read_images(classes["locations"]), star.with_suffix(".mrcs"), star.with_suffix(".csv")
    size = pixel_size(classes, images.shape[1])
    write_mrc(stack, images, size, "copied from a Scipion set", stack=True)
    names = [f"{number}@{stack}" for number in range(1, len(images) + 1)]
    write_tables(star, {"classes": pd.DataFrame({"rlnReferenceImage": names, "rlnClassNumber": classes["ids"]})})
    table = pd.DataFrame({"class": classes["ids"]} | {key: classes[key] for key in ("pop", "res") if any(classes[key])})
    if classes["manual"] is not None:
        table["manual_state"] = table["class"].isin(classes["manual"]).astype(int)
    table.to_csv(metadata, index=False)
    return {"pixel_size": size} | ({"metadata": metadata} if table.shape[1] > 1 else {})
