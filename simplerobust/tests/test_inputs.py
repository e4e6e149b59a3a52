"""Files as users have them: the clean result, or one line that names the cause."""

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
from hypothesis import given
from hypothesis import strategies as st

from simplerobust.core.imaging.volumes import shell_correlation
from simplerobust.formats.mrc import read_map, write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.jobs import InputError
from simplerobust.tests.helpers import PIXEL, correlation, run


@pytest.fixture(scope="module")
def clean(rigid, tmp_path_factory):
    output = tmp_path_factory.mktemp("clean")
    run("reconstruct", rigid.posed, output)
    return mrcfile.read(output / "half1.mrc")


def test_reconstruction_matches_the_truth(rigid, clean):
    assert shell_correlation(clean, rigid.states[0])[1:12].min() > 0.9


def relion_30(optics, table):
    microscope = optics[["rlnVoltage", "rlnSphericalAberration", "rlnAmplitudeContrast"]].iloc[0].to_dict()
    shifts = {f"rlnOrigin{axis}": table.pop(f"rlnOrigin{axis}Angst") / PIXEL for axis in "XY"}
    table = table.drop(columns="rlnOpticsGroup").assign(rlnDetectorPixelSize=PIXEL, rlnMagnification=10000.0)
    return {"": table.assign(**microscope, **shifts)}


def two_groups(optics, table):
    optics = pd.concat([optics.assign(rlnOpticsGroup=7), optics.assign(rlnOpticsGroupName="other")])
    return {"optics": optics, "particles": table.assign(rlnOpticsGroup=np.where(table.index < 500, 7, 1))}


@pytest.mark.parametrize(
    "edit",
    [
        relion_30,
        two_groups,
        lambda optics, table: {"particles": table.sample(frac=1, random_state=0), "optics": optics},
        lambda optics, table: {"optics": optics.assign(rlnBeamTiltX=0.0, rlnOddZernike="[0,0]"), "particles": table},
    ],
    ids=["relion_30", "two_groups", "shuffled_optics_last", "neutral_columns"],
)
def test_other_forms_of_star_file(edit, rigid, clean, tmp_path):
    star = rigid.edited(tmp_path / "edited.star", edit)
    star.write_bytes(star.read_bytes().replace(b"\n", b"\r\n"))
    run("reconstruct", star, tmp_path / "run")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), clean) > 0.999
    file = read_particles(star)
    file.write(tmp_path / "written.star")
    again = read_particles(tmp_path / "written.star")
    assert np.allclose(again.particles.ctf, file.particles.ctf) and np.allclose(again.poses.shifts, file.poses.shifts)


@pytest.mark.parametrize(
    "change",
    [lambda x: x.astype(np.float16), lambda x: -x, lambda x: x * np.float32(1e-6), lambda x: x + np.float32(100)],
    ids=["float16", "inverted", "tiny", "offset"],
)
def test_other_forms_of_stack(change, rigid, clean, tmp_path):
    folder = tmp_path / "my data"
    folder.mkdir()
    mrcfile.write(folder / "posed.mrcs", change(rigid.simulation.images))
    (folder / "posed.star").write_bytes(rigid.posed.read_bytes())
    run("dominant", folder / "posed.star", tmp_path / "run")
    assert correlation(mrcfile.read(tmp_path / "run/half1.mrc"), clean) > 0.999
    assert read_particles(tmp_path / "run/dominant_particles.star").stacks.files[0].path == folder / "posed.mrcs"


