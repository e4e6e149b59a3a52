"""STAR and MRC files as such: what we write reads back, here and in other programs, and damage is refused."""

import gzip
import io

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from simplerobust.formats import star
from simplerobust.formats.mrc import MrcFile, read_map, write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.scattered import read_images
from simplerobust.formats.star import read_tables, write_tables
from simplerobust.jobs import InputError
from simplerobust.tests.fuzz import fuzz
from simplerobust.tests.test_cryosparc import as_cs
from simplerobust.tests.test_optics import EFFECTS, tables

words = st.text(st.characters(codec="utf-8", exclude_characters="\n\r\0'"), max_size=12) | st.sampled_from(
    ["data_x", "loop_", "_label", "#1", "007", "nan", "it's", "'", '"', "a b", " ", "a\tb", "\v", "\x1c"]
)
COLUMNS = {
    "rlnImageName": (words, str),
    "real": (st.floats(), float),
    "whole": (st.integers(-(2**63), 2**63 - 1), np.int64),
    "uid": (st.integers(2**63, 2**64 - 1), np.uint64),
}


@st.composite
def star_tables(draw):
    count, names = draw(st.integers(1, 7)), draw(st.lists(st.sampled_from(list(COLUMNS)), min_size=1, unique=True))
    values = {name: draw(st.lists(COLUMNS[name][0], min_size=count, max_size=count)) for name in names}
    return pd.DataFrame({name: pd.Series(values[name], dtype=COLUMNS[name][1]) for name in names})


@given(st.dictionaries(st.sampled_from(["", "optics", "particles"]), star_tables(), min_size=1))
def test_star_tables_round_trip(tmp_path_factory, blocks):
    path = tmp_path_factory.getbasetemp() / "round.star"
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(star, "_BATCH_ROWS", 3)
        write_tables(path, blocks)
        again = read_tables(path)
    assert list(again) == list(blocks)
    for name, table in blocks.items():
        pd.testing.assert_frame_equal(again[name], table, check_exact=True)


def test_a_column_takes_the_type_that_all_its_rows_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(star, "_BATCH_ROWS", 1)
    (tmp_path / "a.star").write_text(f"data_\nloop_\n_a\n_b\n_c\n_d\ndata_1/x 1 1 1\ndata_2/x 2.5 {2**64 - 1} text\n")
    expected = {"a": ["data_1/x", "data_2/x"], "b": [1, 2.5], "c": [1, 2**64 - 1], "d": ["1", "text"]}
    assert read_tables(tmp_path / "a.star")[""].to_dict("list") == expected


def test_empty_tables_and_names_that_no_star_file_can_hold(tmp_path):
    write_tables(tmp_path / "a.star", {"particles": pd.DataFrame({"a": []}), "next": pd.DataFrame({"b": [True]})})
    assert [table.to_dict("list") for table in read_tables(tmp_path / "a.star").values()] == [{"a": []}, {"b": [1]}]
    with pytest.raises(InputError, match="line break"):
        write_tables(tmp_path / "a.star", {"particles": pd.DataFrame({"a": ["one\n_rlnOther 2"]})})
    assert list(read_tables(tmp_path / "a.star")) == ["particles", "next"]


def test_real_star_files_read_as_starfile_reads_them(shared):
    paths = sorted((shared / "data").rglob("*.star"))
    assert len(paths) > 15
    for path in paths:
        ours, theirs = read_tables(path), starfile.read(path, always_dict=True)
        assert list(ours) == list(theirs)
        for name, block in theirs.items():
            block = pd.DataFrame([block]) if isinstance(block, dict) else block
            pd.testing.assert_frame_equal(ours[name], block.astype(ours[name].dtypes), rtol=1e-12)


