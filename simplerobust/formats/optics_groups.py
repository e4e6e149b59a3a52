"""How a particle file says that its images were formed: optics groups and CTFs."""

import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from simplerobust.core.imaging.ctf import ctf_coefficients
from simplerobust.core.imaging.optics import Optics, beam_tilt_terms
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.particle_tables import Columns
from simplerobust.formats.star import read_tables

MICROSCOPE_COLUMNS = ["rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast"]
MOST_GROUPS = 10_000
_MOST_ZERNIKE_TERMS = 36
_DEFOCUS = ["rlnDefocusU", "rlnDefocusV"]
_TILT = ["rlnBeamTiltX", "rlnBeamTiltY"]
_MAGNIFICATION = {"rlnMagMat00": 1, "rlnMagMat01": 0, "rlnMagMat10": 0, "rlnMagMat11": 1}
_FLAGS = ["rlnCtfDataArePhaseFlipped", "rlnCtfDataAreCtfPremultiplied"]
# Where the particle table has these columns, as before RELION 3.1, their values make the groups.
_GROUP_COLUMNS = [*MICROSCOPE_COLUMNS, *_TILT, *_MAGNIFICATION, *_FLAGS, "rlnOddZernike", "rlnEvenZernike"]
_GROUP_COLUMNS += ["rlnMtfFileName", "rlnMicrographOriginalPixelSize"]
# Columns that change how an image is formed and are not modelled: the value that does nothing, and the meaning.
_NOT_MODELLED = {
    "rlnHelicalTubeID": (None, "helical sets"),
    "rlnTomoName": (None, "tomography sets"),
    "rlnTomoParticleName": (None, "tomography sets"),
    "rlnImageDimensionality": (2, "subtomograms"),
    "rlnOriginZAngst": (0, "subtomograms"),
    "rlnOriginZ": (0, "subtomograms"),
    "rlnCtfDataAreCtfCorrected": (0, "CTF-corrected images"),
    "rlnMagnificationCorrection": (1, "magnifications of single particles"),
    "rlnIsFlip": (0, "mirrored images"),
}


def refuse_unmodelled(columns: Columns) -> None:
    for name, (neutral, meaning) in _NOT_MODELLED.items():
        if name in columns and (neutral is None or (columns.numbers(name) != neutral).any()):
            raise InputError(f"{columns.path} uses {name}: {meaning} are not supported, and the map would be wrong.")


def pixel_sizes(columns: Columns) -> Array:
    if "rlnImagePixelSize" in columns or "rlnMagnification" not in columns:
        return columns.numbers("rlnImagePixelSize", low=0.05, high=100)
    sizes = 1e4 * columns.numbers("rlnDetectorPixelSize", low=1e-3) / columns.numbers("rlnMagnification", low=1)
    fault = "rlnDetectorPixelSize (µm) and rlnMagnification must give pixels of 0.05 to 100 Å"
    columns.require((sizes >= 0.05) & (sizes <= 100), fault)
    return sizes


def has_ctf(columns: Columns) -> bool:
    """Negative stain is often processed without one. Programs that must write the columns put zeros there."""
    return any(columns.numbers(name, 0).any() for name in (*_DEFOCUS, "rlnPhaseShift"))


def ctf_values(columns: Columns, pixel_size: Array) -> list[Array]:
    """The checked arguments of `ctf_coefficients`, after its first."""
    if not has_ctf(columns):  # pure amplitude contrast, which is one at every frequency
        return [np.full(len(pixel_size), value) for value in (0.0, 0.0, 0.0, 300.0, 0.0, 1.0, 0.0, 0.0, 1.0)]
    in_focus = None if any(name in columns for name in _DEFOCUS) else 0  # of a phase plate
    defocus = [columns.numbers(name, in_focus, low=-2000, high=300_000) for name in _DEFOCUS]
    contrast, phase_shift = columns.numbers("rlnAmplitudeContrast", low=0, high=1), columns.numbers("rlnPhaseShift", 0)
    b_factor, scale = columns.numbers("rlnCtfBfactor", 0, high=1e5), columns.numbers("rlnCtfScalefactor", 1, -100, 100)
    columns.require(b_factor > -160 * pixel_size**2, "rlnCtfBfactor is so far below zero that it would only add noise")
    if np.median(defocus[0]) < 50 and not phase_shift.any() and (contrast < 1).all():
        raise InputError(
            f"{columns.path} has a median rlnDefocusU of {np.median(defocus[0]):g}: "
            "defocus must be in Å, not µm, with underfocus positive. Estimate the CTF, or convert the values."
        )
    if np.median(scale) < 1e-3:
        raise InputError(f"{columns.path} has an rlnCtfScalefactor of zero or less for most particles: set it to 1.")
    voltage = columns.numbers("rlnVoltage", low=10, high=3000)
    aberration = columns.numbers("rlnSphericalAberration", low=-1, high=50)
    angle = columns.numbers("rlnDefocusAngle", 0 if np.array_equal(defocus[0], defocus[1]) else None)
    return [*defocus, angle, voltage, aberration, contrast, phase_shift, b_factor, scale]