def setting(column, value, row=2):
    def edit(_, table):
        table[column] = table.get(column, pd.Series(0, table.index)).astype(object)
        table.loc[row, column] = value(table) if callable(value) else value

    return edit


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (
            lambda optics, table: {"optics": optics, "p": table.drop(columns="rlnDefocusU")},
            "lacks the column rlnDefocusU",
        ),
        (
            lambda optics, table: {"optics": optics, "p": table.drop(columns="rlnAnglePsi")},
            "lacks the column rlnAnglePsi",
        ),
        (lambda optics, table: {"optics": optics}, "no table has the column rlnImageName"),
        (lambda optics, table: {"optics": optics.assign(rlnImageSize=64), "p": table}, "rlnImageSize differs"),
        (lambda optics, table: {"optics": optics.assign(rlnMagMat00=0), "p": table}, "rlnMagMat00 must lie"),
        (setting("rlnDefocusV", "nan"), "particle 3: rlnDefocusV is not a number"),
        (setting("rlnOpticsGroup", 9), "particle 3: its rlnOpticsGroup"),
        (setting("rlnImageName", "1@absent.mrcs"), "absent.mrcs, which was not found"),
        (setting("rlnImageName", lambda t: "9" + t["rlnImageName"][2]), "is not in its stack of 1200"),
        (setting("rlnImageName", lambda t: t["rlnImageName"][1]), "in both half sets"),
        (setting("rlnHelicalTubeID", 1), "uses rlnHelicalTubeID"),
    ],
)
def test_bad_particle_files(edit, message, rigid, tmp_path):
    with pytest.raises(InputError, match=message):
        run("reconstruct", rigid.edited(tmp_path / "bad.star", edit), tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_bad_stacks(rigid, tmp_path):
    (tmp_path / "posed.star").write_bytes(rigid.posed.read_bytes())
    whole = bytearray(rigid.posed.with_suffix(".mrcs").read_bytes())
    for content, message in ((whole[:-9], "truncated"), (whole[:-4] + np.float32("nan").tobytes(), "image 1200")):
        (tmp_path / "posed.mrcs").write_bytes(content)
        with pytest.raises(InputError, match=message):
            run("reconstruct", tmp_path / "posed.star", tmp_path / "run")


def test_missing_half_sets_are_made_and_reported(rigid, tmp_path):
    file = read_particles(rigid.edited(tmp_path / "one.star", setting("rlnRandomSubset", 1, slice(None))))
    assert [len(half) for half in file.halves] == [600, 600] and "split at random" in file.notes[0]


def test_names_stay_relative_inside_a_project(rigid, monkeypatch):
    monkeypatch.chdir(rigid.folder)
    (rigid.folder / "job").mkdir()
    read_particles(rigid.posed).write(rigid.folder / "job/out.star")
    assert starfile.read("job/out.star")["particles"]["rlnImageName"][0] == "000001@posed.mrcs"


def test_every_shared_particle_file_is_read_or_refused(shared):
    read = []
    for path in sorted((shared / "data").rglob("*")):
        try:
            read.append(read_particles(path).path.name)
        except InputError as error:
            assert "\n" not in str(error)
    assert {"particles_all.star", "relion31.star", "relion31.v2.star", "empiar_10076_7.star"} <= set(read)


names = st.text("abc/._- é", min_size=1, max_size=12).map(lambda text: f"x{text}x")


@given(st.lists(st.tuples(names, st.floats(-1e9, 1e9), st.integers(-(10**12), 10**12)), min_size=1, max_size=5))
def test_star_tables_round_trip(tmp_path_factory, rows):
    path, table = tmp_path_factory.getbasetemp() / "round.star", pd.DataFrame(rows, columns=["rlnImageName", "a", "b"])
    write_tables(path, {"particles": table})
    pd.testing.assert_frame_equal(read_tables(path)["particles"], table, rtol=1e-12, atol=1e-15)


def test_a_map_with_permuted_axes(tmp_path):
    volume = np.random.default_rng(0).random((8, 8, 8), np.float32)
    write_mrc(tmp_path / "map.mrc", volume.transpose(1, 2, 0), 2.0, "sections along y, rows along x")
    with mrcfile.open(tmp_path / "map.mrc", "r+") as file:
        file.header.maps, file.header.mapr, file.header.mapc = 2, 1, 3
    assert np.array_equal(read_map(tmp_path / "map.mrc")[0], volume)
