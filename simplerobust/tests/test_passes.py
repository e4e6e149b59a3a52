"""Partitions, their sums and manifests, the cache of spectra, and the memory budget."""

import weakref
from dataclasses import replace

import mrcfile
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from simplerobust.core import manifest, passes
from simplerobust.core.flex import graph
from simplerobust.core.manifest import PartialError
from simplerobust.core.passes import grouped, partition, tree_levels, tree_sum
from simplerobust.errors import FallbackError, InputError
from simplerobust.formats import scratch
from simplerobust.formats.particles import read_particles
from simplerobust.jobs.compute import memory
from simplerobust.jobs.compute.caching import cache_images
from simplerobust.tests.helpers import assert_same_state, run


class Terms(list):
    """A list that can be referred to weakly."""


@given(st.integers(1, 700))
def test_the_tree_adds_everything_in_order_and_holds_few_totals(count):
    alive, most = [], []

    def items():
        for number in range(count):
            most.append(sum(each() is not None for each in alive))
            alive.append(weakref.ref(item := Terms([number])))
            yield item
            del item

    assert tree_sum(items(), Terms.__iadd__) == list(range(count))
    assert max(most) <= tree_levels(count)


@given(st.integers(1, 500), st.integers(1, 50), st.integers(1, 20))
def test_partitions_are_whole_batches(count, size, parts):
    batches = partition(np.arange(count), size)
    runs = grouped(batches, parts)
    assert len(runs) == min(parts, len(batches))
    assert [id(batch) for each in runs for batch in each] == list(map(id, batches))


@pytest.mark.parametrize("partitions", [1, 2, 5])
def test_partitions_change_only_rounding(partitions, two_states, dominant_run, tmp_path):
    run("dominant", two_states.posed, tmp_path, partitions=partitions)
    assert_same_state(tmp_path, dominant_run, 1e-4)


def test_a_tight_budget_uses_the_scratch_disk_and_changes_nothing(two_states, dominant_run, tmp_path, monkeypatch):
    written, write = [], scratch.DiskCache.write
    monkeypatch.setattr(scratch.DiskCache, "write", lambda *a: written.append(a[0].stem) or write(*a))
    monkeypatch.setattr(memory, "_CACHE", 0)
    (tmp_path / "disk").mkdir()
    run("dominant", two_states.posed, tmp_path / "run", scratch=tmp_path / "disk", threads=1)
    assert_same_state(tmp_path / "run", dominant_run, 0)
    assert written and all(tmp_path / "disk" in stem.parents for stem in written)
    assert not any((tmp_path / "disk").iterdir())


@pytest.mark.parametrize("room", [0, 2**30])
def test_cached_spectra_are_those_of_the_stacks(room, rigid, workers, tmp_path, monkeypatch):
    monkeypatch.setattr(scratch, "_FILE_BYTES", 1)
    plain, cached = (read_particles(rigid.posed).particles for _ in range(2))
    cache_images([cached], room, 2**30, tmp_path, workers)
    assert any(tmp_path.iterdir()) == (room == 0)
    cached.read = None
    rows = np.random.default_rng(0).integers(0, len(plain), 300)
    for radius in (3, 16):
        assert np.array_equal(cached.spectra(rows, plain.disc(radius)), plain.spectra(rows, plain.disc(radius)))


def test_a_run_that_cannot_fit_is_refused_before_it_works(rigid, tmp_path, monkeypatch):
    with pytest.raises(InputError, match=r"need \d.\d GiB of memory, but --memory allows 0.2"):
        run("dominant", rigid.posed, tmp_path / "run", memory=0.2)
    monkeypatch.setattr(memory, "free_memory", lambda threads: 0.1 * 2**30)
    with pytest.raises(InputError, match=r"only 0\.1 are free"):
        run("reconstruct", rigid.posed, tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_sampled_graph_finds_the_same_state(two_states, dominant_run, tmp_path, monkeypatch):
    monkeypatch.setattr(graph, "_MOST_NODES", 400)
    summary = run("dominant", two_states.posed, tmp_path)
    assert summary["status"] == "accepted"
    assert np.corrcoef(*(mrcfile.read(f / "dominant.mrc").ravel() for f in (tmp_path, dominant_run)))[0, 1] > 0.9999


def _other(**changes):
    return lambda partial: replace(partial, manifest=replace(partial.manifest, **changes))


def _corrupt(partial):
    partial.sealed().statistic.arrays()[0].flat[5] += 1
    return partial


TAMPERINGS = [
    ("partial_mixed", _other(half=7)),
    ("partial_mixed", _other(iteration=3)),
    ("partial_mixed", _other(pixel_size=1.0)),
    ("partial_mixed", _other(ctf_convention="overfocus positive")),
    ("partial_mixed", _other(origin=manifest.Origin(basin=1))),
    ("partial_incomplete", lambda partial: replace(partial, particles=partial.particles - 1)),
    ("partial_incomplete", lambda partial: replace(partial, partitions=range(9, 10))),
    ("partial_corrupt", _corrupt),
]


def tamper(monkeypatch, change, number, applies=lambda partial: True):
    def make(*arguments):
        partial = manifest.make_partial(*arguments)
        return change(partial) if partial.partitions.start == number and applies(partial) else partial

    monkeypatch.setattr(passes, "make_partial", make)


@pytest.mark.parametrize("number", [0, 2])
@pytest.mark.parametrize(("code", "change"), TAMPERINGS)
def test_a_tampered_partial_is_rejected(code, change, number, rigid, tmp_path, monkeypatch):
    tamper(monkeypatch, change, number)
    with pytest.raises(PartialError, match=code):
        run("reconstruct", rigid.posed, tmp_path / "run", partitions=3, threads=1)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("lost", [0, 1])
def test_a_missing_partial_is_rejected(lost, rigid, tmp_path, monkeypatch):
    monkeypatch.setattr(passes, "tree_sum", lambda items, add: list(items)[1 - lost])
    with pytest.raises(PartialError, match="partial_incomplete"):
        run("reconstruct", rigid.posed, tmp_path, partitions=2)


def test_a_rejected_partial_of_the_state_is_a_fallback(two_states, tmp_path, monkeypatch):
    tamper(monkeypatch, _other(half=7), 0, lambda partial: partial.manifest.origin.bandwidth > 0)
    summary = run("dominant", two_states.posed, tmp_path / "run")
    assert (summary["status"], summary["fallback_reason"]) == ("fallback", "partial_mixed")
    tamper(monkeypatch, _other(half=7), 0, lambda partial: partial.manifest.origin.embedding > 0)
    with pytest.raises(FallbackError, match="partial_mixed"):
        run("dominant", two_states.posed, tmp_path / "strict", robust_rec_strict=True)
