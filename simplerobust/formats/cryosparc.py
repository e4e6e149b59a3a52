"""cryoSPARC's ``.cs`` files, as the tables that a STAR file would hold."""

import tokenize
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
lazy from scipy.spatial.transform import Rotation

from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.files import opened

MOST_PARTICLES = 20_000_000
_NUMPY_MARK, _COMPRESSED_MARKS = b"\x93NUMPY", (b"\x94CSDAT", b"\x95CSDAT", b"PAR1", b"ARROW1")
# Fields with a STAR column: the factor to the column's unit, and the offset.
_NUMBERS = {
    "blob/psize_A": ("rlnImagePixelSize", 1, 0),
    "ctf/accel_kv": ("rlnVoltage", 1, 0),
    "ctf/cs_mm": ("rlnSphericalAberration", 1, 0),
    "ctf/amp_contrast": ("rlnAmplitudeContrast", 1, 0),
    "ctf/df1_A": ("rlnDefocusU", 1, 0),
    "ctf/df2_A": ("rlnDefocusV", 1, 0),
    "ctf/df_angle_rad": ("rlnDefocusAngle", 180 / np.pi, 0),
    "ctf/phase_shift_rad": ("rlnPhaseShift", 180 / np.pi, 0),
    "ctf/bfactor": ("rlnCtfBfactor", 1, 0),
    "ctf/scale": ("rlnCtfScalefactor", 1, 0),
    "alignments3D/split": ("rlnRandomSubset", 1, 1),
    "alignments3D/class": ("rlnClassNumber", 1, 1),
    "alignments2D/class": ("rlnClassNumber", 1, 1),
}
_OPTICS = ["rlnImagePixelSize", "rlnImageSize", "rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast"]
# Only cryoSPARC itself could confirm a conversion of these terms, and a wrong sign would double their effect.
_ABERRATIONS = ["ctf/shift_A", "ctf/tilt_A", "ctf/trefoil_A", "ctf/tetra_A", "ctf/anisomag"]


def is_cs(path: Path) -> bool:
    with opened(path) as file:
        return path.suffix == ".cs" or file.read(8).startswith((_NUMPY_MARK, *_COMPRESSED_MARKS))


def load_cs(path: Path) -> Array:
    """The file's rows as a structured array, which is mapped and not read."""
    with opened(path) as file:
        mark = file.read(8)
    if mark.startswith(_COMPRESSED_MARKS):
        raise InputError(f"{path} is in cryoSPARC's compressed form: save it again in the NumPy form.")
    if not mark.startswith(_NUMPY_MARK):
        raise InputError(f"{path} is not a cryoSPARC .cs file.")
    try:
        with warnings.catch_warnings(action="ignore"):
            rows = np.load(path, mmap_mode="r", allow_pickle=False, max_header_size=2**20)
    except (ValueError, TypeError, SyntaxError, OverflowError, LookupError, tokenize.TokenError) as error:
        raise InputError(f"{path} is a truncated or damaged .cs file: copy it again.") from error
    if rows.ndim != 1 or not rows.dtype.names:
        raise InputError(f"{path} is a NumPy array without fields, not a cryoSPARC .cs file.")
    if not all(0 <= rows.dtype[name].itemsize <= rows.itemsize for name in rows.dtype.names):  # NumPy lets sizes wrap
        raise InputError(f"{path} is a damaged .cs file: copy it again.")
    if len(rows) > MOST_PARTICLES:
        raise InputError(f"{path} has {len(rows):,} rows, past the limit of {MOST_PARTICLES:,}: split it.")
    return rows


class _Fields:
    """The fields of a file, and those that its job passed through in files beside it, matched by ``uid``."""

    def __init__(self, path: Path) -> None:
        self.path, rows = path, load_cs(path)
        self.sources: dict[str, tuple[Array, Array | slice]] = dict.fromkeys(rows.dtype.names or (), (rows, np.s_[:]))
        self.passthrough: list[Path] = []
        for other in sorted(path.parent.glob("*passthrough*.cs")) if "uid" in self and len(rows) else []:
            if other != path:
                self._join(other)

    def _join(self, path: Path) -> None:
        rows = load_cs(path)
        # A result such as `ctf` comes whole from one file.
        present = {name.partition("/")[0] for name in self.sources}
        names = [name for name in rows.dtype.names or () if name.partition("/")[0] not in present]
        if names and len(rows) and "uid" in (rows.dtype.names or ()) and rows.dtype["uid"] == np.uint64:
            theirs, ours = np.array(rows["uid"]), self.get("uid", "u")
            order = np.argsort(theirs)
            matches = order[np.searchsorted(theirs[order], ours).clip(max=len(order) - 1)]
            if np.array_equal(theirs[matches], ours):
                self.sources |= dict.fromkeys(names, (rows, matches))
                self.passthrough.append(path)

    def __contains__(self, name: str) -> bool:
        return name in self.sources

    def get(self, name: str, kinds: str = "iuf", shape: tuple[int, ...] | None = ()) -> Array:
        if name not in self:
            raise InputError(
                f"{self.path} lacks the field {name}: give the particles file of a job, "
                "with its passthrough file in the same folder, or export the job's particles."
            )
        rows, matches = self.sources[name]
        if rows[name].dtype.kind not in kinds or shape not in (None, rows[name].shape[1:]):
            raise InputError(f"{self.path} is damaged: its field {name} has the wrong type.")
        values = np.array(rows[name][matches])
        return values if kinds != "iuf" else values.astype(float if values.dtype.kind == "f" else np.int64)

    def text(self, name: str) -> pd.Series:
        """Paths. An export marks each with a leading ``>``."""
        index, distinct = pd.factorize(self.get(name, "S").astype(object))
        paths = [path.decode(errors="replace").lstrip(">") for path in distinct]
        if not all(path.isprintable() for path in paths):
            raise InputError(f"{self.path} is damaged: its field {name} holds something other than paths.")
        return pd.Series(paths, dtype=str).take(index).reset_index(drop=True)


