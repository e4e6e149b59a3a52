"""RELION and cryoSPARC particle files, to and from the core's `Particles`."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.imaging.rotations import from_euler, to_euler
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.cryosparc import is_cs, read_cs_tables
from simplerobust.formats.half_sets import FEWEST_PARTICLES, half_sets, molecules
from simplerobust.formats.mrc import BOX_RANGE
from simplerobust.formats.optics_groups import MICROSCOPE_COLUMNS as MICROSCOPE_COLUMNS
from simplerobust.formats.optics_groups import OpticsGroups, ctf_values, has_ctf, pixel_sizes, refuse_unmodelled
from simplerobust.formats.particle_tables import Columns, star_particle_tables
from simplerobust.formats.stacks import Stacks, search_folders
from simplerobust.formats.star import write_tables

ANGLES = ["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]
SHIFTS = ["rlnOriginXAngst", "rlnOriginYAngst"]
_PIXEL_SHIFTS = ["rlnOriginX", "rlnOriginY"]
# RELION's figures of how well each image fitted at its pose, which new poses outdate.
_OF_THE_POSE = [
    "rlnMaxValueProbDistribution",
    "rlnLogLikeliContribution",
    "rlnNormCorrection",
    "rlnNrOfSignificantSamples",
]


@dataclass
class ParticleFile:
    path: Path
    optics: pd.DataFrame
    table: pd.DataFrame  # in RELION 3.1's form
    stacks: Stacks
    particles: Particles
    poses: Poses | None
    halves: list[Array]  # the rows of each half set
    notes: list[str]
    shift_units: Array  # (groups, 2, 2): takes a shift in the map's pixels to the file's Å
    passthrough: list[Path]  # the files that completed a .cs file
    centres: Array | None  # (n, 2): without `poses`, the shifts that a 2D classification found, in pixels
    has_ctf: bool

    def expanded(self, poses: Poses, operators: Array) -> ParticleFile:
        """A copy of each particle at every symmetry mate of its pose, all in the particle's own half set."""
        rows = np.repeat(np.arange(len(self.table)), len(operators))
        mates = Poses((poses.rotations[:, None] @ operators).reshape(-1, 3, 3), poses.shifts[rows])
        table = self.table.iloc[rows].reset_index(drop=True)
        table[ANGLES] = to_euler(mates.rotations).round(5)
        halves = [np.flatnonzero(np.isin(rows, half)) for half in self.halves]
        return replace(self, table=table, particles=self.particles[rows], poses=mates, halves=halves)

    def write(self, path: Path, poses: Poses | None = None, rows: Array | None = None) -> None:
        """Write the input's columns, with new poses if given, pointing at the original stacks."""
        chosen = np.s_[:] if rows is None else rows
        changed, table = {}, self.table.iloc[chosen]
        if poses is not None:
            shifts = _times(self.shift_units[self.particles.optics_group[chosen]], poses.shifts[chosen])
            values = np.c_[_in_batches(to_euler, poses.rotations)[chosen], shifts].round(5)
            changed = dict(zip(ANGLES + SHIFTS, values.T, strict=True))
            table = table.drop(columns=_OF_THE_POSE, errors="ignore")
        # Inside a project that is run from its root, names stay as the project's other files have them.
        # So they do beside stacks that were written with the file, and will move with it.
        root, folder = self.stacks.root and self.stacks.root.resolve(), path.resolve().parent
        if root != folder and not (root == Path.cwd() and folder.is_relative_to(Path.cwd())):
            changed["rlnImageName"] = self.stacks.absolute_names(self.particles.ids[chosen]).array
        write_tables(path, {"optics": self.optics, "particles": table.assign(**changed)})


