"""A set of particles as a RELION file, and a job's table of particles as Scipion's items."""

from __future__ import annotations

import filecmp
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from pwem.objects import Particle, SetOfParticles, Transform
from pyworkflow.object import Float, Integer, Set

from simplerobust.core.imaging.rotations import from_euler, to_euler
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.particles import ANGLES, MICROSCOPE_COLUMNS, SHIFTS
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.protocols.images import is_mrc, plain_path, write_stack

FLEX = "_flex_"  # begins the name of each attribute that comes from the search for the dominant state
_CTF = ["rlnDefocusU", "rlnDefocusV", "rlnDefocusAngle", "rlnPhaseShift"]
# Columns that Scipion keeps as attributes of the same name, with the value that stands for none.
_CARRIED = {
    "rlnRandomSubset": 0, "rlnCtfBfactor": 0, "rlnCtfScalefactor": 1, "rlnBeamTiltX": 0, "rlnBeamTiltY": 0,
    "rlnHelicalTubeID": 0,
}  # fmt: skip
# Columns of an optics table that do not bear on a map, or that the set itself states.
_INERT = [
    "rlnOpticsGroup", "rlnOpticsGroupName", "rlnMtfFileName", "rlnImagePixelSize", "rlnImageSize",
    "rlnMicrographPixelSize", "rlnMicrographOriginalPixelSize", "rlnMicrographGainName", "rlnMicrographDefectFile",
]  # fmt: skip
_NEUTRAL = {"rlnMagMat00": 1, "rlnMagMat11": 1, "rlnOddZernike": "[0]", "rlnEvenZernike": "[0]"}
_NEUTRAL |= {"rlnImageDimensionality": 2}


def _enabled(particles: SetOfParticles) -> Iterator[Particle]:
    # The set's own iterator replaces a particle's acquisition if that lacks a magnification.
    return (particle for particle in Set.iterItems(particles) if particle.isEnabled())


def _optics_row(text: str | None, group: int | None, microscope: list[float], scratch: Path) -> dict[str, Any]:
    """`text` is the optics table that the RELION plugin keeps with an acquisition."""
    own = dict(zip(MICROSCOPE_COLUMNS, microscope, strict=True))
    if not text:
        return own
    scratch.write_text(text, encoding="utf-8")
    table = read_tables(scratch)["optics"]
    scratch.unlink()
    rows = table.drop(columns=_INERT, errors="ignore")
    if len(rows.drop_duplicates()) == 1:
        return rows.to_dict("records")[0] | own
    rows = rows[table["rlnOpticsGroup"] == group]
    if rows.empty:
        raise InputError(
            f"The particles have {len(table)} optics groups that differ, but do not say which is their own: Scipion's "
            "import drops that column. Import each group by itself and join the sets, or assign optics groups."
        )
    return own | rows.to_dict("records")[0]


def _optics_table(particles: SetOfParticles, kinds: list[tuple], folder: Path) -> pd.DataFrame:
    acquisition, rows = particles.getAcquisition(), []
    defaults = acquisition.getVoltage(), acquisition.getSphericalAberration(), acquisition.getAmplitudeContrast()
    # RELION's protocols update only the set's table, and a join keeps only the particles' own tables.
    current = acquisition.opticsGroupInfo.get()
    updated = current and current not in [text for text, *_ in kinds]
    for number, (text, group, *microscope) in enumerate(kinds):
        microscope = [default if value is None else value for value, default in zip(microscope, defaults, strict=True)]
        if None in microscope:
            raise InputError("The particles lack their voltage, spherical aberration or amplitude contrast.")
        rows.append(_optics_row(current if updated else text, group, microscope, folder / f"optics{number}.star"))
    table = pd.DataFrame(rows).fillna(_NEUTRAL).fillna(0)
    if particles.isPhaseFlipped():
        table["rlnCtfDataArePhaseFlipped"] = 1
    return table.assign(rlnOpticsGroup=table.index + 1, rlnImagePixelSize=particles.getSamplingRate())


def _pose_columns(matrices: Array, pixel_size: float) -> Array:
    """RELION's angles and shifts `(n, 5)` of Scipion's `(n, 4, 4)` matrices, which take the image to the volume."""
    rotations = matrices[:, :3, :3].transpose(0, 2, 1).copy()
    if not np.allclose(rotations @ matrices[:, :3, :3], np.eye(3), atol=1e-3):
        raise InputError("The particles' alignment holds matrices that are not rotations.")
    rotations[:, 2] *= np.sign(np.linalg.det(rotations))[:, None]  # a mirror along the view changes no projection
    shifts = np.einsum("nij,nj->ni", rotations, matrices[:, :3, 3])[:, :2]
    return np.c_[to_euler(rotations), shifts * pixel_size]