def _poses(fields: _Fields) -> dict[str, Array]:
    vectors = fields.get("alignments3D/pose", shape=(3,))
    for row in np.flatnonzero(~(np.abs(vectors) < 1e3).all(axis=1))[:1]:
        raise InputError(f"{fields.path}, particle {row + 1}: alignments3D/pose is not a rotation.")
    # The pose turns the image's axes into the volume's: it is the transpose of RELION's matrix.
    with warnings.catch_warnings(action="ignore"):  # of rot being arbitrary at the poles
        angles = Rotation.from_rotvec(vectors).as_euler("ZYZ", degrees=True)
    # Shifts count the pixels that the alignment used, which need not be those of the images.
    unit = fields.get("alignments3D/psize_A")
    for row in np.flatnonzero(~(unit > 0))[:1]:
        raise InputError(f"{fields.path}, particle {row + 1}: alignments3D/psize_A must be above zero.")
    shifts = fields.get("alignments3D/shift", shape=(2,)) * unit[:, None]
    names = ["rlnAngleRot", "rlnAngleTilt", "rlnAnglePsi", "rlnOriginXAngst", "rlnOriginYAngst"]
    return dict(zip(names, np.c_[angles, shifts].T.round(6), strict=True))


def _refuse_unmodelled(fields: _Fields) -> None:
    for name in ("blob/psize_A", "ctf/df1_A"):
        fields.get(name)
    for name in _ABERRATIONS:
        if name in fields and fields.get(name, shape=None).any():
            raise InputError(
                f"{fields.path} uses {name}, which cannot be converted safely: give particles from before "
                "cryoSPARC's Global CTF Refinement, or reset its terms there, or refine them in RELION."
            )
    if "filament/filament_uid" in fields:
        raise InputError(f"{fields.path} is a helical set (filament/filament_uid), which is not supported.")


@np.errstate(all="ignore")  # what is not a number is refused later, with its row
def read_cs_tables(path: Path, for_imaging: bool = False) -> tuple[dict[str, pd.DataFrame], list[Path]]:
    """RELION 3.1's two tables, and the passthrough files that went into them."""
    fields = _Fields(path)
    stacks, numbers = fields.text("blob/path"), pd.Series(fields.get("blob/idx", "iu").astype(np.int64) + 1)
    if numbers.empty:
        raise InputError(f"{path} has no particles.")
    if for_imaging:
        _refuse_unmodelled(fields)
    columns = {"rlnImageName": numbers.astype(str).str.zfill(6) + "@" + stacks}
    for field, (name, factor, offset) in _NUMBERS.items():
        if field in fields:
            columns[name] = (fields.get(field) * factor + offset).round(6)
    if not np.any(columns.get("rlnCtfScalefactor", 0)):  # zero stands for a value that no job has set
        columns.pop("rlnCtfScalefactor", None)
    if "blob/shape" in fields:
        columns["rlnImageSize"] = fields.get("blob/shape", shape=(2,))[:, 0]
    if "alignments3D/pose" in fields:
        columns |= _poses(fields)
    elif "alignments2D/shift" in fields and "alignments2D/psize_A" in fields:
        shifts = fields.get("alignments2D/shift", shape=(2,)) * fields.get("alignments2D/psize_A")[:, None]
        columns["rlnOriginXAngst"], columns["rlnOriginYAngst"] = shifts.T.round(6)
    if "location/micrograph_path" in fields and "location/center_x_frac" in fields:
        columns["rlnMicrographName"] = fields.text("location/micrograph_path")
        height, width = fields.get("location/micrograph_shape", shape=(2,)).T
        columns["rlnCoordinateX"] = (fields.get("location/center_x_frac") * width).round(2)
        columns["rlnCoordinateY"] = (fields.get("location/center_y_frac") * height).round(2)
        if "location/micrograph_psize_A" in fields and (unit := fields.get("location/micrograph_psize_A")).all():
            columns["rlnMicrographPixelSize"] = unit.round(6)
    if "uid" in fields:
        columns["cryosparcUid"] = fields.get("uid", "u")
    table = pd.DataFrame(columns)

    optics = pd.DataFrame({name: table.pop(name) for name in _OPTICS if name in table}, table.index)
    keys = {"exposures": "ctf/exp_group_id", "sign": "blob/sign"}  # each group's contrast is judged on its own
    keyed = optics.assign(one=1, **{name: fields.get(field) for name, field in keys.items() if field in fields})
    groups = keyed.groupby(list(keyed), dropna=False).ngroup().to_numpy()
    optics = optics.iloc[np.unique(groups, return_index=True)[1]].reset_index(drop=True)
    optics.insert(0, "rlnOpticsGroup", optics.index + 1)
    optics.insert(1, "rlnOpticsGroupName", [f"opticsGroup{number}" for number in optics["rlnOpticsGroup"]])
    tables = {"optics": optics.assign(rlnImageDimensionality=2), "particles": table.assign(rlnOpticsGroup=groups + 1)}
    return tables, fields.passthrough
