"""Scipion's objects from the run folder of a 3D job."""

from __future__ import annotations

from pathlib import Path
from typing import Any, NamedTuple

from pwem import objects
from pwem.protocols import EMProtocol
from pyworkflow.object import Object, Pointer

from simplerobust.protocols.particles import updated_particles


class Run(NamedTuple):
    path: Path
    summary: dict[str, Any]


def _volume(run: Run, name: str, label: str, halves: str | None = None, kind: type = objects.Volume) -> Any:
    volume = kind(location=str(run.path / f"{name}.mrc"), objLabel=label)
    volume.setSamplingRate(run.summary["pixel_size_angstrom"])
    if halves is not None:
        volume.setHalfMaps([str(run.path / f"{halves}half{number}.mrc") for number in (1, 2)])
    return volume


def _fsc(run: Run, values: list[float], label: str) -> objects.FSC:
    fsc, field = objects.FSC(objLabel=label), run.summary["box"] * run.summary["pixel_size_angstrom"]
    fsc.setData([shell / field for shell in range(len(values))], values)
    return fsc


def map_outputs(run: Run) -> dict[str, Object]:
    outputs: dict[str, Object] = {}
    maps = [("", "map", "", run.summary["map_label"], run.summary)]
    if dominant := run.summary.get("dominant"):
        maps.append(("Dominant", "dominant", "dominant_", dominant["label"], dominant))
    for suffix, name, prefix, label, figures in maps:
        outputs[f"outputVolume{suffix}"] = _volume(run, name, label, prefix)
        outputs[f"outputVolume{suffix}Sharpened"] = _volume(run, f"{name}_sharpened", f"{label}, sharpened")
        outputs[f"outputMask{suffix}"] = _volume(run, f"{prefix}mask", f"{label}, mask", kind=objects.VolumeMask)
        outputs[f"outputFSC{suffix}"] = _fsc(run, figures["fsc"], label)
    return outputs


def _state_outputs(protocol: EMProtocol, run: Run, particles: objects.SetOfParticles) -> tuple[dict, dict]:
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


def particle_outputs(protocol: EMProtocol, run: Run, source: Any, results: Path) -> dict[str, Object]:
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
    for particle in updated_particles(source, results, run.summary["job"] == "refine"):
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
    return {**outputs, **states}
