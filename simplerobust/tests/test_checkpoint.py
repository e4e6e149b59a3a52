"""The checkpoint format."""

import json
import struct
import zipfile

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra import numpy as arrays

from simplerobust.errors import InputError
from simplerobust.formats.checkpoint import read_checkpoint, write_checkpoint
from simplerobust.tests.fuzz import fuzz

DTYPES = st.sampled_from(["?", "i2", "i8", "f4", "f8", "c8"]).map(np.dtype)
ARRAYS = arrays.arrays(DTYPES, arrays.array_shapes(min_side=0, max_side=4))
LEAVES = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | ARRAYS | ARRAYS.map(np.transpose)
TREES = st.recursive(
    LEAVES | st.floats(width=32).map(np.float32),
    lambda below: st.lists(below) | st.dictionaries(st.text("abc_ "), below),
    max_leaves=8,
)
SAMPLE = {
    "rounds": [{"number": 1, "turn": np.inf}],
    "poses": np.linspace(0, 1, 24).reshape(2, 12),
    "lost": np.eye(3) > 0,
}


def exactly(tree):
    if isinstance(tree, dict):
        return {key: exactly(value) for key, value in tree.items()}
    if isinstance(tree, list):
        return list(map(exactly, tree))
    return (tree.dtype, tree.shape, tree.tobytes()) if isinstance(tree, np.ndarray) else (type(tree), repr(tree))


@given(tree=TREES)
def test_a_checkpoint_comes_back_bit_for_bit(tree, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "round_trip.npz"
    write_checkpoint(path, {"state": tree})
    assert exactly(read_checkpoint(path)) == exactly({"state": tree})


def test_fuzzed_checkpoints_are_refused_or_unchanged(tmp_path):
    def parse(path):
        assert exactly(read_checkpoint(path)) == exactly(SAMPLE)

    write_checkpoint(tmp_path / "whole.npz", SAMPLE)
    fuzz(parse, tmp_path / "checkpoint.npz", [(tmp_path / "whole.npz").read_bytes()], cases=1000)


def test_a_member_longer_than_its_file_is_refused(tmp_path):
    write_checkpoint(tmp_path / "long.npz", SAMPLE)
    data = bytearray((tmp_path / "long.npz").read_bytes())
    struct.pack_into("<I", data, data.index(b"PK\x01\x02") + 20, 2**31)
    (tmp_path / "long.npz").write_bytes(data)
    with pytest.raises(InputError, match="is damaged"):
        read_checkpoint(tmp_path / "long.npz")


def test_other_files_and_later_formats_are_refused_by_name(tmp_path):
    np.savez(tmp_path / "other.npz", poses=np.eye(3))
    with pytest.raises(InputError, match=r"other\.npz is damaged, or is not a checkpoint"):
        read_checkpoint(tmp_path / "other.npz")
    with zipfile.ZipFile(tmp_path / "later.npz", "w") as archive:
        archive.writestr("tree", json.dumps({"format_version": 2}))
    with pytest.raises(InputError, match="format 2, from a later simplerobust"):
        read_checkpoint(tmp_path / "later.npz")
