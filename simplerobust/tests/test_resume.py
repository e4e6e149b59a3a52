"""Nothing is lost: checkpoints, --resume, the folder's lock, and a full disk."""

import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import mrcfile
import numpy as np
import pytest

from simplerobust import jobs
from simplerobust.core.refine import schedule
from simplerobust.errors import ChangedError
from simplerobust.formats.checkpoint import read_checkpoint
from simplerobust.jobs import InputError, Progress, resume
from simplerobust.tests.helpers import run

CHECKPOINT = "unfinished_run/checkpoint.npz"


def results(folder):
    """All that a run wrote, but for its times, notes and the settings that may change."""
    found = {}
    for path in folder.iterdir():
        if path.suffix == ".mrc":
            found[path.name] = mrcfile.read(path).tobytes()
        elif path.name == "summary.json":
            found[path.name] = json.loads(path.read_text()) | dict.fromkeys(["notes", "settings", "wall_seconds"])
        elif path.name.endswith("_summary.txt"):
            free = ("output ", "resume ", "threads ", "overwrite ")
            found[path.name] = [line for line in path.read_text().splitlines() if not line.startswith(free)]
        else:
            found[path.name] = path.name == "report.html" or path.read_bytes()
    return found


def differences(first, second):
    return sorted(name for name in first | second if first.get(name) != second.get(name))


class At(Progress):
    """Calls `action` when a stage begins."""

    def __init__(self, stage, action):
        self.awaited, self.action = stage, action

    def stage(self, name, total=None):
        if name.startswith(self.awaited):
            self.action()


def ctrl_c():
    raise KeyboardInterrupt


@pytest.fixture(scope="module")
def small(simulate):
    return simulate([0, 30], [0.65, 0.35], count=900, snr=0.4)


@pytest.fixture(scope="module")
def job(small, tmp_path_factory):
    """A short refinement: its settings, its results, and a folder in which it was stopped."""
    folder = tmp_path_factory.mktemp("resume")
    options = {"particles": small.unaligned, "reference": small.reference, "robust_rec_start": 2, "max_rounds": 3}

    def refine(output, progress=None, **changes):
        return jobs.refine(jobs.RefineSettings(**options | {"output": output, "threads": 1} | changes), progress)

    refine(folder / "whole")
    with pytest.raises(KeyboardInterrupt):
        refine(folder / "stopped", At("Round 3", ctrl_c))
    command = [sys.executable, "-m", "simplerobust", "refine", small.unaligned, "--reference", small.reference]
    command += ["--robust-rec-start", "2", "--max-rounds", "3", "--threads", "1", "--resume", "--output"]
    return SimpleNamespace(refine=refine, command=command, folder=folder, expected=results(folder / "whole"))


@pytest.fixture
def stopped(job, tmp_path):
    return shutil.copytree(job.folder / "stopped", tmp_path / "run")


@pytest.mark.parametrize(
    "options",
    [{"objfun_den": True}, {"robust_rec_prior": 2.0, "robust_rec_period": 2}],
    ids=lambda options: next(iter(options)),
)
def test_a_run_that_is_stopped_at_every_checkpoint_ends_the_same(options, job, tmp_path, monkeypatch):
    options = options | {"max_rounds": 4}
    if "robust_rec_prior" not in options:
        monkeypatch.setattr(schedule, "_FIRST_COUNT", 200)  # two rounds use a subset, as in a large project
    job.refine(tmp_path / "whole", **options)
    save = resume.Checkpoints.save
    monkeypatch.setattr(resume.Checkpoints, "save", lambda *arguments: (save(*arguments), ctrl_c()))
    for stop in range(7):
        with pytest.raises(KeyboardInterrupt):
            job.refine(tmp_path / "run", resume=True, threads=1 + stop % 2, **options)
    assert job.refine(tmp_path / "run", resume=True, **options)["status"] == "accepted"
    assert not differences(results(tmp_path / "whole"), results(tmp_path / "run"))


@pytest.mark.parametrize("seed", range(int(os.environ.get("SIMPLEROBUST_KILLS", 2))))
def test_a_run_that_is_killed_at_a_random_moment_ends_the_same(seed, job, tmp_path):
    rng, output = np.random.default_rng(seed), tmp_path / "run"
    with subprocess.Popen([*job.command, output], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        for _ in range(rng.integers(1, 20)):  # it logs more lines than that
            process.stdout.readline()
        time.sleep(rng.uniform(0, 0.1))
        process.send_signal([signal.SIGKILL, signal.SIGINT, signal.SIGKILL, signal.SIGTERM][seed % 4])
        assert b"Traceback" not in process.communicate()[1] and process.returncode
    job.refine(output, resume=True)
    assert not differences(job.expected, results(output))


def test_results_that_were_half_moved_into_place_are_completed(job, stopped, monkeypatch):
    replace = Path.replace
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Path, "replace", lambda path, to: ctrl_c() if to.name == "map.mrc" else replace(path, to))
        job.refine(stopped, resume=True)
    assert (stopped / "half1.mrc").exists() and not (stopped / "summary.json").exists()
    job.refine(stopped, At("Round", pytest.fail), resume=True)
    assert not differences(job.expected, results(stopped))