def _zernike(path: Path, optics: pd.DataFrame, name: str) -> Array:
    """Coefficients `(groups, terms)` from lists such as ``[0.1,0,2]``."""
    terms = np.zeros((len(optics), _MOST_ZERNIKE_TERMS))
    for row, text in zip(terms, optics.get(name, []), strict=False):
        words = str(text).strip("[]").replace(",", " ").split()
        values = pd.to_numeric(pd.Series(words, dtype=object), errors="coerce").to_numpy(float)
        if len(values) > len(row) or not (np.abs(values) < 1e9).all():
            raise InputError(f"{path}: {name} must list at most {len(row)} numbers, and is {str(text)[:40]!r}.")
        row[: len(values)] = values
    return terms


def _used(terms: Array) -> Array | None:
    """Without the last terms that no group has; None if that leaves none."""
    present = np.flatnonzero(terms.any(axis=0))
    return terms[:, : max(2, present[-1] + 1)].astype(np.float32) if len(present) else None


def _mtf(path: Path, name: str, folders: list[Path], per_pixel: Array) -> Array:
    """A detector's MTF at frequencies in cycles per detector pixel."""
    found = next((folder / name for folder in folders if os.path.isfile(folder / name)), None)  # noqa: PTH113
    if found is None:
        raise InputError(
            f"{path} mixes detectors, and their rlnMtfFileName {name} was not found: "
            "put that file beside it, or remove the column."
        )
    names = ["rlnResolutionInversePixel", "rlnMtfValue"]
    for table in read_tables(found).values():
        if set(names) <= set(table) and len(table):
            frequencies, values = table[names].apply(pd.to_numeric, errors="coerce").to_numpy(float).T
            if (np.diff(frequencies) > 0).all() and ((values > 1e-3) & (values < 10)).all():
                return np.interp(per_pixel, frequencies, values)
    raise InputError(f"{found} is not an MTF curve: it needs a rising {names[0]} and a positive {names[1]}.")


