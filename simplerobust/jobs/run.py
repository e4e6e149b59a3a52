"""A run, from its checks to its summary and report."""

import errno
import json
import os
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import asdict, dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from simplerobust import __version__
from simplerobust.core.passes import Workers
from simplerobust.core.progress import Progress
from simplerobust.jobs.output import (
    claimed,
    has_checkpoint,
    publish,
    refuse_earlier_run,
    refuse_foreign_files,
    refuse_inputs_in,
    staged_files,
)
from simplerobust.jobs.settings import JobSettings
from simplerobust.summary import REPORT, SUMMARY, read_summary

FORMAT_VERSION = 1


class AlreadyFinished(Exception):
    """The run that was to be resumed has nothing left to compute."""


@dataclass
class Run:
    """A job writes into `staging`, which a checkpoint may move. Files reach `output` only once all are whole."""

    output: Path
    staging: Path
    workers: Workers
    summary: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.monotonic)

    def note(self, text: str) -> None:
        self.summary["notes"].append(text)
        self.workers.progress.note(text)


def _given_paths(settings: JobSettings) -> list[Path]:
    values = [each if isinstance(each, tuple | list) else [each] for each in asdict(settings).values()]
    return [value for value in chain.from_iterable(values) if isinstance(value, Path)]


def _plain(value: Any) -> Any:
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _finish(run: Run) -> None:
    run.summary["wall_seconds"] = round(time.monotonic() - run.started, 1)
    run.summary["files"] = [*(path.name for path in staged_files(run.staging)), SUMMARY, REPORT]
    (run.staging / SUMMARY).write_text(json.dumps(run.summary, indent=1, default=_plain) + "\n", encoding="utf-8")
    publish(run.staging, run.output)


@contextmanager
def _explaining_stops(output: Path, progress: Progress) -> Iterator[None]:
    advice = "The last checkpoint is whole: the same command with --resume continues from it."
    try:
        yield
    except KeyboardInterrupt:
        progress.note("Stopped. " + advice if has_checkpoint(output) else "Stopped.")
        raise
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        cause = f"{error.strerror} while writing to {output}: make room."
        raise OSError(error.errno, f"{cause} {advice}" if has_checkpoint(output) else cause) from error


@contextmanager
def running(
    job: str, settings: JobSettings, progress: Progress | None, write_report: Callable[[Path], None],
    start: Callable[[int, Progress], AbstractContextManager[Workers]] = Workers,
) -> Iterator[Run]:  # fmt: skip
    """The job sets the summary's `verdict`: its result as lines of plain words. It may add a `table`, header first."""
    output, progress = settings.output, progress or Progress()
    refuse_inputs_in(output, _given_paths(settings))
    cores = os.process_cpu_count() or 1
    with _explaining_stops(output, progress), claimed(output, progress) as staging:
        resuming = getattr(settings, "resume", False) and (has_checkpoint(output) or (output / SUMMARY).is_file())
        if not (settings.overwrite or resuming):
            refuse_earlier_run(output)
        refuse_foreign_files(output, job)
        with start(settings.threads or cores, progress) as workers:
            run = Run(output, staging, workers)
            run.summary = {"format_version": FORMAT_VERSION, "version": __version__, "job": job, "notes": []}
            run.summary["settings"] = asdict(settings)
            try:
                yield run
                _finish(run)
            except AlreadyFinished:
                progress.note("This run had already finished.")
        run.summary = read_summary(output)
        progress.stage("Writing the report")
        write_report(output)  # last, so that nothing in it can cost the results
