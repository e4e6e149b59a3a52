"""A set of 2D classes or averages as a class job's input, and its decisions as new sets."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Dict, Union

from pwem import objects
from pyworkflow.object import Float, Integer, Object

from simplerobust.errors import InputError
from simplerobust.protocols.images import in_mrc_files

Classes = Union[objects.SetOfClasses2D, objects.SetOfAverages]
Decisions = Dict[int, Dict[str, Any]]  # the rows of a job's summary, by class id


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


def _sampling(classes: Classes) -> tuple[float, int | None]:
    """The averages' pixel size; or else the particles', and their box."""
    size, box = classes.getSamplingRate() if isinstance(classes, objects.SetOfAverages) else None, None
    if isinstance(classes, objects.SetOfClasses2D):
        item = next(item for item in classes.iterItems() if item.hasRepresentative())
        if not (size := item.getRepresentative().getSamplingRate()):
            images = item if item.getSamplingRate() else classes.getImages() or item
            size, box = images.getSamplingRate(), images.getXDim()
    if not size:
        raise InputError("The classes have no sampling rate.")
    return size, box


def listed_classes(
    classes: Classes, rows: list[Average], stack: Path, manual: Collection[int] | None = None
) -> dict[str, Any]:
    """As `simplerobust.formats.scipion.classes` takes them. `stack` is written if some are in no MRC file."""
    size, box = _sampling(classes)
    return {
        "ids": [row.id for row in rows],
        "locations": in_mrc_files([row.location for row in rows], stack, size),
        "pop": [row.pop for row in rows],
        "res": [row.res for row in rows],
        "manual": None if manual is None else list(manual),
        "growing": classes.isStreamOpen(),
        "pixel_size": size,
        "box": box,
    }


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
