"""RELION particle files, to and from the core's `Particles`."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.imaging.ctf import ctf_coefficients
from simplerobust.core.imaging.rotations import from_euler, to_euler
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.stacks import Stacks
from simplerobust.formats.star import read_tables, write_tables

ANGLES = ["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi"]
SHIFTS = ["rlnOriginXAngst", "rlnOriginYAngst"]
_PIXEL_SHIFTS = ["rlnOriginX", "rlnOriginY"]
MICROSCOPE_COLUMNS = ["rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast"]
BOX_RANGE = (16, 1024)
FEWEST_PARTICLES = 4

# Columns that change how an image is formed and are not modelled, with the value at which they do nothing.
_NOT_MODELLED = {
    "rlnBeamTiltX": 0, "rlnBeamTiltY": 0, "rlnOddZernike": 0, "rlnEvenZernike": 0,
    "rlnMagMat00": 1, "rlnMagMat01": 0, "rlnMagMat10": 0, "rlnMagMat11": 1,
    "rlnCtfDataAreCtfPremultiplied": 0, "rlnCtfDataArePhaseFlipped": 0, "rlnImageDimensionality": 2,
    "rlnHelicalTubeID": None, "rlnTomoName": None, "rlnCtfImage": None,
}  # fmt: skip


class _Columns:
    """Numbers per particle, from the particle table or else from each particle's optics group."""

    def __init__(self, path: Path, table: pd.DataFrame, optics: pd.DataFrame | None) -> None:
        self.path, self.table = path, table
        self.optics = pd.DataFrame(index=[0]) if optics is None else optics
        for frame in (table, self.optics):
            for name in frame.columns[frame.columns.duplicated()]:
                raise InputError(f"{path} has the column {name} twice.")
        self.optics_row = np.zeros(len(table), int)
        if "rlnOpticsGroup" in self.optics and (len(self.optics) > 1 or "rlnOpticsGroup" in table):
            if "rlnOpticsGroup" not in table or not self.optics["rlnOpticsGroup"].is_unique:
                raise InputError(f"{path}: the column rlnOpticsGroup must tie each particle to one optics group.")
            self.optics_row = pd.Index(self.optics["rlnOpticsGroup"]).get_indexer(self.numbers("rlnOpticsGroup"))
            self.require(self.optics_row >= 0, "its rlnOpticsGroup is not in the optics table")
        elif len(self.optics) != 1:
            raise InputError(f"{path}: the optics table lacks the column rlnOpticsGroup, or is empty.")

    def __contains__(self, name: str) -> bool:
        return name in self.table or name in self.optics

    def require(self, valid: Array, fault: str) -> None:
        for row in np.flatnonzero(~valid)[:1]:
            raise InputError(f"{self.path}, particle {row + 1}: {fault}.")

    def numbers(self, name: str, default: float | None = None, low: float = -1e9, high: float = 1e9) -> Array:
        if name not in self:
            if default is None:
                raise InputError(f"{self.path} lacks the column {name}.")
            return np.full(len(self.table), float(default))
        column = self.table[name] if name in self.table else self.optics[name].iloc[self.optics_row]
        values = pd.to_numeric(column, errors="coerce").to_numpy(float)
        self.require(np.isfinite(values), f"{name} is not a number")
        self.require((values >= low) & (values <= high), f"{name} must lie between {low:g} and {high:g}")
        return values

    def refuse_unmodelled(self) -> None:
        for name, neutral in _NOT_MODELLED.items():
            for frame in (self.table, self.optics):
                if name in frame:
                    words = pd.Series(frame[name].unique()).astype(str).str.strip("[]").str.split(",").explode()
                    if neutral is None or (pd.to_numeric(words, errors="coerce") != neutral).any():
                        raise InputError(f"{self.path} uses {name}, which is not supported: the map would be wrong.")

    def pixel_size(self) -> float:
        if "rlnImagePixelSize" in self or "rlnMagnification" not in self:
            sizes = self.numbers("rlnImagePixelSize", low=0.05, high=100)
        else:
            sizes = 1e4 * self.numbers("rlnDetectorPixelSize", low=1e-3) / self.numbers("rlnMagnification", low=1)
        if np.ptp(sizes) > 1e-4 * sizes[0]:
            raise InputError(
                f"{self.path} mixes pixel sizes, {sizes.min():g} to {sizes.max():g} Å: extract them alike."
            )
        return float(sizes[0])

    def ctf(self, field_angstrom: float) -> Array:
        return ctf_coefficients(
            field_angstrom,
            self.numbers("rlnDefocusU", low=-1e5, high=1e6),
            self.numbers("rlnDefocusV", low=-1e5, high=1e6),
            self.numbers("rlnDefocusAngle"),
            self.numbers("rlnVoltage", low=10, high=3000),
            self.numbers("rlnSphericalAberration", low=-100, high=100),
            self.numbers("rlnAmplitudeContrast", low=0, high=1),
            self.numbers("rlnPhaseShift", 0),
            self.numbers("rlnCtfBfactor", 0),
            self.numbers("rlnCtfScalefactor", 1),
        )

    def poses(self, pixel_size: float) -> Poses | None:
        # Picking and 2D classification leave psi, and zeros for the other two angles.
        if not any(self.numbers(name, 0).any() for name in ANGLES[:2]):
            return None
        names, unit = (SHIFTS, pixel_size) if any(name in self for name in SHIFTS) else (_PIXEL_SHIFTS, 1.0)
        default = None if any(name in self for name in names) else 0
        shifts = np.column_stack([self.numbers(name, default) for name in names]) / unit
        return Poses(from_euler(np.column_stack([self.numbers(name) for name in ANGLES])), shifts)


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
        table = self.table.copy()
        if poses is not None:
            table[ANGLES] = to_euler(poses.rotations).round(5)
            table[SHIFTS] = (poses.shifts.astype(float) * self.particles.pixel_size).round(5)
        # Inside a project that is run from its root, names stay as the project's other files have them.
        # So they do beside stacks that were written with the file, and will move with it.
        root, folder = self.stacks.root.resolve(), path.resolve().parent
        if root != folder and not (root == Path.cwd() and folder.is_relative_to(root)):
            table["rlnImageName"] = self.stacks.absolute_names()[self.particles.ids]
        write_tables(path, {"optics": self.optics, "particles": table if rows is None else table.iloc[rows]})


