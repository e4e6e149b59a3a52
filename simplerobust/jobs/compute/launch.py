"""Starting or reaching a Dask cluster. One that is started here has throwaway TLS keys and serves no web page."""

import logging
import math
import re
import shlex
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from pathlib import Path

import dask
from dask_jobqueue import SLURMCluster
from distributed import Client, LocalCluster, Security

from simplerobust.errors import InputError
from simplerobust.jobs.compute import tls
from simplerobust.jobs.compute.settings import ComputeSettings

Connector = Callable[[], AbstractContextManager[Client]]

_SLURM_JOBS = 4
_LOOPBACK = "127.0.0.1"
_NO_PAGE = f"{_LOOPBACK}:0"  # Dask always opens a port for its pages; `_CONFIG` leaves it none to serve
_CONFIG = {
    "distributed.scheduler.http.routes": [],
    "distributed.worker.http.routes": [],
    "distributed.worker.profile.enabled": False,
    "distributed.admin.large-graph-warning-threshold": "1 TB",  # maps go through the scheduler, to outlive a worker
}


@contextmanager
def _local(settings: ComputeSettings, scratch: Path, threads: int) -> Iterator[Client]:
    with dask.config.set(_CONFIG), LocalCluster(
        n_workers=settings.workers or threads, threads_per_worker=1, host=_LOOPBACK, security=True, memory_limit=0,
        dashboard_address=_NO_PAGE, worker_dashboard_address=_NO_PAGE, scheduler_kwargs={"dashboard": False},
        local_directory=str(scratch), silence_logs=logging.CRITICAL, preload=[tls.__name__],
    ) as cluster, Client(cluster, set_as_default=False) as client:  # fmt: skip
        yield client


def _sbatch_options(settings: ComputeSettings) -> list[str]:
    """Each becomes a comment line of the job's script, so none may break the line."""
    text = settings.slurm_options or ""
    try:
        words = shlex.split(text)
    except ValueError as error:
        raise InputError(f"--slurm-options {text!r}: {str(error).lower()}.") from error
    if not all(word.isprintable() for word in words) or (words and not words[0].startswith("-")):
        raise InputError(f"--slurm-options must be options of sbatch, such as --partition=cpu, not {text!r}.")
    return [shlex.join(words)] if words else []


def _keys_for_jobs(security: Security, scratch: Path) -> Security:
    """The keys reach the nodes as files in the scratch folder, which only this user can open."""
    quoted = {}
    for name in ("tls_ca_file", "tls_worker_cert", "tls_worker_key"):
        (scratch / name).write_text(getattr(security, name), encoding="ascii")
        quoted[name] = shlex.quote(str(scratch / name))  # dask-jobqueue puts it into a command line as it is
    return Security(require_encryption=True, **quoted)


@contextmanager
def _slurm(settings: ComputeSettings, scratch: Path, options: list[str]) -> Iterator[Client]:
    jobs = settings.workers or _SLURM_JOBS

    class Cluster(SLURMCluster):
        def _get_worker_security(self, security: Security) -> Security:
            return _keys_for_jobs(security, scratch)

    own = dask.config.get("jobqueue.slurm.scheduler-options") | {"dashboard": False, "dashboard_address": _NO_PAGE}
    with dask.config.set(_CONFIG), Cluster(
        cores=settings.worker_threads, processes=1, memory=f"{math.ceil(settings.worker_memory)} GiB",
        job_name="simplerobust", walltime="24:00:00", job_extra_directives=options, python=shlex.quote(sys.executable),
        security=True, protocol="tls://", scheduler_options=own, silence_logs=logging.CRITICAL,
        worker_extra_args=[
            "--no-dashboard", "--dashboard-address", _NO_PAGE,
            "--preload", tls.__name__, "--preload-nanny", tls.__name__,
        ],
    ) as cluster:  # fmt: skip
        trial = subprocess.run(["sbatch", "--test-only"], input=cluster.job_script(), capture_output=True, text=True)
        if trial.returncode:
            raise InputError(f"sbatch refused the job: {' '.join(trial.stderr.split())}")
        cluster.scale(jobs=jobs)
        cluster.adapt(minimum_jobs=jobs, maximum_jobs=jobs)  # replaces a job that reaches its time limit
        with Client(cluster, set_as_default=False) as client:
            yield client


@contextmanager
def _running(address: str) -> Iterator[Client]:
    """TLS keys for it come from Dask's own configuration."""
    with dask.config.set(_CONFIG):
        try:
            client = Client(address, set_as_default=False)
        except (OSError, ValueError, TypeError) as error:
            raise InputError(f"No Dask scheduler answers at {address}: {error}") from error
        with client:
            yield client


def connector(settings: ComputeSettings, scratch: Path, threads: int) -> Connector:
    """Checks the settings now. The cluster starts when the result is called."""
    if settings.scheduler == "local":
        return partial(_local, settings, scratch, threads)
    if settings.scheduler == "slurm":
        if not shutil.which("sbatch"):
            raise InputError("--scheduler slurm found no sbatch on this machine: run on one that can submit jobs.")
        return partial(_slurm, settings, scratch, _sbatch_options(settings))
    if not re.fullmatch(r"([a-z]+://)?[^\s/]+:\d{1,5}", settings.scheduler or ""):
        raise InputError(f"--scheduler is {settings.scheduler!r}, but must be local, slurm, or like tls://host:8786.")
    return partial(_running, str(settings.scheduler))
