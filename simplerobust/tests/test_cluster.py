"""The same jobs on real Dask worker processes, all on this machine."""

import os
import signal
import socket
import subprocess
import time
from pathlib import Path

import dask
import mrcfile
import numpy as np
import psutil
import pytest
from distributed import Client, LocalCluster, get_worker

from simplerobust.core.manifest import PartialError
from simplerobust.errors import InputError
from simplerobust.jobs.compute import cluster
from simplerobust.jobs.compute.launch import connector
from simplerobust.jobs.compute.settings import ComputeSettings
from simplerobust.tests.helpers import assert_same_state, run

summed = cluster._summed


@pytest.fixture(scope="module")
def client():
    options = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "memory_limit": 0, "silence_logs": 50}
    with LocalCluster(n_workers=2, threads_per_worker=1, **options) as local, Client(local, set_as_default=False) as c:
        yield c


@pytest.mark.parametrize("partitions", [1, 2, 5])
def test_workers_find_the_same_state(partitions, client, two_states, dominant_run, tmp_path):
    run("dominant", two_states.posed, tmp_path, scheduler=client.scheduler.address, partitions=partitions)
    assert_same_state(tmp_path, dominant_run, 1e-4)


class Dying:
    """Kills the first worker that comes to the third partition, after it has done the work."""

    def __init__(self, marker):
        self.marker = marker

    def __call__(self, *arguments):
        partial = summed(*arguments)
        if partial.partitions.start == 2 and not self.marker.exists():
            self.marker.write_text(get_worker().address)
            os.kill(os.getpid(), signal.SIGKILL)
        return partial


def test_a_refinement_outlives_a_worker_and_equals_that_on_threads(client, two_states, tmp_path, monkeypatch):
    settings = {"reference": two_states.reference, "partitions": 10, "max_rounds": 3, "robust_rec_start": 3}
    run("refine", two_states.unaligned, tmp_path / "threads", **settings)
    monkeypatch.setattr(cluster, "_summed", Dying(tmp_path / "killed"))
    run("refine", two_states.unaligned, tmp_path / "dask", scheduler=client.scheduler.address, **settings)
    assert (tmp_path / "killed").read_text() not in client.nthreads()
    assert_same_state(tmp_path / "dask", tmp_path / "threads", 0)


def corrupting(*arguments):
    partial = summed(*arguments)
    partial.statistic.grid.flat[0] += partial.partitions.start
    return partial


def test_a_partial_that_changes_on_its_way_is_rejected(client, rigid, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_summed", corrupting)
    with pytest.raises(PartialError, match="partial_corrupt"):
        run("reconstruct", rigid.posed, tmp_path, scheduler=client.scheduler.address, partitions=2)


def test_a_worker_of_another_version_is_refused(client, rigid, tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "__version__", "0.0")
    with pytest.raises(InputError, match="install the same on every node"):
        run("reconstruct", rigid.posed, tmp_path, scheduler=client.scheduler.address)


def test_a_local_cluster_listens_on_loopback_and_needs_its_keys(tmp_path):
    def listening():
        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        return {c.laddr for process in family for c in process.net_connections() if c.status == psutil.CONN_LISTEN}

    before = listening()
    with connector(ComputeSettings(scheduler="local"), tmp_path, 1)() as client:
        assert {address.ip for address in listening() - before} == {"127.0.0.1"}
        assert all(address.startswith("tls://") for address in [client.scheduler.address, *client.nthreads()])
        with pytest.raises(OSError, match=r"Timed out|closed"):
            Client(client.scheduler.address.replace("tls", "tcp"), timeout=0.5, set_as_default=False)


def test_a_peer_that_hangs_up_takes_no_other_connection_with_it(tmp_path):
    with connector(ComputeSettings(scheduler="local"), tmp_path, 1)() as client:
        context, workers = client.security.get_connection_args("client")["ssl_context"], client.nthreads()
        for address in [client.scheduler.address, *workers] * 10:
            with socket.create_connection(("127.0.0.1", int(address.rpartition(":")[2]))) as peer:
                context.wrap_socket(peer).close()
            assert client.submit(abs, -2, pure=False).result(timeout=30) == 2
        assert client.nthreads() == workers


@pytest.fixture
def slurm(tmp_path, monkeypatch):
    """An sbatch that runs the script here, and an scancel that ends it."""
    folder = tmp_path / "slurm"
    folder.mkdir()
    scripts = {
        "sbatch": 'if [ "$1" = --test-only ]; then ! grep -q partition=none || ! echo invalid partition >&2; exit; fi\n'
        f'cp "$1" {folder}/job$$\n'
        f"setsid bash {folder}/job$$ >{folder}/log$$ 2>&1 &\necho $! >>{folder}/pids\necho Submitted batch job $!",
        "scancel": 'kill -- -"$1"',
    }
    for name, text in scripts.items():
        (folder / name).write_text(f"#!/bin/bash\n{text}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", f"{folder}:{os.environ['PATH']}")
    with dask.config.set({"jobqueue.slurm.scheduler-options": {"host": "127.0.0.1"}}):
        yield folder


def test_slurm_jobs_use_tls_and_end_with_the_run(slurm, rigid, tmp_path):
    options = {"scheduler": "slurm", "workers": 1, "worker_threads": 2, "slurm_options": "-p cpu --comment='a; b'"}
    run("reconstruct", rigid.posed, tmp_path / "a run; $(false)", **options)
    run("reconstruct", rigid.posed, tmp_path / "threads")
    assert np.array_equal(*map(mrcfile.read, tmp_path.glob("*/half1.mrc")))
    (script,) = map(Path.read_text, slurm.glob("job*"))
    assert "tls://" in script and "--tls-key" in script and "#SBATCH -p cpu '--comment=a; b'\n" in script
    for _ in range(100):
        states = subprocess.run(["ps", "-o", "stat=", "-g", (slurm / "pids").read_text().strip()], capture_output=True)
        if all(state.startswith(b"Z") for state in states.stdout.split()):
            return
        time.sleep(0.1)
    pytest.fail("a job outlived the run")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"scheduler": "slurm", "slurm_options": "--partition=none"}, "sbatch refused the job: invalid partition"),
        ({"scheduler": "slurm", "slurm_options": "--comment='a\nrm b'"}, "must be options of sbatch"),
        ({"scheduler": "slurm", "slurm_options": "--comment='a"}, "no closing quotation"),
        ({"scheduler": "SLRUM"}, "must be local, slurm, or like"),
        ({"workers": 2}, "--workers applies only with"),
    ],
)
def test_wrong_cluster_settings_are_refused(settings, message, slurm, rigid, tmp_path):
    with pytest.raises(InputError, match=message):
        run("reconstruct", rigid.posed, tmp_path / "run", **settings)
    assert not (tmp_path / "run").exists()


def test_a_silent_address_is_refused(rigid, tmp_path):
    with socket.socket() as unused, dask.config.set({"distributed.comm.timeouts.connect": "0.5s"}):
        unused.bind(("127.0.0.1", 0))
        with pytest.raises(InputError, match="No Dask scheduler answers"):
            run("reconstruct", rigid.posed, tmp_path, scheduler="tcp://{}:{}".format(*unused.getsockname()))
