"""Model files and tables: round trips, as people save them, and damaged."""

import csv
import io
import re
from dataclasses import asdict, replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplerobust.core.cavg import general
from simplerobust.core.cavg.linear import LinearModel, classify
from simplerobust.core.simulate.classes import example_classes
from simplerobust.formats.cavg.classes import read_classes
from simplerobust.formats.cavg.members import Members, read_selection
from simplerobust.formats.cavg.metadata import listed_classes, read_metadata, write_metadata
from simplerobust.formats.cavg.models import load_model, model_text, read_model
from simplerobust.formats.cavg.tables import Scored, read_analyses, write_analysis
from simplerobust.formats.cavg.text import plain
from simplerobust.jobs import InputError
from simplerobust.tests.class_helpers import CHUNK, POOL, write_cryosparc_job, write_relion_job
from simplerobust.tests.fuzz import fuzz

METADATA = "class,pop,res,corr,manual_state\n1,1200,7.25,0.5,1\n2,0,40.5,-1,0\n3,35,12,0.25,1\n"
NUMBERS = np.array([1, 2, 3])
SEEDS = st.integers(0, 2**32 - 1)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tmp_path_factory.mktemp("files") / "file.txt"


def resaved(text, **dialect):
    """As a spreadsheet saves it, with every row as long as the longest."""
    rows, out = list(csv.reader(text.splitlines(), skipinitialspace=True)), io.StringIO()
    csv.writer(out, **dialect).writerows(row + [""] * (max(map(len, rows)) - len(row)) for row in rows)
    return out.getvalue()


HABITS = {
    "windows": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "old mac": lambda text: text.replace("\n", "\r"),
    "padded": resaved,
    "quoted": lambda text: resaved(text, quoting=csv.QUOTE_ALL),
    "semicolons": lambda text: resaved(text, delimiter=";"),
    "tabs": lambda text: resaved(text, delimiter="\t"),
    "decimal commas": lambda text: re.sub(r"(?<=\d)\.(?=\d)", ",", resaved(text, delimiter=";")),
    "capitals": str.upper,
    "empty rows": lambda text: "\n" + text.replace("\n", "\n,,,\n\n"),
    "title": lambda text: "My class table, from the 3rd run\nsep=,\n\n" + text,
    "spaces": lambda text: text.replace(",", " , "),
}


def write_table(path, seed, count, name="set"):
    rng, model = np.random.default_rng(seed), load_model(CHUNK)
    z, hard, good = rng.uniform(-4, 4, (count, 9)), rng.random(count) < 0.2, rng.random(count) < 0.5
    extra = np.where(hard[:, None], np.nan, rng.normal(size=(count, len(general.FEATURES))))
    decision = classify(model, z, np.where(hard, "gate", "").tolist())
    write_analysis(path, Scored(plain(name), model, rng.permutation(count) + 3, z, z, hard, decision), good, extra)
    return z, hard, good, extra


def read_table(path):
    (table,) = read_analyses([path], [])
    return table.z, table.hard, table.good, table.general_lesson()[0]


def assert_same_arrays(found, expected):
    for ours, theirs in zip(found, expected, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=1e-6)


@given(
    st.builds(
        LinearModel,
        name=st.text().map(plain),
        context=st.sampled_from(["chunk", "pool"]),
        feature_policy=st.just("microchunk"),
        feature_weights=st.tuples(*[st.floats(-1, 100)] * 9),
        **dict.fromkeys(list(LinearModel.__annotations__)[4:9], st.floats(-4, 4)),
        min_accept_frac=st.floats(0, 1),
    )
)
def test_linear_models_round_trip(file, model):
    file.write_text(model_text(model), encoding="utf-8")
    found = read_model(file)
    assert found.weights == pytest.approx(model.weights, abs=1e-6)
    assert asdict(replace(found, feature_weights=0)) == pytest.approx(asdict(replace(model, feature_weights=0)))


@given(SEEDS, st.floats(0, 1))
def test_general_models_round_trip(file, seed, threshold):
    model = load_model("general")
    model = replace(model, weights=tuple(np.random.default_rng(seed).random(len(model.weights))), threshold=threshold)
    file.write_text(model_text(model), encoding="utf-8")
    assert read_model(file) == model


@given(SEEDS, st.integers(1, 12), st.text())
def test_analysis_tables_round_trip(file, seed, count, name):
    expected = write_table(file, seed, count, name)
    assert_same_arrays(read_table(file), expected)


@given(st.lists(st.tuples(st.none() | st.integers(0, 10**9), st.none() | st.floats(0.5, 999)), max_size=8), SEEDS)
def test_class_lists_round_trip(file, values, seed):
    values = [*values, (1, 1.0)]
    numbers = 2 * np.random.default_rng(seed).permutation(len(values)) + 1
    rows = [
        {"class": n, "reason": 'a, "b"; c', "pop": pop, "res": res}
        for n, (pop, res) in zip(numbers, values, strict=True)
    ]
    write_metadata(file, sorted(rows, key=lambda row: -row["class"]))
    np.testing.assert_array_equal(list(read_metadata(file, numbers, []).values()), np.array(values, float).T)