PLAIN = "data_t\nloop_\n_a #1\n_b #2\n1 x\n2 y\n"


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff" + PLAIN,
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "  \r\n\r\n# note\r\n"),
        PLAIN.replace(" ", "\t").rstrip(),
        PLAIN.replace("x", "'x' # first").replace("y", '"y"'),
    ],
)
def test_star_text_as_editors_save_it(text, tmp_path):
    (tmp_path / "a.star").write_bytes(text.encode())
    assert read_tables(tmp_path / "a.star")["t"].to_dict("list") == {"a": [1, 2], "b": ["x", "y"]}


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (PLAIN.replace("_b", "_a").encode(), "line 4: the column a occurs twice"),
        (PLAIN.replace("1 x", "1").encode(), "line 5 has 1 values for 2 columns"),
        (PLAIN.replace("y", "my file").encode(), "line 6 has 3 values for 2 columns"),
        (2 * PLAIN.encode(), "line 7: the block data_t occurs twice"),
        (b"a,b\n1,2\n", "is not a STAR file"),
        (gzip.compress(PLAIN.encode(), mtime=0), "compressed"),
        (PLAIN.encode("utf-16"), "UTF-8"),
    ],
)
def test_bad_star_text(content, message, tmp_path):
    (tmp_path / "a.star").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_tables(tmp_path / "a.star")


sizes = st.integers(1, 5)


@given(
    arrays(np.float32, st.tuples(sizes, sizes, sizes), elements=st.floats(-(2.0**50), 2.0**50, width=32)),
    st.floats(0.05, 100),
    st.text(max_size=100),
    st.booleans(),
)
def test_mrc_files_round_trip(tmp_path_factory, data, pixel_size, label, stack):
    path = tmp_path_factory.getbasetemp() / "round.mrc"
    write_mrc(path, data, pixel_size, label, stack)
    file, order = MrcFile.open(path), np.r_[np.arange(len(data)), len(data) - 1, 0]
    assert np.array_equal(file.read(order), data[order]) and np.array_equal(mrcfile.read(path).ravel(), data.ravel())
    assert file.voxel_size == pytest.approx([pixel_size] * 3, rel=1e-6)
    report = io.StringIO()
    assert mrcfile.validate(path, report), report.getvalue()


@pytest.mark.parametrize("dtype", ["i1", "<i2", ">i2", "<u2", "<f2", ">f2", "<f4", ">f4"])
def test_mrc_modes_byte_orders_and_extended_headers(dtype, tmp_path):
    data = np.random.default_rng(0).integers(0, 100, (3, 16, 16)).astype(dtype)
    with mrcfile.new(tmp_path / "a.mrc", data) as file:
        file.set_extended_header(np.zeros(100, "V1"))
    assert np.array_equal(MrcFile.open(tmp_path / "a.mrc").read_all(), data)
    images, order = np.empty((4, 16, 16), np.float32), np.array([2, 0, 0, 1])
    read_images(MrcFile.open(tmp_path / "a.mrc"), order, images)
    assert np.array_equal(images, data[order])


@pytest.mark.filterwarnings("ignore::RuntimeWarning")
def test_every_float16_is_widened_as_numpy_does(tmp_path):
    data = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(16, 64, 64)
    mrcfile.new(tmp_path / "a.mrcs", data).close()
    images = np.empty(data.shape, np.float32)
    read_images(MrcFile.open(tmp_path / "a.mrcs"), np.arange(16), images)
    assert np.array_equal(images, data, equal_nan=True)


def test_a_stack_that_shrinks_or_vanishes_is_named(tmp_path):
    path, images = tmp_path / "é.mrcs", np.empty((2, 16, 16), np.float32)
    write_mrc(path, np.ones((3, 16, 16)), 1.0, "ones", stack=True)
    file = MrcFile.open(path)
    path.write_bytes(path.read_bytes()[:-1])
    read_images(file, np.array([0, 1]), images)
    assert images.all()
    with pytest.raises(InputError, match=r"é\.mrcs became shorter"):
        read_images(file, np.array([0, 2]), images)
    path.unlink()
    with pytest.raises(InputError, match=r"é\.mrcs: no such file"):
        read_images(file, np.array([0, 1]), images)


