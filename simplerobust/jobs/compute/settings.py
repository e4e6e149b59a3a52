"""The settings of where and how a 3D job computes. All may change when a run is resumed."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path

from simplerobust.jobs.declaration import Declared, setting

_compute = partial(setting, advanced=True, free_on_resume=True)
_slurm = partial(_compute, only_with=("scheduler", "slurm"))


@dataclass(frozen=True, kw_only=True)
class ComputeSettings(Declared):
    memory: float | None = _compute(
        "Most memory to use on this machine; by default, up to what is free.", None, unit="GiB", limits=(0.1, 100000)
    )
    scratch: Path | None = _compute(
        "Fast disk for cropped images, which a cluster's nodes must share; by default the output folder.", None
    )
    scheduler: str | None = _compute(
        "Work on a Dask cluster: local, slurm, or the address of a running scheduler.", None
    )
    workers: int | None = _compute(
        "Processes of a local cluster, by default one for each thread; or SLURM jobs, by default 4.",
        None,
        limits=(1, 4096),
    )
    worker_threads: int = _slurm("Cores of each SLURM job.", 8, limits=(1, 1024))
    worker_memory: float = _slurm("Memory of each SLURM job.", 64.0, unit="GiB", limits=(1, 100000))
    slurm_options: str | None = _slurm("Options for sbatch, such as '--partition=cpu --time=2-0'.", None)
    partitions: int | None = _compute(
        "Parts into which each sum over a half set is cut; by default the data decide. It changes only rounding.",
        None,
        limits=(1, 100000),
    )
