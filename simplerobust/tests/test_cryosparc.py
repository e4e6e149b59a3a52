"""cryoSPARC's files give what the same particles give as a STAR file."""

import mrcfile
import numpy as np
import pytest
import starfile
from numpy.lib.recfunctions import repack_fields
from scipy.spatial.transform import Rotation

from simplerobust.core.imaging.rotations import from_euler
from simplerobust.formats.particle_tables import read_particle_tables
from simplerobust.formats.particles import ANGLES, SHIFTS, read_particles
from simplerobust.jobs import InputError
from simplerobust.tests.helpers import correlation, run


def as_cs(blocks, folder=""):
    """The rows that cryoSPARC would hold, had it aligned the particles at twice their pixel size."""
    table = blocks["particles"].merge(blocks["optics"], how="left")
    numbers, paths = zip(*table["rlnImageName"].str.split("@"), strict=True)
    count, pixel = len(table), table["rlnImagePixelSize"].to_numpy()
    fields = {
        "uid": np.random.default_rng(0).integers(2**64, size=count, dtype=np.uint64),
        "blob/path": np.array([folder + path for path in paths], "S"),
        "blob/idx": np.array(numbers, np.uint32) - 1,
        "blob/shape": table[["rlnImageSize"] * 2].to_numpy(np.uint32),
        "blob/psize_A": pixel,
        "blob/sign": -np.ones(count),
        "ctf/exp_group_id": table["rlnOpticsGroup"].to_numpy(np.uint32),
        "ctf/accel_kv": table["rlnVoltage"],
        "ctf/cs_mm": table["rlnSphericalAberration"],
        "ctf/amp_contrast": table["rlnAmplitudeContrast"],
        "ctf/df1_A": table["rlnDefocusU"],
        "ctf/df2_A": table["rlnDefocusV"],
        "ctf/df_angle_rad": np.deg2rad(table["rlnDefocusAngle"]),
        "ctf/phase_shift_rad": np.deg2rad(table.get("rlnPhaseShift", np.zeros(count))),
        "ctf/scale": table.get("rlnCtfScalefactor", np.ones(count)),
        "ctf/bfactor": table.get("rlnCtfBfactor", np.zeros(count)),
        "ctf/tilt_A": np.zeros((count, 2)),
        "alignments3D/split": table["rlnRandomSubset"].to_numpy(np.uint32) - 1,
        "alignments3D/pose": Rotation.from_matrix(from_euler(table[ANGLES].to_numpy())).inv().as_rotvec(),
        "alignments3D/shift": table[SHIFTS].to_numpy() / (2 * pixel[:, None]),
        "alignments3D/psize_A": 2 * pixel,
        "location/micrograph_path": np.full(count, b"J2/motioncorrected/a.mrc"),
        "location/micrograph_shape": np.tile(np.uint32([3000, 4000]), (count, 1)),
        "location/center_x_frac": np.linspace(0.1, 0.9, count),
        "location/center_y_frac": np.full(count, 0.5),
    }
    fields = {name: np.asarray(values) for name, values in fields.items()}
    types = [(name, "f4" if each.dtype.kind == "f" else each.dtype, each.shape[1:]) for name, each in fields.items()]
    return np.rec.fromarrays(fields.values(), dtype=types)


def save(path, rows, *results):
    names = [name for name in rows.dtype.names if not results or name.startswith(("uid", *results))]
    with path.open("wb") as file:
        np.save(file, repack_fields(rows[names]))
    return path


@pytest.fixture
def project(rigid, tmp_path):
    """The rows of a job J9, whose images lie in the sibling job J3."""
    for job in ("J3/extract", "J9"):
        (tmp_path / job).mkdir(parents=True)
    (tmp_path / "J3/extract/posed.mrc").symlink_to(rigid.posed.with_suffix(".mrcs"))
    blocks = starfile.read(rigid.posed)
    blocks["particles"]["rlnImageName"] = blocks["particles"]["rlnImageName"].str.removesuffix("s")
    return as_cs(blocks, "J3/extract/")