def test_a_map_with_permuted_axes(tmp_path):
    volume = np.random.default_rng(0).random((8, 8, 8), np.float32)
    write_mrc(tmp_path / "map.mrc", volume.transpose(1, 2, 0), 2.0, "sections along y, rows along x")
    with mrcfile.open(tmp_path / "map.mrc", "r+") as file:
        file.header.maps, file.header.mapr, file.header.mapc = 2, 1, 3
    assert np.array_equal(read_map(tmp_path / "map.mrc")[0], volume)


@pytest.fixture
def small_set(tmp_path):
    """Six particles in two groups, with every column that means something."""
    columns = {name: values for effect in EFFECTS.values() for name, values in effect.items()}
    columns |= {"rlnCtfDataArePhaseFlipped": [1, 0], "rlnCtfDataAreCtfPremultiplied": [0, 1]}
    columns |= {"rlnMtfFileName": ["mtf.star", "None"], "rlnMicrographOriginalPixelSize": 1.0}
    blocks = tables(rlnImageSize=[16, 18], rlnImagePixelSize=[4.0, 3.5], **columns)
    table = blocks["particles"].groupby("rlnOpticsGroup").head(3).round(2)
    blocks["particles"] = table.assign(rlnMicrographName="a b.mrc", rlnCoordinateX=range(6), rlnCoordinateY=7)
    for group, box in ((1, 16), (2, 18)):
        images = np.random.default_rng(group).standard_normal((6, box, box))
        write_mrc(tmp_path / f"group{group}.mrcs", images, 0, "noise", stack=True)
    curve = pd.DataFrame({"rlnResolutionInversePixel": [0, 0.5], "rlnMtfValue": [1, 0.5]})
    write_tables(tmp_path / "mtf.star", {"mtf": curve})
    return blocks


def use_particles(path):
    """Whatever is accepted must give numbers, and be written as a file that is accepted too."""
    file = read_particles(path)
    rows, samples = np.arange(len(file.table)), file.particles.disc()
    assert np.isfinite(file.particles.spectra(rows, samples)).all()
    assert np.isfinite(file.particles.transfer(rows, samples)).all()
    file.write(path.with_name("written.star"), file.poses)
    try:
        assert len(read_particles(path.with_name("written.star")).table) == len(rows)
    except InputError as error:
        raise AssertionError("our own file was refused") from error


def test_fuzz_star_files(small_set, tmp_path):
    table = small_set["particles"].merge(small_set["optics"].drop(columns="rlnImagePixelSize"))
    table = table.rename(columns=lambda name: name.removesuffix("Angst")).drop(columns="rlnOpticsGroup")
    keys = "".join(f"_{name} {value}\n" for name, value in small_set["optics"].iloc[0].items())
    names = [f"{number}@./group1.mrcs:mrcs" for number in range(1, 7)]
    unsplit = small_set["particles"].drop(columns="rlnRandomSubset").assign(rlnOpticsGroup=1, rlnImageName=names)
    samples = []
    for blocks in (small_set, {"": table.assign(rlnDetectorPixelSize=4.0, rlnMagnification=1e4)}, {"p": unsplit}):
        write_tables(tmp_path / "a.star", blocks)
        samples.append((tmp_path / "a.star").read_bytes())
    samples[2] += f"data_optics\n{keys}".encode()
    fuzz(use_particles, tmp_path / "a.star", samples, cases=100)


def test_fuzz_cs_files(small_set, tmp_path):
    rows = as_cs(small_set)
    with (tmp_path / "a.cs").open("wb") as file:
        np.save(file, rows)
    fuzz(use_particles, tmp_path / "a.cs", [(tmp_path / "a.cs").read_bytes()], cases=100)


def test_fuzz_mrc_files(tmp_path):
    def use(path):
        volume, pixel_size = read_map(path)
        assert np.isfinite(volume).all() and 0 <= pixel_size < np.inf

    samples = []
    for dtype in ("<f4", ">f4", "<f2", "i1"):
        mrcfile.write(tmp_path / "a.mrc", np.arange(64).reshape(4, 4, 4).astype(dtype), overwrite=True, voxel_size=2)
        samples.append((tmp_path / "a.mrc").read_bytes())
    fuzz(use, tmp_path / "a.mrc", samples, cases=1000)
