"""An output folder: who may write to it, and how results enter it whole.

A job writes into `STAGING`, which its first checkpoint renames to `UNFINISHED`. When all files are whole, one more
rename marks them as finished. Only then do they replace an earlier run's, and if that is cut short, the next run
in the folder completes it.
"""

import errno
import fcntl
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.formats.atomic import flush_to_disk
from simplerobust.summary import REPORT, SUMMARY, read_summary

STAGING = ".running"
UNFINISHED = "unfinished_run"
CHECKPOINT = "checkpoint.npz"
_FINISHED = ".finished"
_LOCK = ".lock"
_MAPS = r"(half[12]|mask|map(_sharpened|_local_filtered|_local_resolution)?)\.mrc"
_OF_STATES = r"(dominant|state\d+|flex_dominant_iter\d+|mode\d+)(_\w+)?\.(mrc|star|txt)|modes\.cxc"
_STATES = rf"{_MAPS}|{_OF_STATES}|particles\.star|{UNFINISHED}"
_CLASSES = r"(selected|rejected)_.*|classes\.csv|cavgs_quality_.*"
# What each job may write besides its summary and report. `_move_into_place` catches what this would miss.
_RESULTS = {
    "reconstruct": _MAPS,
    "dominant": _STATES,
    "refine": _STATES,
    "demo": rf"{_STATES}|simulated\..*|(reference|truth)\.mrc",
    "cavg apply": _CLASSES,
    "cavg analyze": _CLASSES,
    "cavg learn": r"model\.txt|cavgs_quality_learn_report\.txt",
    "cavg promote": r"builtin\.patch|builtin_simple\.f90|replaced_model\.txt",
}


def has_checkpoint(output: Path) -> bool:
    return (output / UNFINISHED / CHECKPOINT).is_file()


def discard_checkpoint(output: Path) -> None:
    if has_checkpoint(output):
        (output / UNFINISHED / CHECKPOINT).unlink()
    shutil.rmtree(output / UNFINISHED, ignore_errors=True)


def refuse_inputs_in(output: Path, inputs: Iterable[Path]) -> None:
    written = {output.resolve(), output.resolve() / UNFINISHED}
    for path in inputs:
        if path.is_file() and written & {path.resolve().parent, path.parent.resolve()}:
            raise InputError(
                f"{output} holds the input {path.name}, which a result could replace: choose another --output."
            )


def refuse_earlier_run(output: Path) -> None:
    if has_checkpoint(output):
        raise InputError(f"{output} holds an unfinished run: --resume continues it, and --overwrite discards it.")
    if any(not path.name.startswith(".") for path in output.iterdir()):
        raise InputError(f"{output} is not empty: choose another --output, or pass --overwrite.")


def refuse_foreign_files(output: Path, job: str) -> None:
    """Only what a run wrote, by its own account, may be replaced."""
    own = _earlier_files(output) + [output / UNFINISHED] * has_checkpoint(output)
    if not own and (output / SUMMARY).exists() and (output / REPORT).exists():
        raise InputError(
            f"{output / SUMMARY} is damaged or another program's, so nothing here is known to be from an earlier run: "
            "move the folder, or choose another --output."
        )
    for path in sorted(output.iterdir()):
        if (path.name in (SUMMARY, REPORT) or re.fullmatch(_RESULTS[job], path.name)) and path not in own:
            raise InputError(
                f"{path} is not from an earlier run here, and a result could replace it: "
                "move it, or choose another --output."
            )


def require_disk(output: Path, size: float) -> None:
    """Refuse a job that will write `size` bytes, if they do not fit."""
    free = shutil.disk_usage(output).free
    if free < size:
        raise InputError(
            f"This job writes about {size / 1e6:,.0f} MB, and the disk of {output} has {free / 1e6:,.0f} MB free: "
            "make room, or choose another --output."
        )


def _lock(output: Path, progress: Progress) -> int:
    """The system releases this lock when the process ends, however it ends."""
    try:
        output.mkdir(parents=True, exist_ok=True)
        handle = os.open(output / _LOCK, os.O_RDWR | os.O_CREAT, 0o666)
    except OSError as error:
        cause = "it is a file, not a folder" if output.is_file() else error.strerror
        raise InputError(f"Cannot write to {output}: {cause}.") from error
    try:
        fcntl.flock(handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        # A run that has just ended may have removed the file that was opened.
        if os.path.samestat(os.fstat(handle), (output / _LOCK).stat()):
            return handle
    except OSError as error:
        if error.errno in (errno.ENOSYS, errno.ENOLCK, errno.ENOTSUP):
            progress.note(f"The file system of {output} has no locks: start no other run in this folder.")
            return handle
    os.close(handle)
    raise InputError(f"Another run is using {output}: wait for it to end, or choose another --output.")


@contextmanager
def claimed(output: Path, progress: Progress) -> Iterator[Path]:
    """Keep other runs out of `output`, and yield an empty folder to stage results in."""
    created, staging = not output.exists(), output / STAGING
    handle = _lock(output, progress)
    try:
        if (output / _FINISHED).is_dir():
            _move_into_place(output)
        shutil.rmtree(staging, ignore_errors=True)
        staging.mkdir()
        yield staging
    finally:
        shutil.rmtree(staging, ignore_errors=True)
        (output / _LOCK).unlink(missing_ok=True)
        os.close(handle)
        if created:
            with suppress(OSError):
                output.rmdir()


def staged_files(staging: Path) -> list[Path]:
    return sorted(path for path in staging.iterdir() if path.name != CHECKPOINT and not path.name.startswith("."))


def publish(staging: Path, output: Path) -> None:
    for path in staged_files(staging):
        flush_to_disk(path)
    staging.rename(output / _FINISHED)
    _move_into_place(output)


def _earlier_files(output: Path) -> list[Path]:
    """What an earlier run wrote here, by its own account."""
    try:
        summary = read_summary(output)
        names = set(summary["files"]) if summary["format_version"] and summary["job"] else set()
    except OSError, ValueError, KeyError, TypeError:
        return []
    return [path for path in output.iterdir() if path.name in names and path.is_file()]


def _move_into_place(output: Path) -> None:
    """The old summary leaves last and the new one arrives last, so files of two runs are never mixed."""
    finished = output / _FINISHED
    if (finished / SUMMARY).exists():
        own = _earlier_files(output)
        for path in staged_files(finished):
            if (there := output / path.name) not in own and there.exists(follow_symlinks=False):
                raise InputError(
                    f"{there} is not from an earlier run here, so the results wait in {finished}: "
                    "move that file, and run the same command with --resume."
                )
        for path in sorted(_earlier_files(output), key=lambda path: path.name == SUMMARY):
            path.unlink()
        discard_checkpoint(output)
        for path in sorted(staged_files(finished), key=lambda path: path.name == SUMMARY):
            path.replace(output / path.name)
    shutil.rmtree(finished)