@pytest.mark.parametrize("habit", HABITS)
def test_files_as_people_save_them_give_the_clean_result(habit, file):
    expected = write_table(file, 0, 6)
    file.write_bytes(HABITS[habit](file.read_text()).encode())
    assert_same_arrays(read_table(file), expected)

    file.write_bytes(HABITS[habit](METADATA).encode())
    assert_same_arrays(
        read_metadata(file, NUMBERS, []).values(), [[1200, 0, 35], [7.25, 40.5, 12], [0.5, -1, 0.25], [1, 0, 1]]
    )

    file.write_text(model_text(load_model(POOL)))
    clean = read_model(file)
    file.write_bytes(HABITS[habit](file.read_text()).encode())
    assert replace(read_model(file), name=POOL) == clean


def test_a_short_model_file_is_completed_from_a_preset(file):
    file.write_text("Preset = pool_default_v2\nboundary margin: 1\nfeature_family_set=mine\nuse_otsu_window=.TRUE.")
    notes = []
    assert read_model(file, notes) == replace(
        load_model(POOL), boundary_margin=1, feature_policy="mine", use_otsu_window=True
    )
    assert "taken from pool_default_v2" in notes[0]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("boundary_margn=1", "'boundary_margn' is not a key of a model file. Is it boundary_margin?"),
        ("feature_weights=1,2,3", "must be 9 numbers"),
        ("feature_weights=" + "0,1," * 9, "decimal points"),
        ("use_otsu_window=ture", "must be T or F"),
        ("context=stream", "chunk or pool"),
        ("model_version=10", "later versions"),
        ("boundary_margin=nan", "finite"),
        ("min_accept_frac=95", "between 0 and 1"),
        ("context=pool\ncontext=chunk", "given twice"),
        ("c\0o\0", "not UTF-8"),
    ],
)
def test_a_faulty_model_is_refused_with_its_cause(text, message, file):
    file.write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        read_model(file)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1200", "1.200", "line 2: pop is '1.200', but must be a whole number without separators"),
        ("1200", "0.4", "whole number"),
        ("7.25", "7,25", "line 2 has 6 values"),
        ("12,0.25,1", "12", "line 4 has 3 values"),
        ("\n1,", "\n0,", "counted from 1"),
        ("\n3,", "\n2,", "class 2 more than once"),
        ("\n3,", "\n4,", "class 4, which is not among"),
        ("3,35,12,0.25,1\n", "", "no row for class 3"),
        ("0.25,1", "0.25,maybe", "1 for good, 0 for bad, or unsure"),
        ("corr", "res", "column res twice"),
        ("class", "image", "needs a header with the column class"),
    ],
)
def test_faulty_metadata_is_refused_with_its_cause(old, new, message, file):
    file.write_text(METADATA.replace(old, new))
    with pytest.raises(InputError, match=re.escape(message)):
        read_metadata(file, NUMBERS, [])


@pytest.mark.parametrize(
    ("pattern", "new", "message"),
    [
        ("z_presence", "z_other", "lacks the column z_presence"),
        ("version=4", "version=9", "another version"),
        (r"[^,]*\n\Z", "31\n", "z_presence is 31"),
        (r",[^,]*\n\Z", "", "has 27 values"),
        (r"# general.*\n", "", "lacks the general model's features"),
        (r"\nset(?=.*\n\Z)", "\nother", "dataset_id changes from 'set' to 'other'"),
    ],
)
def test_a_faulty_analysis_table_is_refused_with_its_cause(pattern, new, message, file):
    write_table(file, 1, 6)
    file.write_text(re.sub(pattern, new, file.read_text()))
    with pytest.raises(InputError, match=message):
        read_table(file)


def test_lists_of_classes():
    chosen = listed_classes(" 3, 7;10 - 12 20\u201321,", np.arange(1, 22), "--keep")
    assert (np.flatnonzero(chosen) + 1).tolist() == [3, 7, 10, 11, 12, 20, 21]


def test_fuzz_models(file):
    fuzz(read_model, file.with_name("model.txt"), [model_text(load_model(name)).encode() for name in (POOL, "general")])


def test_fuzz_metadata(file):
    samples = [HABITS[habit](METADATA).encode() for habit in ("windows", "decimal commas", "title")]
    fuzz(lambda path: read_metadata(path, NUMBERS, []), file.with_name("metadata.csv"), samples)


def test_fuzz_analysis_tables(file):
    write_table(file, 0, 3)
    fuzz(
        lambda path: read_analyses([path], []), file.with_name("analysis.txt"), [file.read_bytes(), file.name.encode()]
    )


def test_fuzz_lists_of_classes(file):
    def parse(path):
        listed_classes(path.read_text(errors="replace"), np.arange(1, 30), "--keep")

    fuzz(parse, file.with_name("list.txt"), [b"3,7,10-12 20"])


@pytest.mark.parametrize("name", ["model.star", "optimiser.star", "data.star", "classes.mrcs", "class_averages.cs"])
def test_fuzz_job_files(name, tmp_path):
    def parse(path):
        classes = read_classes(path, None, [])
        if classes.particles:
            members = Members.read(classes.particles, classes, [])
            members.write(tmp_path, np.arange(len(classes.numbers)) > 0, None, [])
            read_selection(classes.particles, classes.numbers)

    made = example_classes(count=4, box=16)
    write_relion_job(tmp_path, made)
    write_cryosparc_job(tmp_path, made)
    (path,) = tmp_path.rglob(f"*_{name}")
    fuzz(parse, path, [path.read_bytes()], cases=40)
