"""Predicting a run's memory, and fitting it into a budget."""

import resource
from dataclasses import dataclass
from pathlib import Path

import psutil

from simplerobust.core.flex.lowrank import largest_sums
from simplerobust.core.imaging.backproject import grid_bytes
from simplerobust.core.particles import Particles
from simplerobust.core.passes import Workers, tree_levels
from simplerobust.core.refine.reconstruct import map_lattice, partition_size
from simplerobust.errors import InputError
from simplerobust.jobs.settings import FlexSettings, ReconstructSettings, RefineSettings

GIB = 2**30
# Measured with `benchmarks.scale`, and rounded up.
_PROCESS = 0.4 * GIB  # the interpreter, its libraries and the compiled kernels
_THREAD = 0.05 * GIB
_THREAD_ADDRESSES = 0.15 * GIB  # reserved and not used, which only `ulimit` counts
_PER_PARTICLE = {"reconstruct": 1200, "dominant": 2200, "refine": 3200}  # bytes
_VOLUMES = {"reconstruct": 6, "dominant": 10, "refine": 14}  # alive beside the grids
_ASSEMBLY_VOLUMES = 24
_FLEX_SHELL = 18  # of a molecule that fills its box; a smaller one has more shells on a coarser lattice
_CACHE = 0.5 * GIB
_POLITE_SHARE = 0.6  # of the free memory, beyond which more is taken only if it must be


def free_memory(threads: int = 1) -> int:
    """What this process could hold: the machine's, or less under a queue's, a container's or `ulimit`'s limit."""
    held = psutil.Process().memory_info()
    limits = [psutil.virtual_memory().available + held.rss]
    for kind, taken in ((resource.RLIMIT_AS, held.vms), (resource.RLIMIT_DATA, getattr(held, "data", held.rss))):
        if (most := resource.getrlimit(kind)[0]) != resource.RLIM_INFINITY:
            limits.append(max(0, int(most - taken + held.rss - _THREAD_ADDRESSES * threads)))
    groups = Path("/proc/self/cgroup")
    for line in groups.read_text().splitlines() if groups.exists() else ():
        _, controllers, name = line.split(":", 2)
        for group in (Path(name), *Path(name).parents) if controllers in ("", "memory") else ():
            file = Path(f"/sys/fs/cgroup/{controllers}{group}/memory.{'limit_in_bytes' if controllers else 'max'}")
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                limits.append(int(limit))
    return min(limits)


@dataclass(frozen=True)
class Needs:
    """Bytes."""

    fixed: float
    grid: int  # the largest statistic of one partition
    totals: int  # how many more of those a sum holds
    partitions: int  # of one half
    assembly: int  # of the finished maps, when no grid is left

    def peak(self, grids: float) -> float:
        return self.fixed + max(grids, self.assembly)

    @property
    def fewest_grids(self) -> int:
        """One half's result, and the other's sum on one thread."""
        return (2 + self.totals) * self.grid

    def most_grids(self, threads: int) -> int:
        """With every thread at work."""
        each_half = min(-(-threads // 2), self.partitions) + self.totals
        return max(self.fewest_grids, min(2, threads) * each_half * self.grid)


def needs(settings: ReconstructSettings, particles: Particles, threads: int) -> Needs:
    flex = isinstance(settings, FlexSettings) and getattr(settings, "robust_rec", "") != "none"
    job = "refine" if isinstance(settings, RefineSettings) else "dominant" if flex else "reconstruct"
    lattice, volume = map_lattice(particles), 4 * particles.box**3
    grid = grid_bytes(lattice, 1) * (2 if job == "refine" else 1)  # a reference's grid is finer than a map's
    if isinstance(settings, FlexSettings) and flex:
        slopes = settings.preimage_ndim if settings.estimator == "local_linear" else 0
        shell = round(particles.field_angstrom / settings.flex_resolution) if settings.flex_resolution else _FLEX_SHELL
        grid = max(grid, grid_bytes(lattice, 1 + slopes), largest_sums(particles, settings.max_modes, shell))
    partitions = settings.partitions or -(-len(particles) // (2 * partition_size(lattice)))
    fixed = _PROCESS + threads * _THREAD + _PER_PARTICLE[job] * len(particles) + _VOLUMES[job] * volume
    if settings.scheduler == "local":
        fixed += (settings.workers or threads) * (_PROCESS + 2 * grid)
    remote = settings.scheduler not in (None, "local")
    assembly = _ASSEMBLY_VOLUMES * volume * (2 if flex and threads > 1 else 1)
    return Needs(fixed, grid, 1 if remote else tree_levels(partitions), partitions, assembly)


def share_memory(settings: ReconstructSettings, particles: Particles, workers: Workers) -> int:
    """Give the workers their grids, and return the bytes left for images. Refuses a run that cannot fit."""
    need = needs(settings, particles, workers.threads)
    least = need.peak(need.fewest_grids)
    limit = settings.memory * GIB if settings.memory else free_memory(workers.threads)
    if least > limit:
        raise InputError(
            f"{len(particles)} particles of box {particles.box} need {least / GIB:.1f} GiB of memory, but "
            + (f"--memory allows {limit / GIB:.1f}" if settings.memory else f"only {limit / GIB:.1f} are free")
            + ": allow more (ulimit -v counts too), or extract the particles into a smaller box."
        )
    spare = max(0.0, (limit if settings.memory else _POLITE_SHARE * limit) - least)
    extra = min(spare, need.most_grids(workers.threads) - need.fewest_grids)
    workers.grid_bytes = int(need.fewest_grids + extra)
    cache = min(spare - extra, _CACHE) if isinstance(settings, FlexSettings) else 0
    predicted = need.peak(workers.grid_bytes) + min(cache, 4 * particles.box**2 * len(particles))
    workers.progress.note(f"This run needs up to {predicted / GIB:.1f} GiB of memory.")
    return int(cache)