@dataclass(frozen=True)
class OpticsGroups:
    """The groups that have particles. The map takes the box and pixel size that most particles have."""

    columns: Columns
    table: pd.DataFrame  # a complete optics table of RELION 3.1
    group: Array  # each particle's row in it
    member: Array  # one particle of each group
    boxes: Array
    pixel_sizes: Array
    box: int
    pixel_size: float

    @staticmethod
    def find(columns: Columns, boxes: Array, pixel_sizes: Array) -> OpticsGroups:
        own = [name for name in _GROUP_COLUMNS if name in columns.table]
        keys = columns.table[own].assign(row=columns.optics_row, box=boxes, pixel=pixel_sizes.round(5))
        if "rlnOpticsGroup" in columns.table:
            keys["number"] = columns.numbers("rlnOpticsGroup")
        order = ["row", *(name for name in keys if name != "row")]
        group = keys.groupby(order, dropna=False).ngroup().to_numpy()
        _, member, counts = np.unique(group, return_index=True, return_counts=True)
        if len(member) > MOST_GROUPS:
            raise InputError(
                f"{columns.path} has {len(member):,} sets of optics values, past the limit of {MOST_GROUPS:,}: "
                "give similar micrographs one optics group."
            )
        boxes, pixel_sizes, rows = boxes[member], pixel_sizes[member], columns.optics_row[member]
        table = columns.optics.iloc[rows].reset_index(drop=True)
        table = table.assign(**{name: columns.table[name].iloc[member].to_numpy() for name in own})
        if "rlnOpticsGroup" not in table or len(set(rows)) < len(rows):
            table = table.drop(columns="rlnOpticsGroupName", errors="ignore").assign(rlnOpticsGroup=table.index + 1)
        if "rlnOpticsGroupName" not in table:
            table["rlnOpticsGroupName"] = [f"opticsGroup{number}" for number in table["rlnOpticsGroup"]]
        table = table.assign(rlnImagePixelSize=pixel_sizes, rlnImageSize=boxes, rlnImageDimensionality=2)
        main = pd.Series(counts).groupby([boxes, pixel_sizes]).transform("sum").argmax()
        return OpticsGroups(
            columns, table, group, member, boxes, pixel_sizes, int(boxes[main]), float(pixel_sizes[main])
        )

    def _numbers(self, name: str, default: float | None = None, low: float = -1e9, high: float = 1e9) -> Array:
        return self.columns.numbers(name, default, low, high)[self.member]

    @property
    def field_angstrom(self) -> float:
        return self.box * self.pixel_size

    def ctf(self, values: list[Array]) -> Array:
        return ctf_coefficients(self.field_angstrom, *values)

    def stretch(self) -> Array:
        """For each group, the matrix that takes a position in its images to the true one, both in Å."""
        entries = [self._numbers(name, plain, plain - 0.3, plain + 0.3) for name, plain in _MAGNIFICATION.items()]
        return np.linalg.inv(np.column_stack(entries).reshape(-1, 2, 2)).transpose(0, 2, 1)

    def _gains(self, folders: list[Path]) -> Array:
        """As in RELION, groups are brought to their mean MTF, and that stays in the map."""
        per_angstrom = np.arange(self.box // 2 + 1) / self.field_angstrom
        gains = (per_angstrom <= 0.50005 / self.pixel_sizes[:, None]).astype(float)
        names = self.table.get("rlnMtfFileName", pd.Series(dtype=str))
        if names.nunique() > 1:
            detector = self._numbers("rlnMicrographOriginalPixelSize", low=0.05, high=100)
            curves = np.ones_like(gains)
            for name in set(names) - {"", "None"}:
                rows = (names == name).to_numpy()
                curves[rows] = _mtf(self.columns.path, name, folders, np.outer(detector[rows], per_angstrom))
            gains *= curves.mean(axis=0) / curves
        return gains.astype(np.float32)

    def optics(self, folders: list[Path]) -> Optics:
        """`folders` may hold MTF files."""
        path = self.columns.path
        ratios = self.pixel_sizes / self.pixel_size
        fields = ratios * self.boxes / self.box
        for group in np.flatnonzero((np.abs(np.log2(ratios)) > 3) | (np.abs(np.log2(fields)) > 1))[:1]:
            raise InputError(
                f"{path} mixes images of {self.box} pixels of {self.pixel_size:g} Å with images of {self.boxes[group]} "
                f"pixels of {self.pixel_sizes[group]:g} Å, which is too unlike: extract them alike."
            )
        stretch = self.stretch() * ratios[:, None, None]
        resampled = (self.boxes != self.box) | (np.abs(stretch - np.eye(2)).max(axis=(1, 2)) > 1e-4)
        odd, even = (_zernike(path, self.table, name) for name in ("rlnOddZernike", "rlnEvenZernike"))
        tilt = np.column_stack([self._numbers(name, 0, -100, 100) for name in _TILT])
        if tilt.any():
            odd[:, :5] += beam_tilt_terms(tilt, self._numbers("rlnVoltage"), self._numbers("rlnSphericalAberration"))
        flipped, premultiplied = (self._numbers(name, 0, 0, 1) > 0 for name in _FLAGS)
        gains = self._gains(folders)
        return Optics(
            resampled=resampled if resampled.any() else None,
            stretch=stretch if resampled.any() else None,
            odd=_used(odd),
            even=_used(even),
            gain=gains if (gains != 1).any() else None,
            flipped=flipped if flipped.any() else None,
            premultiplied=premultiplied if premultiplied.any() else None,
        )
