"""Checkpoints of a run, and going on from one if nothing has changed."""

import hashlib
import time
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.particles import spread_rows
from simplerobust.core.passes import partition
from simplerobust.errors import ChangedError, InputError
from simplerobust.formats.atomic import flush_to_disk
from simplerobust.formats.checkpoint import read_checkpoint, write_checkpoint
from simplerobust.formats.particles import ParticleFile
from simplerobust.jobs.artifacts import fingerprint
from simplerobust.jobs.output import CHECKPOINT, UNFINISHED, discard_checkpoint, has_checkpoint, staged_files
from simplerobust.jobs.run import AlreadyFinished, Run
from simplerobust.jobs.settings import FlexSettings
from simplerobust.summary import SUMMARY, read_summary

_HASHED_PIXELS = 2**26


def _digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()[:16]


def _fingerprints(settings: FlexSettings, file: ParticleFile) -> dict[str, str]:
    """Inputs are known by their contents, so a project may move. Large stacks are known by a sample and their dates."""
    paths = {s.flag: getattr(settings, s.name) for s in settings.declarations() if s.kind is Path}
    found = {f"the file given as {flag}": _digest(path) for flag, path in paths.items() if path and path.is_file()}
    found |= {f"the passthrough file {path.name}": _digest(path) for path in file.passthrough}
    particles = file.particles
    rows, images = spread_rows(len(particles), _HASHED_PIXELS // particles.box**2), hashlib.sha256()
    for batch in partition(rows, 2**20 // particles.box**2):
        images.update(np.ascontiguousarray(file.stacks.read(particles.ids[batch])).data)
    found["the particle images"] = images.hexdigest()[:16]
    if len(rows) < len(particles):
        stats = [stack.path.stat() for stack in file.stacks.files]
        found["a stack's size or date"] = fingerprint(np.array([(stat.st_size, int(stat.st_mtime)) for stat in stats]))
    return found


class Checkpoints:
    """`state` is what `save` was last given by the run that `--resume` continues, or None."""

    def __init__(self, run: Run, settings: FlexSettings, file: ParticleFile) -> None:
        self.run, self.settings = run, settings
        self.state: dict[str, Any] | None = None
        self._files: dict[str, str] = {}  # digests of the staged files that belong to the checkpoint
        self._due = 0.0
        run.summary["fingerprints"] = _fingerprints(settings, file)
        if settings.resume and has_checkpoint(run.output):
            self._adopt(run.output / UNFINISHED)
        elif settings.resume and (run.output / SUMMARY).is_file():
            try:
                change = self._change(read_summary(run.output))
            except (ValueError, LookupError, AttributeError, TypeError) as error:
                raise InputError(f"{run.output / SUMMARY} is damaged: start again with --overwrite.") from error
            if not change:
                raise AlreadyFinished
            if not settings.overwrite:
                raise self._refusal(change)

    def _change(self, earlier: dict[str, Any]) -> str | None:
        if earlier.get("job") != self.run.summary["job"]:
            return "it is another job's"
        now = asdict(self.settings)
        for declared in self.settings.declarations():
            before = earlier["settings"].get(declared.name, declared.default)
            if declared.kind is not Path and not declared.free_on_resume and before != now[declared.name]:
                was, is_now = ("left out" if value is None else value for value in (before, now[declared.name]))
                return f"{declared.flag} was {was}, and is now {is_now}"
        old, new = earlier["fingerprints"], self.run.summary["fingerprints"]
        return next((f"{name} changed" for name in old | new if old.get(name) != new.get(name)), None)

    def _refusal(self, change: str) -> ChangedError:
        return ChangedError(
            f"Cannot resume the run in {self.run.output}: {change}. "
            "Undo that, or start again with --overwrite in place of --resume."
        )

    def _adopt(self, folder: Path) -> None:
        run, saved = self.run, read_checkpoint(folder / CHECKPOINT)
        if change := self._change(saved["summary"]):
            raise self._refusal(change)
        self.state, self._files = saved["state"], saved["files"]
        for name, digest in self._files.items():
            if not (folder / name).is_file() or _digest(folder / name) != digest:
                raise self._refusal(f"{folder / name} is missing or damaged")
        for path in staged_files(folder):
            if path.name not in self._files:
                path.unlink()
        run.staging, run.started = folder, run.started - saved["seconds"]
        run.summary = saved["summary"] | run.summary

    def save(self, state: dict[str, Any]) -> None:
        run, began = self.run, time.monotonic()
        if began < self._due:
            return
        for path in staged_files(run.staging):
            if path.name not in self._files:
                flush_to_disk(path)
                self._files[path.name] = _digest(path)
        content = {"summary": run.summary, "seconds": began - run.started, "files": self._files, "state": state}
        write_checkpoint(run.staging / CHECKPOINT, content)
        if run.staging.name != UNFINISHED:
            discard_checkpoint(run.output)
            run.staging = run.staging.rename(run.output / UNFINISHED)
        # On a slow disk some are skipped, so that they take about a twentieth of the time.
        self._due = began + 20 * (time.monotonic() - began - 1)