@contextmanager
def files_limited_to(size):
    """Writes past this size fail as on a full disk, though with another error number."""
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_leaves_the_last_checkpoint_whole(job, stopped):
    before = (stopped / CHECKPOINT).read_bytes()
    with files_limited_to(len(before) // 2), pytest.raises(OSError, match=r"make room.*--resume"):
        job.refine(stopped, resume=True)
    if Path("/dev/full").exists():
        (stopped / "unfinished_run/.checkpoint.npz.partial").symlink_to("/dev/full")
        with pytest.raises(OSError, match=r"No space left.*--resume"):
            job.refine(stopped, resume=True)
    assert (stopped / CHECKPOINT).read_bytes() == before
    assert "Resumed from a checkpoint in round 3." in job.refine(stopped, resume=True)["notes"]
    assert not differences(job.expected, results(stopped))


def test_a_disk_that_fills_under_a_map_leaves_no_part_of_it(small, tmp_path):
    with files_limited_to(50000), pytest.raises(OSError, match="make room"):
        run("reconstruct", small.posed, tmp_path)
    assert not any(tmp_path.iterdir())


def test_too_little_disk_is_refused_before_the_work(job, tmp_path, monkeypatch):
    written = sum(path.stat().st_size for path in (job.folder / "whole").iterdir())
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=written))
    with pytest.raises(InputError, match=r"writes about \d MB, and the disk of .* has \d MB free"):
        job.refine(tmp_path / "run", At("Reading the images", pytest.fail))
    monkeypatch.setattr(shutil, "disk_usage", lambda path: SimpleNamespace(free=3 * written))
    with pytest.raises(KeyboardInterrupt):
        job.refine(tmp_path / "run", At("Reading the images", ctrl_c))


def test_stacks_in_the_output_folder_are_safe(small, tmp_path):
    with pytest.raises(InputError, match=r"holds the input posed\.mrcs"):
        run("reconstruct", small.edited(tmp_path / "away.star", lambda *_: None), small.folder, overwrite=True)


def test_changes_are_refused_by_name_and_cost_nothing(job, small, stopped, tmp_path):
    moved = shutil.copytree(small.folder, tmp_path / "moved")
    with mrcfile.open(moved / "unaligned.mrcs", "r+") as stack:
        stack.data[700, 3, 3] += 1
    with mrcfile.open(moved / "reference.mrc", "r+") as volume:
        volume.data[16, 16, 16] *= 1.1
    before = (stopped / CHECKPOINT).read_bytes()
    for changes, message in (
        ({"resume": False}, "holds an unfinished run"),
        ({"seed": 1}, "--seed was 0, and is now 1"),
        ({"mask_diameter": 200, "overwrite": True}, "--mask-diameter was left out, and is now 200"),
        ({"particles": small.posed}, "the file given as PARTICLES changed"),
        ({"reference": moved / "reference.mrc"}, "the file given as --reference changed"),
        ({"particles": moved / "unaligned.star"}, "the particle images changed"),
        ({"resume": False, "overwrite": True, "symmetry": "X"}, "Unknown symmetry"),
    ):
        with pytest.raises(InputError, match=message):
            job.refine(stopped, **{"resume": True} | changes)
        assert (stopped / CHECKPOINT).read_bytes() == before
    next((stopped / "unfinished_run").glob("*_basins.txt")).write_text("")
    with pytest.raises(InputError, match=r"basins\.txt is missing or damaged"):
        job.refine(stopped, resume=True)


def test_large_stacks_are_known_by_their_dates(job, small, tmp_path, monkeypatch):
    monkeypatch.setattr(resume, "_HASHED_PIXELS", 2**14)
    with pytest.raises(KeyboardInterrupt):
        job.refine(tmp_path / "run", At("Round 2", ctrl_c))
    moved = shutil.copytree(small.folder, tmp_path / "moved")
    with pytest.raises(KeyboardInterrupt):
        job.refine(tmp_path / "run", At("Round 2", ctrl_c), resume=True, particles=moved / "unaligned.star")
    os.utime(moved / "unaligned.mrcs", (0, 0))
    with pytest.raises(InputError, match="a stack's size or date changed"):
        job.refine(tmp_path / "run", resume=True, particles=moved / "unaligned.star")


def test_a_finished_run_resumes_to_itself_only(job, tmp_path):
    output = shutil.copytree(job.folder / "whole", tmp_path / "run")
    assert job.refine(output, At("Round", pytest.fail), resume=True)["status"] == "accepted"
    with pytest.raises(InputError, match="--seed was 0"):
        job.refine(output, resume=True, seed=1)
    assert not differences(job.expected, results(output))


def test_dominant_resumes_by_starting_or_by_leaving_a_finished_run(small, tmp_path):
    first = run("dominant", small.posed, tmp_path, resume=True)
    assert jobs.dominant(jobs.DominantSettings(**first["settings"]), At("Reconstructing", pytest.fail)) == first
    with pytest.raises(ChangedError, match="it is another job's"):
        run("refine", small.posed, tmp_path, reference=small.reference, resume=True)
    (tmp_path / "summary.json").write_text("[")
    with pytest.raises(InputError, match=r"summary\.json is damaged"):
        run("dominant", small.posed, tmp_path, resume=True)


def test_overwriting_replaces_an_unfinished_run(job, small, stopped):
    with pytest.raises(KeyboardInterrupt):
        job.refine(stopped, At("Round 2", ctrl_c), overwrite=True, seed=1)
    assert read_checkpoint(stopped / CHECKPOINT)["summary"]["settings"]["seed"] == 1
    summary = run("reconstruct", small.posed, stopped, overwrite=True)
    assert {path.name for path in stopped.iterdir()} == set(summary["files"])


def test_two_runs_cannot_share_a_folder(job, stopped):
    def second_run():
        for options in ({"resume": True}, {"overwrite": True}):
            with pytest.raises(InputError, match="Another run is using"):
                job.refine(stopped, **options)
        ctrl_c()

    with pytest.raises(KeyboardInterrupt):
        job.refine(stopped, At("Round 3", second_run), resume=True)
