"""Starting a 3D job's workers."""

import hashlib
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from simplerobust.core.passes import Workers
from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.jobs.compute.settings import ComputeSettings
lazy from simplerobust.jobs.compute.cluster import ClusterWorkers
lazy from simplerobust.jobs.compute.launch import connector


def scratch_folder(settings: ComputeSettings, output: Path) -> Path:
    """Its name follows from the output folder, so that the next run there clears what a killed one left."""
    if settings.scratch is None:
        return output.absolute() / ".scratch"
    return settings.scratch.absolute() / f"simplerobust_{hashlib.sha256(bytes(output.resolve())).hexdigest()[:16]}"


def _workers(settings: ComputeSettings, scratch: Path, threads: int, progress: Progress) -> Workers:
    if settings.workers and settings.scheduler not in ("local", "slurm"):
        raise InputError("--workers applies only with --scheduler local or slurm.")
    if settings.scheduler is None:
        return Workers(threads, progress)
    if not all(map(find_spec, ("distributed", "dask_jobqueue", "cryptography"))):
        raise InputError(
            '--scheduler needs the extra "cluster": in the package\'s folder, run pip install ".[cluster]".'
        )
    return ClusterWorkers(threads, progress, connector(settings, scratch, threads))


@contextmanager
def started(settings: ComputeSettings, output: Path, threads: int, progress: Progress) -> Iterator[Workers]:
    scratch = scratch_folder(settings, output)
    workers = _workers(settings, scratch, threads, progress)
    workers.partitions = settings.partitions
    if settings.scratch and not settings.scratch.is_dir():
        raise InputError(f"--scratch {settings.scratch} is not a folder.")
    shutil.rmtree(scratch, ignore_errors=True)
    try:
        scratch.mkdir(mode=0o700)
    except PermissionError as error:
        raise InputError(f"Cannot write to {scratch.parent}: {error.strerror}.") from error
    try:
        with workers:
            yield workers
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