def _half_sets(columns: _Columns, image: Array, notes: list[str]) -> Array:
    """1 or 2 for each particle. Copies of one image always share a half."""
    given = columns.numbers("rlnRandomSubset", 0)
    if set(np.unique(given)) == {1, 2}:
        first = np.isin(image, image[given == 1])
        columns.require(~first | (given == 1), "its image is in both half sets, which would inflate the resolution")
        return given.astype(int)
    notes.append("The input has no complete half sets (rlnRandomSubset), so the particles were split at random.")
    return (np.random.default_rng(0).permutation(image.max() + 1) % 2 + 1)[image]


def _optics_table(columns: _Columns, box: int, pixel_size: float) -> tuple[pd.DataFrame, Array]:
    """A complete optics table and each particle's row in it, also for the single table of RELION 3.0."""
    optics, rows = columns.optics.copy(), columns.optics_row
    if not all(name in optics for name in MICROSCOPE_COLUMNS):
        values = np.column_stack([rows, *(columns.numbers(name) for name in MICROSCOPE_COLUMNS)])
        kinds, rows = np.unique(values, axis=0, return_inverse=True)
        optics = pd.DataFrame(kinds[:, 1:], columns=MICROSCOPE_COLUMNS)
    numbers = np.arange(1, len(optics) + 1)
    defaults = {"rlnOpticsGroup": numbers, "rlnOpticsGroupName": [f"opticsGroup{number}" for number in numbers]}
    defaults |= {"rlnImagePixelSize": pixel_size, "rlnImageSize": box, "rlnImageDimensionality": 2}
    return optics.assign(**{name: value for name, value in defaults.items() if name not in optics}), rows


def read_particles(path: Path, data_folder: Path | None = None) -> ParticleFile:
    """Read and check a particle STAR file and the headers of its stacks."""
    tables = read_tables(path)
    found = [table for table in tables.values() if "rlnImageName" in table]
    if not found:
        raise InputError(f"{path} is not a STAR file of particles: no table has the column rlnImageName.")
    table = found[0]
    if len(table) < FEWEST_PARTICLES:
        raise InputError(f"{path} has {len(table)} particles; two half sets need at least {FEWEST_PARTICLES}.")
    columns = _Columns(path, table, tables.get("optics"))
    columns.require(table.iloc[:, -1].astype(str).ne("").to_numpy(), "its row is incomplete")
    columns.refuse_unmodelled()
    pixel_size = columns.pixel_size()
    roots = [data_folder] if data_folder else list(dict.fromkeys([Path.cwd(), *path.absolute().parents]))
    stacks = Stacks(table["rlnImageName"], roots, path)
    box = stacks.box
    if not BOX_RANGE[0] <= box <= BOX_RANGE[1]:
        raise InputError(
            f"{stacks.files[0].path} has a box of {box}; it must be {BOX_RANGE[0]} to {BOX_RANGE[1]} pixels."
        )
    columns.require(columns.numbers("rlnImageSize", box) == box, f"rlnImageSize differs from the stack's box of {box}")

    optics, groups = _optics_table(columns, box, pixel_size)
    ctf = columns.ctf(box * pixel_size)
    particles = Particles(stacks.read, np.arange(len(table)), box, pixel_size, ctf, groups, stacks.identities())
    notes: list[str] = []
    half = _half_sets(columns, particles.image, notes)
    added = {"rlnOpticsGroup": optics["rlnOpticsGroup"].to_numpy()[particles.optics_group], "rlnRandomSubset": half}
    for old, new in zip(_PIXEL_SHIFTS, SHIFTS, strict=True):
        if old in table and new not in table:
            added[new] = columns.numbers(old) * pixel_size
    table = table.assign(**added).drop(columns=_PIXEL_SHIFTS, errors="ignore")
    halves = [np.flatnonzero(half == number) for number in (1, 2)]
    return ParticleFile(path, optics, table, stacks, particles, columns.poses(pixel_size), halves, notes)
