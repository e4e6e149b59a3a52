"""Time the GPU beside the CPU: each operation with its transfers, then whole jobs. It needs no outside data."""

from __future__ import annotations

import os
import time
from functools import partial
from pathlib import Path

import mrcfile
import numpy as np

from benchmarks.common import best_seconds, print_table, product, simulated
from benchmarks.kernels import Workload
from simplerobust.core.imaging.rotations import angles_between
from simplerobust.core.refine.device import open_device
from simplerobust.formats.particles import read_particles


def operations(_work: Path, seed: int) -> None:
    rows = []
    for box in (128, 256):
        load = Workload(box, seed, count=256)
        for name, operation in load.operations().items():
            cpu, gpu = (
                1e6 * best_seconds(partial(operation, open_device(device)), time.perf_counter) / load.counts[name]
                for device in ("cpu", "cuda")
            )
            rows.append({"Operation": name, "Box": str(box), "One core": f"{cpu:.0f}", "GPU": f"{gpu:.1f}"})
            rows[-1]["Ratio"] = f"{cpu / gpu:.0f}"
    print_table("Microseconds per particle.", rows)


def jobs(work: Path, seed: int) -> None:
    def refine(folder: Path, device: str, *options: object) -> tuple[float, dict]:
        arguments = "--reference", folder / "reference.mrc", "--device", device, *options
        cost, summary = product("refine", folder / "unaligned.star", work / device, *arguments)
        return cost.wall, summary

    for device in ("cpu", "cuda"):  # compiles
        refine(simulated(work, 32, 2400, seed, snr=0.25), device, "--max-rounds", 3)
    rows = []
    for box, count, threads in ((128, 40000, 4), (256, 20000, len(os.sched_getaffinity(0)))):
        folder = simulated(work, box, count, seed)
        truth = read_particles(folder / "posed.star").poses.rotations
        for device in ("cpu", "cuda"):
            wall, summary = refine(folder, device, "--threads", threads)
            found = read_particles(work / device / "particles.star", folder).poses.rotations
            maps = (mrcfile.read(work / each / "dominant.mrc").ravel() for each in ("cpu", device))
            rows.append({
                "Particles": f"{count:,}", "Box": str(box), "Threads": str(threads), "Device": device,
                "Wall s": f"{wall:.0f}", "Rounds": str(len(summary["rounds"])), "Status": summary["status"],
                "Resolution": f"{summary['dominant']['resolution_angstrom']:.2f} Å",
                "Pose error": f"{np.median(angles_between(found, truth, np.eye(3)[None])):.2f}°",
                "Correlation": f"{np.corrcoef(*maps)[0, 1]:.4f}",
            })  # fmt: skip
    print_table("Refinement of two states from no poses.", rows)
