"""Scipion's objects from the run folder of a 3D job."""

from __future__ import annotations

from typing import Any

import pandas as pd
from pwem import objects
from pwem.protocols import EMProtocol
from pyworkflow.object import Object, Pointer

from simplerobust.plots.folder import RunFolder
from simplerobust.protocols.particles import updated_particles


def _volume(run: RunFolder, name: str, label: str, halves: str | None = None, kind: type = objects.Volume) -> Any:
    volume = kind(location=str(run.path / f"{name}.mrc"), objLabel=label)
    volume.setSamplingRate(run.summary["pixel_size_angstrom"])
    if halves is not None:
        volume.setHalfMaps([str(run.path / f"{halves}half{number}.mrc") for number in (1, 2)])
    return volume


def _fsc(run: RunFolder, values: list[float], label: str) -> objects.FSC:
    fsc = objects.FSC(objLabel=label)
    fsc.setData([shell / run.field_angstrom for shell in range(len(values))], values)
    return fsc


def map_outputs(run: RunFolder) -> dict[str, Object]:
    outputs: dict[str, Object] = {}
    maps = [("", "map", "", run.summary["map_label"], run.summary)]
    if dominant := run.summary.get("dominant"):
        maps.append(("Dominant", "dominant", "dominant_", dominant["label"], dominant))
    for suffix, name, prefix, label, figures in maps:
        outputs |= {
            f"outputVolume{suffix}": _volume(run, name, label, prefix),
            f"outputVolume{suffix}Sharpened": _volume(run, f"{name}_sharpened", f"{label}, sharpened"),
            f"outputMask{suffix}": _volume(run, f"{prefix}mask", f"{label}, mask", kind=objects.VolumeMask),
            f"outputFSC{suffix}": _fsc(run, figures["fsc"], label),
        }
    return outputs


def _flex_columns(run: RunFolder) -> pd.DataFrame:
    if "dominant" not in run.summary:
        return pd.DataFrame(index=range(run.summary["particles"]))
    table = run.particles
    columns = table.filter(regex=r"^(z\d+|basin|view_weight|regression_weight|responsibility)$")
    columns = columns.astype({name: float for name in columns if name != "basin"})
    columns["dominant"] = table["selected"] if run.accepted else 1
    if states := run.summary.get("states"):
        numbers = {key: number for number, state in enumerate(states, 1) for key in enumerate(state["basins"], 1)}
        columns["state"] = [numbers.get(key, 0) for key in zip(table["half"], table["basin"], strict=True)]
    return columns


def _state_outputs(protocol: EMProtocol, run: RunFolder, particles: objects.SetOfParticles) -> tuple[dict, dict]:
    """The sets of the states' classes and maps, and each class, still empty, by its number."""
    if not run.summary.get("states"):
        return {}, {}
    classes = protocol._createSetOfClasses3D(Pointer(protocol, extended="outputParticles"))
    volumes, members = protocol._createSetOfVolumes(), {}
    volumes.setSamplingRate(particles.getSamplingRate())
    for number, state in enumerate(run.summary["states"], 1):
        label = f"state {number}, model-selected" + ", probably junk" * state["junk"]
        volumes.append(_volume(run, state["name"], label, f"{state['name']}_"))
        item = members[number] = objects.Class3D(objId=number)
        item.copyInfo(particles)
        item.setObjLabel(label)
        item.setRepresentative(_volume(run, state["name"], label, f"{state['name']}_"))
        classes.append(item)
    return {"outputClasses": classes, "outputVolumes": volumes}, members


def particle_outputs(protocol: EMProtocol, run: RunFolder, source: objects.SetOfParticles) -> dict[str, Object]:
    """Every set of particles, filled in one pass over the input."""

    def empty(suffix: str, label: str) -> objects.SetOfParticles:
        particles = protocol._createSetOfParticles(suffix)
        particles.copyInfo(source)
        particles.setAlignmentProj()
        particles.setObjLabel(label)
        return particles

    everything, dominant = empty("", "all particles"), run.summary.get("dominant")
    outputs = {"outputParticles": everything}
    if dominant:
        outputs["outputParticlesDominant"] = empty("_dominant", dominant["label"])
    states, members = _state_outputs(protocol, run, everything)
    for particle in updated_particles(source, run.path / "particles.star", _flex_columns(run)):
        everything.append(particle)
        if dominant and particle._flex_dominant.get():
            outputs["outputParticlesDominant"].append(particle)
        if members and (number := particle._flex_state.get()):
            own = particle.getClassId()
            particle.setClassId(number)
            members[number].append(particle)
            particle.setClassId(own)
    for item in members.values():
        states["outputClasses"].update(item)
    return outputs | states