def _matrices(table: pd.DataFrame, pixel_size: float) -> Array:
    matrices = np.tile(np.eye(4), (len(table), 1, 1))
    matrices[:, :3, :3] = from_euler(table[ANGLES].to_numpy(float)).transpose(0, 2, 1)
    matrices[:, :3, 3] = np.einsum("nij,nj->ni", matrices[:, :3, :2], table[SHIFTS].to_numpy(float) / pixel_size)
    return matrices


def _image_names(table: pd.DataFrame, stack: Path, pixel_size: float) -> pd.Series:
    """Images that are not in MRC files are copied to `stack`."""
    numbers, files = table["number"].clip(lower=1), table["file"]
    foreign = files.isin([name for name in files.unique() if not is_mrc(name)])
    if foreign.any():
        # Copies of one image must stay recognisable, to stay in one half set.
        rows, locations = pd.MultiIndex.from_arrays([numbers[foreign], files[foreign]]).factorize()
        write_stack(copy := stack.with_suffix(".new"), list(locations), pixel_size)
        # A job that resumes would take a large stack's new date for a change.
        copy.unlink() if stack.exists() and filecmp.cmp(copy, stack, shallow=False) else copy.replace(stack)
        numbers[foreign], files = rows + 1, files.mask(foreign, str(stack))
    return numbers.astype(str) + "@" + files.map({name: str(plain_path(name)) for name in files.unique()})


def write_particles(particles: SetOfParticles, path: Path) -> None:
    """The enabled particles in the order of their ids, which `rlnImageId` holds."""
    rows, matrices, posed = [], [], particles.hasAlignmentProj()
    kinds: dict[tuple, int] = {}
    carried = [name for name in _CARRIED if particles.getFirstItem().hasAttribute(f"_{name}")]
    for particle in _enabled(particles):
        ctf, optics = particle.getCTF(), particle.getAcquisition() or particles.getAcquisition()
        kind = (optics.opticsGroupInfo.get(), particle.getAttributeValue("_rlnOpticsGroup"), optics.getVoltage())
        group = kinds.setdefault((*kind, optics.getSphericalAberration(), optics.getAmplitudeContrast()), len(kinds))
        phase = ctf.getPhaseShift() or particle.getAttributeValue("_rlnPhaseShift") or 0.0
        values = [particle.getAttributeValue(f"_{name}") for name in carried]
        rows.append((particle.getObjId(), *particle.getLocation(), group + 1, *ctf.getDefocus(), phase, *values))
        if posed:
            matrices.append(particle.getTransform().getMatrix())
    if not rows:
        raise InputError("Every particle of the input is disabled.")
    table = pd.DataFrame(rows, columns=["rlnImageId", "number", "file", "rlnOpticsGroup", *_CTF, *carried])
    table = table.astype(dict.fromkeys(carried, float)).fillna(_CARRIED)
    pixel_size = particles.getSamplingRate()
    table.insert(0, "rlnImageName", _image_names(table, path.with_suffix(".mrcs"), pixel_size))
    if posed:
        table[ANGLES + SHIFTS] = _pose_columns(np.array(matrices), pixel_size).round(6)
    optics = _optics_table(particles, list(kinds), path.parent)
    write_tables(path, {"optics": optics, "particles": table.drop(columns=["number", "file"])})


def updated_particles(particles: SetOfParticles, star: Path, flex: pd.DataFrame) -> Iterator[Particle]:
    """The input's particle for each row of a job's STAR file, with that row's pose, half set and `flex` columns.

    One object is reused. Symmetry copies are numbered afresh; other particles keep their ids.
    """
    table = read_tables(star)["particles"]
    ids, matrices = table["rlnImageId"].to_numpy(), _matrices(table, particles.getSamplingRate())
    columns = flex.add_prefix(FLEX).reset_index(drop=True).assign(_rlnRandomSubset=table["rlnRandomSubset"])
    new_ids = ids if table["rlnImageId"].is_unique else np.arange(len(ids)) + 1
    items = _enabled(particles)
    rows = zip(ids.tolist(), new_ids.tolist(), matrices, columns.itertuples(index=False, name=None), strict=True)
    own_id, prepared = None, None
    for wanted, new_id, matrix, values in rows:
        while own_id != wanted:
            particle = next(items)
            own_id = particle.getObjId()
        if particle is not prepared:
            prepared, attributes = particle, _prepare(particle, columns)
        particle.setObjId(new_id)
        particle.getTransform().setMatrix(matrix)
        for attribute, value in zip(attributes, values, strict=True):
            attribute.set(value)
        yield particle


def _prepare(particle: Particle, columns: pd.DataFrame) -> list[Float | Integer]:
    """Give the particle an attribute for each column, in place of those of an earlier search."""
    for name in [name for name in vars(particle) if name.startswith(FLEX)]:
        delattr(particle, name)
    particle.setTransform(Transform())
    for name, kind in columns.dtypes.items():
        setattr(particle, name, Float() if kind.kind == "f" else Integer())
    return [getattr(particle, name) for name in columns]