def _in_batches(convert: Callable[[Array], Array], rows: Array) -> Array:
    return np.concatenate([convert(batch) for batch in np.array_split(rows, 1 + len(rows) // 2**14)])


def _times(matrices: Array, vectors: Array) -> Array:
    return np.einsum("nij,nj->ni", matrices, vectors)


def _shifts(columns: Columns, pixel_size: Array) -> Array | None:
    """In Å, `(n, 2)`."""
    for names, unit in ((SHIFTS, 1.0), (_PIXEL_SHIFTS, pixel_size)):
        if any(name in columns for name in names):
            return np.column_stack([columns.numbers(name) * unit for name in names])
    return None


def _rotations(columns: Columns) -> Array | None:
    # Picking and 2D classification leave psi, and zeros for the other two angles.
    if not any(columns.numbers(name, 0).any() for name in ANGLES[:2]):
        return None
    return _in_batches(from_euler, np.column_stack([columns.numbers(name) for name in ANGLES]))


def _checked_boxes(columns: Columns, stacks: Stacks) -> Array:
    for file in stacks.files:
        if not BOX_RANGE[0] <= file.shape[1] <= BOX_RANGE[1]:
            raise InputError(
                f"{file.path} has a box of {file.shape[1]}; it must be {BOX_RANGE[0]} to {BOX_RANGE[1]} pixels: "
                "extract the particles again."
            )
    boxes = stacks.boxes()
    if "rlnImageSize" in columns:
        stated = columns.numbers("rlnImageSize")
        for row in np.flatnonzero(stated != boxes)[:1]:
            raise InputError(
                f"{columns.path}, particle {row + 1}: rlnImageSize differs from the box of "
                f"{stacks.files[stacks.file_index[row]].path}, {stated[row]:g} against {boxes[row]}. "
                "If the stack was rescaled, correct the box and the pixel size."
            )
    return boxes


def _grid_notes(groups: OpticsGroups, stacks: Stacks) -> list[str]:
    notes = []
    stated = groups.pixel_sizes[groups.group]
    headers = np.array([file.voxel_size[0] for file in stacks.files])[stacks.file_index]
    for row in np.flatnonzero((headers != 0) & (headers != 1) & (np.abs(headers / stated - 1) > 1e-3))[:1]:
        notes.append(
            f"The header of {stacks.files[stacks.file_index[row]].path.name} gives pixels of {headers[row]:g} Å; "
            f"the particle file's {stated[row]:g} Å is used."
        )
    others = (groups.boxes != groups.box) | (np.abs(groups.pixel_sizes / groups.pixel_size - 1) > 1e-4)
    if others.any():
        notes.append(
            f"{others[groups.group].sum()} particles have another box or pixel size, and were resampled to the "
            f"{groups.box} pixels of {groups.pixel_size:g} Å that the most have."
        )
    return notes


def read_particles(path: Path, data_folder: Path | None = None, phase_flipped: bool = False) -> ParticleFile:
    """Read and check a particle file and the headers of its stacks."""
    tables, passthrough = read_cs_tables(path, for_imaging=True) if is_cs(path) else (star_particle_tables(path), [])
    table = tables["particles"].assign(rlnCtfDataArePhaseFlipped=1) if phase_flipped else tables["particles"]
    if len(table) < FEWEST_PARTICLES:
        raise InputError(f"{path} has {len(table)} particles; two half sets need at least {FEWEST_PARTICLES}.")
    columns = Columns(path, table, tables.get("optics"))
    refuse_unmodelled(columns)
    sizes = pixel_sizes(columns)
    ctf, rotations, shifts = ctf_values(columns, sizes), _rotations(columns), _shifts(columns, sizes)

    stacks = Stacks(table["rlnImageName"], path, data_folder)
    boxes = _checked_boxes(columns, stacks)
    groups = OpticsGroups.find(columns, boxes, sizes)
    optics = groups.optics([*filter(None, [stacks.root, data_folder]), *search_folders(path)])
    ids, image = np.arange(len(table)), molecules(columns, stacks.identities(), shifts, sizes, groups.field_angstrom)
    particles = Particles(stacks.read, ids, groups.box, groups.pixel_size, groups.ctf(ctf), groups.group, image, optics)
    particles.micrograph = pd.factorize(table.get("rlnMicrographName", stacks.file_index))[0].astype(np.int32)
    notes = [f"Fields that {path.name} lacks were read from {other.name}." for other in passthrough]
    notes += _grid_notes(groups, stacks)
    half = half_sets(columns, image, rotations is not None, notes)

    added = {"rlnOpticsGroup": groups.table["rlnOpticsGroup"].to_numpy()[groups.group], "rlnRandomSubset": half}
    if shifts is not None and SHIFTS[0] not in table:
        added |= dict(zip(SHIFTS, shifts.T.round(6), strict=True))
    to_pixels, poses = groups.stretch() / groups.pixel_size, None
    centres = None if shifts is None or rotations is not None else _times(to_pixels[groups.group], shifts)
    if rotations is not None:
        shifts = np.zeros((len(table), 2)) if shifts is None else shifts
        columns.require(np.abs(shifts).max(axis=1) <= boxes * sizes, "its shift is larger than its box; remove it")
        poses = Poses(rotations, _times(to_pixels[groups.group], shifts))
    table = table.assign(**added).drop(columns=_PIXEL_SHIFTS, errors="ignore")
    halves = [np.flatnonzero(half == number) for number in (1, 2)]
    units = np.linalg.inv(to_pixels)
    rest = notes, units, passthrough, centres, has_ctf(columns)
    return ParticleFile(path, groups.table, table, stacks, particles, poses, halves, *rest)