def test_a_job_and_its_passthrough_file(project, rigid, tmp_path):
    path = save(tmp_path / "J9/J9_005_particles.cs", project[::-1], "alignments3D", "ctf")
    with pytest.raises(InputError, match=r"lacks the field blob/path.*passthrough"):
        read_particles(path)
    stale = project.copy()
    stale["ctf/df1_A"] += 5000
    save(tmp_path / "J9/J9_passthrough_particles.cs", stale, "blob", "location", "ctf")
    stale["uid"][0], stale["blob/idx"] = 1, 0
    save(tmp_path / "J9/J9_passthrough_other.cs", stale, "blob")
    for name, particles in (("cs", path), ("star", rigid.posed)):
        run("reconstruct", particles, tmp_path / name, threads=1)
    for half in ("half1.mrc", "half2.mrc"):
        assert correlation(mrcfile.read(tmp_path / "cs" / half), mrcfile.read(tmp_path / "star" / half)) > 0.99999

    read_particles(path).write(tmp_path / "out.star")
    table = starfile.read(tmp_path / "out.star")["particles"]
    assert list(table["cryosparcUid"]) == list(project["uid"][::-1])
    assert table[["rlnCoordinateX", "rlnCoordinateY"]].iloc[-1].tolist() == [400, 1500]


def test_phase_shifts_are_in_radians_and_exports_mark_their_paths(project, tmp_path):
    project["ctf/phase_shift_rad"] = np.pi / 2
    project["blob/path"] = b">posed.mrc"
    file = read_particles(save(tmp_path / "J9/exported.cs", project), tmp_path / "J3/extract")
    assert file.table["rlnPhaseShift"].to_numpy() == pytest.approx(90)


@pytest.mark.parametrize(
    ("field", "value", "message"),
    [
        ("ctf/tilt_A", 3000, "uses ctf/tilt_A"),
        ("alignments3D/pose", np.nan, "particle 3: alignments3D/pose"),
        ("ctf/df2_A", np.inf, "particle 3: rlnDefocusV is not a number"),
        ("blob/idx", 2**32 - 1, "particle 3: 4294967296@J3/extract/posed.mrc is not in its stack"),
    ],
)
def test_bad_rows(field, value, message, project, tmp_path):
    project[field][2] = value
    with pytest.raises(InputError, match=message):
        read_particles(save(tmp_path / "J9/bad.cs", project))


def test_bad_files(project, tmp_path):
    whole = save(tmp_path / "a.cs", project).read_bytes()
    for content, message in ((whole[:-9], "truncated"), (b"\x95CSDAT" + whole, "compressed"), (b"", "not a cryoSPARC")):
        (tmp_path / "a.cs").write_bytes(content)
        with pytest.raises(InputError, match=message):
            read_particles(tmp_path / "a.cs")
    (tmp_path / "a.cs").write_bytes(whole.replace(b"'blob/path', '|S20'", b"'p','|S4294967295' "))
    with pytest.raises(InputError, match="damaged"):
        read_particles(tmp_path / "a.cs")
    with pytest.raises(InputError, match="damaged"):
        read_particles(save(tmp_path / "a.cs", np.array([(1,)], [("pickled", object)])))


def test_cryosparcs_own_import_of_a_star_file(shared):
    star, cs = (read_particles(shared / f"data/particles/small/empiar_10076_7.{kind}") for kind in ("star", "cs"))
    rows, samples = np.arange(7), star.particles.disc()
    assert np.array_equal(star.particles.spectra(rows, samples), cs.particles.spectra(rows, samples))
    assert np.allclose(star.particles.transfer(rows, samples), cs.particles.transfer(rows, samples), atol=2e-3)
    assert star.poses is None and cs.poses is None


def test_classes_count_from_one(shared):
    table = read_particle_tables(shared / "data/metadata/cryosparc_exported_2d_particles.cs")["particles"]
    assert table["rlnClassNumber"][:2].tolist() == [5, 2] and table["rlnImageName"][0].startswith("000001@J1/imported")
