"""A set of particles as arrays for the engine, and the engine's arrays as Scipion's items."""

from __future__ import annotations

from pathlib import Path
from typing import Any, Iterator

import numpy as np
from pwem.objects import Acquisition, CTFModel, Particle, SetOfParticles, Transform
from pyworkflow.object import Float, Integer, Set

from simplerobust.errors import InputError
from simplerobust.protocols.images import in_mrc_files

FLEX = "_flex_"  # begins the name of each attribute that comes from the search for the dominant state
_CTF = ["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift"]
# RELION's columns that Scipion keeps as attributes of the same name.
_CARRIED = ["rlnRandomSubset", "rlnCtfBfactor", "rlnCtfScalefactor", "rlnBeamTiltX", "rlnBeamTiltY", "rlnHelicalTubeID"]
# RELION's figures of how well each image fitted at its pose, which new poses outdate.
_OF_THE_POSE = (
    "_rlnMaxValueProbDistribution",
    "_rlnLogLikeliContribution",
    "_rlnNormCorrection",
    "_rlnNrOfSignificantSamples",
)


def _enabled(particles: SetOfParticles) -> Iterator[Particle]:
    # The set's own iterator replaces a particle's acquisition if that lacks a magnification.
    return (particle for particle in Set.iterItems(particles) if particle.isEnabled())


def _microscope(optics: Acquisition) -> tuple[float | None, ...]:
    return optics.getVoltage(), optics.getSphericalAberration(), optics.getAmplitudeContrast()


def _pick(particle: Particle) -> tuple[Any, ...]:
    """The micrograph, and x and y in it. Joined sets may repeat a micrograph's id, so its name comes first."""
    place = particle.getCoordinate()
    return (place.getMicName() or particle.getMicId(), place.getX(), place.getY()) if place else (None, None, None)


def listed_particles(particles: SetOfParticles, table: Path, stack: Path) -> dict[str, Any]:
    """The enabled particles in the order of their ids, as `simplerobust.formats.scipion.particles` takes them."""
    ids, locations, groups, rows, matrices, picks = [], [], [], [], [], []
    own, posed = particles.getAcquisition(), particles.hasAlignmentProj()
    aligned = posed or (particles.hasAlignment2D() and particles.getFirstItem().hasTransform())
    no_ctf = CTFModel(defocusU=0, defocusV=0, defocusAngle=0)
    kinds: dict[tuple, int] = {}
    carried = [name for name in _CARRIED if particles.getFirstItem().hasAttribute(f"_{name}")]
    for particle in _enabled(particles):
        ctf, optics = particle.getCTF() or no_ctf, particle.getAcquisition() or own
        kind = (optics.opticsGroupInfo.get(), particle.getAttributeValue("_rlnOpticsGroup"), *_microscope(optics))
        phase = ctf.getPhaseShift() or particle.getAttributeValue("_rlnPhaseShift")
        ids.append(particle.getObjId())
        locations.append(particle.getLocation())
        groups.append(kinds.setdefault(kind, len(kinds) + 1))
        rows.append((*ctf.getDefocus(), phase, *(particle.getAttributeValue(f"_{name}") for name in carried)))
        picks.append(_pick(particle))
        if aligned:
            matrices.append(particle.getTransform().getMatrix())
    if not rows:
        raise InputError("Every particle of the input is disabled.")
    numbers, names = zip(*in_mrc_files(locations, stack, particles.getSamplingRate()))
    files = {name: index for index, name in enumerate(dict.fromkeys(names))}
    columns: dict[str, Any] = {"rlnImageId": ids, "rlnOpticsGroup": groups}
    columns.update(zip(_CTF + carried, np.array(rows, float).T))
    if aligned:
        columns["matrices" if posed else "matrices_2d"] = matrices
    if None not in (value for pick in picks for value in pick):
        micrographs, columns["rlnCoordinateX"], columns["rlnCoordinateY"] = zip(*picks)
        columns["rlnMicrographName"] = np.unique(np.array(micrographs, str), return_inverse=True)[1] + 1
    np.savez(table, number=numbers, stack=[files[name] for name in names], **columns)
    return {
        "table": table,
        "files": list(files),
        "pixel_size": particles.getSamplingRate(),
        "phase_flipped": particles.isPhaseFlipped(),
        "optics": list(kinds),
        "own_optics": (own.opticsGroupInfo.get(), *_microscope(own)),
    }


def updated_particles(particles: SetOfParticles, results: Path, refined: bool) -> Iterator[Particle]:
    """The input's particle for each row of `simplerobust.formats.scipion.results`, with that row's values.

    One object is reused. Symmetry copies are numbered afresh; other particles keep their ids.
    """
    with np.load(results) as file:
        columns = dict(file)
    ids, matrices = columns.pop("ids"), columns.pop("matrices")
    new_ids = ids if len(np.unique(ids)) == len(ids) else np.arange(len(ids)) + 1
    items, own_id, prepared = _enabled(particles), None, None
    rows = zip(ids.tolist(), new_ids.tolist(), matrices, zip(*(column.tolist() for column in columns.values())))
    for wanted, new_id, matrix, values in rows:
        while own_id != wanted:
            particle = next(items)
            own_id = particle.getObjId()
        if particle is not prepared:
            prepared, attributes = particle, _prepare(particle, columns, (FLEX, *_OF_THE_POSE * refined))
        particle.setObjId(new_id)
        particle.getTransform().setMatrix(matrix)
        for attribute, value in zip(attributes, values):
            attribute.set(value)
        yield particle


def _prepare(particle: Particle, columns: dict[str, np.ndarray], stale: tuple[str, ...]) -> list[Float | Integer]:
    """Give the particle an attribute for each column, in place of those whose names begin as one of `stale`."""
    for name in [name for name in vars(particle) if name.startswith(stale)]:
        delattr(particle, name)
    particle.setTransform(Transform())
    for name, column in columns.items():
        setattr(particle, name, Float() if column.dtype.kind == "f" else Integer())
    return [getattr(particle, name) for name in columns]
