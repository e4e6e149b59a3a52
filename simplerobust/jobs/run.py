"""A run folder, from its checks to its summary and report."""

from __future__ import annotations

import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from simplerobust import __version__
from simplerobust.core.passes import Workers
from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.jobs.settings import JobSettings
from simplerobust.plots.names import REPORT, SUMMARY

FORMAT_VERSION = 1
_STAGING = ".unfinished_"


@dataclass
class Run:
    """A job writes into `staging`; its files reach `output` only once all of them are whole."""

    output: Path
    staging: Path
    workers: Workers
    summary: dict[str, Any] = field(default_factory=dict)

    def note(self, text: str) -> None:
        self.summary["notes"].append(text)
        self.workers.progress.note(text)


def _earlier_files(output: Path) -> list[Path]:
    """What an earlier run wrote here, by its own account."""
    try:
        names = set(json.loads((output / SUMMARY).read_text(encoding="utf-8"))["files"])
    except (OSError, ValueError, KeyError, TypeError):
        return []
    return [path for path in output.iterdir() if path.name in names and path.is_file()]


def _check_output(settings: JobSettings) -> None:
    output = settings.output
    if output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file; --output needs a folder.")
    values = [each if isinstance(each, tuple | list) else [each] for each in asdict(settings).values()]
    for value in chain.from_iterable(values):
        if (
            isinstance(value, Path)
            and value.is_file()
            and output.resolve() in (value.resolve().parent, value.parent.resolve())
        ):
            raise InputError(
                f"{output} holds the input {value.name}, which a result could replace: choose another --output."
            )
    if not settings.overwrite and any(not path.name.startswith(".") for path in output.glob("*")):
        raise InputError(f"{output} is not empty: choose another --output, or pass --overwrite.")


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


@contextmanager
def running(
    job: str, settings: JobSettings, progress: Progress | None, write_report: Callable[[Path], None]
) -> Iterator[Run]:
    """The job sets the summary's `verdict`: its result as lines of plain words. It may add a `table`, header first."""
    started, output = time.monotonic(), settings.output
    _check_output(settings)
    created = not output.exists()
    try:
        output.mkdir(parents=True, exist_ok=True)
        staging = Path(tempfile.mkdtemp(prefix=_STAGING, dir=output))
    except OSError as error:
        raise InputError(f"Cannot write to {output}: {error.strerror}.") from error
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    try:
        with Workers(settings.threads or cores, progress) as workers:
            run = Run(output, staging, workers)
            run.summary = {"format_version": FORMAT_VERSION, "version": __version__, "job": job, "notes": []}
            run.summary["settings"] = asdict(settings)
            yield run
            workers.progress.stage("Writing the report")
            run.summary["wall_seconds"] = round(time.monotonic() - started, 1)
            files = run.summary["files"] = [*sorted(path.name for path in staging.iterdir()), SUMMARY, REPORT]
            text = json.dumps(run.summary, indent=1, default=_plain, ensure_ascii=False)
            (staging / SUMMARY).write_text(text + "\n", encoding="utf-8")
            run.summary.update(json.loads(text))
        for path in _earlier_files(output):
            path.unlink()
        for name in files[:-1]:
            (staging / name).replace(output / name)
        write_report(output)  # last, so that nothing in it can cost the results
    finally:
        shutil.rmtree(staging)
        if created and not any(output.iterdir()):
            output.rmdir()
