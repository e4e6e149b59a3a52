"""A set of 2D classes or averages as a class job's input, and its decisions as new sets."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeAlias

from pwem import objects
from pyworkflow.object import Float, Integer, Object

from simplerobust.errors import InputError

Classes: TypeAlias = objects.SetOfClasses2D | objects.SetOfAverages
Decisions = dict[int, dict[str, Any]]  # the rows of a job's summary, by class id


@dataclass(frozen=True)
class Average:
    id: int
    location: tuple[int, str] | None
    enabled: bool
    pop: int | None  # of enabled members
    res: float | None


def averages(classes: Classes) -> list[Average]:
    found = []
    for item in classes.iterItems():
        members = isinstance(item, objects.Class2D)
        image = item.getRepresentative() if members else item
        location = image.getLocation() if image is not None and image.getFileName() else None
        size = item.getSize() and item.getSize() - len(item.getUniqueValues("id", "NOT enabled")) if members else None
        resolution = item.getAttributeValue("_rlnEstimatedResolution")
        found.append(Average(item.getObjId(), location, item.isEnabled(), size, resolution))
    return found


def pixel_size(classes: Classes, box: int) -> float:
    """Of the averages, which some programs make in a smaller box than the particles'."""
    size = classes.getSamplingRate() if isinstance(classes, objects.SetOfAverages) else None
    if isinstance(classes, objects.SetOfClasses2D):
        item = next(item for item in classes.iterItems() if item.hasRepresentative())
        images = item if item.getSamplingRate() else classes.getImages() or item
        size = item.getRepresentative().getSamplingRate()
        size = size or (images.getSamplingRate() or 0) * (images.getXDim() or box) / box
    if not size:
        raise InputError("The classes have no sampling rate.")
    return size


def write_classes(
    classes: Classes, rows: list[Average], folder: Path, manual: Collection[int] | None
) -> dict[str, Any]:
    """Write what a class job reads, and return the settings that name it. Classes are numbered by their ids."""
    import pandas as pd

    from simplerobust.formats.star import write_tables
    from simplerobust.protocols.images import read_image, write_stack

    locations = [row.location for row in rows]
    size = pixel_size(classes, len(read_image(next(filter(None, locations)))))
    stack, star, metadata = folder / "classes.mrcs", folder / "classes.star", folder / "classes.csv"
    write_stack(stack, locations, size)
    table = pd.DataFrame({"class": [row.id for row in rows]})
    names = [f"{number}@{stack}" for number in range(1, len(rows) + 1)]
    write_tables(star, {"classes": pd.DataFrame({"rlnReferenceImage": names, "rlnClassNumber": table["class"]})})
    for name in ("pop", "res"):
        values = [getattr(row, name) for row in rows]
        if any(values):
            table[name] = values
    if manual is not None:
        table["manual_state"] = table["class"].isin(manual).astype(int)
    table.to_csv(metadata, index=False)
    return {"classes": star, "pixel_size": size} | ({"metadata": metadata} if table.shape[1] > 1 else {})


def _annotated(item: Object, decision: dict[str, Any]) -> Any:
    item.quality = Float(decision.get("score"))
    item.quality_cluster = Integer(decision.get("cluster"))
    item.accept = Integer(decision.get("state", 0))
    return item


def copy_classes(
    source: Classes | objects.SetOfClasses3D,
    target: Any,
    decisions: Decisions,
    particles: objects.SetOfParticles | None = None,
) -> None:
    """Copy the classes that `decisions` name, with those as attributes; and their members also to `particles`."""
    for item in source.iterItems():
        if (decision := decisions.get(item.getObjId())) is None:
            continue
        if isinstance(source, objects.SetOfAverages):
            target.append(_annotated(item, decision))
            continue
        copy = _annotated(item.clone(), decision)
        target.append(copy)
        if particles is not None:
            particles.setAlignment(item.getAlignment())  # members carry the classification's, not the images' own
        previous = None
        for member in item if item.getSize() else ():
            if member.isEnabled():
                if member is not previous:
                    previous = _annotated(member, decision)
                copy.append(member)
                if particles is not None:
                    particles.append(member)
        target.update(copy)
