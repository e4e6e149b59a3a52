"""Speed of the class-average jobs, in CPU seconds and against an FFT of the same stack."""

import sys
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import scipy.fft

from benchmarks.common import SHARED, parse, print_table, timed
from simplerobust import jobs
from simplerobust.core.cavg.features import Evidence, normalise
from simplerobust.core.cavg.measurements import measure_images
from simplerobust.core.passes import Workers
from simplerobust.core.types import Array
from simplerobust.formats.cavg.classes import read_classes
from simplerobust.formats.mrc import write_mrc

GOLDEN = SHARED / "reference/cavg"
COUNT, PIXEL_SIZE, MASK_DIAMETER = 200, 1.3, 130


def stack() -> Array:
    images = read_classes(GOLDEN / "constructed_a/classes.mrcs", None, []).images
    return np.resize(images, (COUNT, *images.shape[1:]))


def cpu_seconds(task: Callable[[], object], repeats: int) -> float:
    seconds = []
    for _ in range(repeats):
        start = time.process_time()
        task()
        seconds.append(time.process_time() - start)
    return float(np.median(seconds))


def row(name: str, task: Callable[[], object], images: Array, simple: int) -> dict[str, str]:
    seconds, calibration = cpu_seconds(task, 7), cpu_seconds(lambda: scipy.fft.rfft2(images, workers=1), 15)
    figures = {"CPU s": f"{seconds:.3f}", "rfft2": f"{calibration:.4f}", "Ratio": f"{seconds / calibration:.1f}"}
    return {"Task": name, **figures, "SIMPLE's ratio": str(simple)}


def ratios(work: Path) -> None:
    def features(images: Array) -> Callable[[], object]:
        def task() -> object:
            measured = measure_images(images, PIXEL_SIZE * 128 / images.shape[-1], MASK_DIAMETER, workers)
            evidence = Evidence(measured, *np.full((3, COUNT), 20.0))
            return normalise(evidence.features(), np.array(evidence.gates()) != "")

        return task

    def learn(context: str) -> Callable[[], object]:
        settings = jobs.CavgLearnSettings(
            tables=GOLDEN / "learn", model=f"{context}_default_v2", output=work / "learn", overwrite=True, threads=1
        )
        return lambda: jobs.cavg_learn(settings)

    small = stack()
    large = small.repeat(2, 1).repeat(2, 2)
    with Workers(1) as workers:
        rows = [
            row("Features, box 128", features(small), small, 22),
            row("Features, box 256", features(large), large, 28),
        ]
    rows += [row(f"Learning, {name} grid", learn(name), small, simple) for name, simple in (("chunk", 9), ("pool", 75))]
    print_table("One thread; learning is the whole job, with both reports", rows)


def apply(work: Path) -> None:
    write_mrc(work / "classes.mrcs", np.nan_to_num(stack()), PIXEL_SIZE, "classes", stack=True)
    command = [sys.executable, "-m", "simplerobust", "cavg", "apply", work / "classes.mrcs", "--threads", 1]
    rows = []
    for model in "general", "chunk_default_v2":
        costs = [timed(*command, "--model", model, "--output", work / "apply", "--overwrite") for _ in range(5)]
        cpu, wall = np.median([(cost.cpu, cost.wall) for cost in costs], axis=0)
        rows.append({"Model": model, "CPU s": f"{cpu:.2f}", "Wall s": f"{wall:.2f}"})
    print_table(f"cavg apply on {COUNT} classes of box 128, as a whole process", rows)


def main() -> None:
    parts = {"ratios": ratios, "apply": apply}
    arguments = parse(__doc__, parts)
    for part in arguments.parts:
        parts[part](arguments.work)


if __name__ == "__main__":
    main()
