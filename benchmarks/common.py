"""Running and timing whole processes, making scenarios, and printing tables."""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

CHECKOUT = Path(__file__).resolve().parents[1]
SHARED = CHECKOUT.parent / "shared"
BETAGAL = SHARED / "data/particles/betagal/particles_all.star"
BETAGAL_MAP = SHARED / "data/maps/betagal_64_from_posed.mrc"


@dataclass(frozen=True)
class Cost:
    cpu: float  # user plus system seconds, of the process and its children
    wall: float
    memory: float  # GiB: the largest resident set of any one process, mapped files counted

    def cells(self, unit: float) -> dict[str, str]:
        figures = {"CPU s": self.cpu, "Wall s": self.wall, "Units": self.cpu / unit}
        return {name: f"{value:.1f}" for name, value in figures.items()} | {"GiB": f"{self.memory:.2f}"}


def timed(*command: object, cwd: Path | None = None, env: dict[str, str] | None = None) -> Cost:
    start = time.monotonic()
    with subprocess.Popen(list(map(str, command)), cwd=cwd, env=env, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, process.args)
    return Cost(usage.ru_utime + usage.ru_stime, time.monotonic() - start, usage.ru_maxrss / 2**20)


def product(job: str, particles: Path, output: Path, *options: object) -> tuple[Cost, dict[str, Any]]:
    cost = timed(sys.executable, "-m", "simplerobust", job, particles, "--output", output, "--overwrite", *options)
    return cost, json.loads((output / "summary.json").read_text(encoding="utf-8"))


def in_scipion(function: str, folder: Path, **keywords: object) -> dict[str, dict[str, Any]]:
    """Each protocol's `cpu` and `wall` seconds and `run` folder, by its job, from a method of `in_scipion.Bench`."""
    python = os.environ.get("BENCHMARK_SCIPION") or CHECKOUT / ".scipion/python3.8/bin/python"
    shutil.rmtree(folder, ignore_errors=True)
    script = CHECKOUT / "benchmarks/in_scipion.py", function, folder, json.dumps(keywords, default=str)
    timed(python, *script, env=os.environ | {"SIMPLEROBUST_HOME": sys.prefix})
    return json.loads((folder / "timings.json").read_text())


def scenario(work: Path, description: str, seed: int) -> Path:
    """`description` is a scenario's name and options. The set is made once."""
    folder = work / "sets" / "_".join([*description.replace("--", "").split(), str(seed)])
    if not (folder / "truth/settings.json").exists():
        name, *options = description.split()
        timed(sys.executable, SHARED / "scenarios/make_scenario.py", name, folder, *options, "--seed", seed)
    return folder


@cache
def unit(work: Path, seed: int) -> float:
    """The CPU seconds of RELION's reconstruction of a default scenario. Our kernels are compiled on the way."""
    folder = scenario(work, "two_state", seed)
    options = "--reference", folder / "reference.mrc", "--search", "global", "--max-rounds", 3
    product("refine", folder / "particles.star", work / "compile", *options)
    command = "relion_reconstruct", "--i", "exact.star", "--o", work / "unit.mrc", "--ctf"
    return statistics.median(timed(*command, cwd=folder).cpu for _ in range(3))


def best_seconds(function: Callable[[], object]) -> float:
    """The least of three calls, after one that compiles."""
    times = []
    for _ in range(4):
        start = time.process_time()
        function()
        times.append(time.process_time() - start)
    return min(times[1:])


def score(folder: Path, *options: object) -> dict[str, float]:
    command = [sys.executable, SHARED / "scenarios/score.py", folder, *options]
    return json.loads(subprocess.check_output(list(map(str, command))))


def print_table(title: str, rows: list[dict[str, str]]) -> None:
    """In reStructuredText, as the manual has it."""
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [columns, *([row.get(name, "") for name in columns] for row in rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    rule = ["=" * width for width in widths]
    print(f"\n{title}\n")
    for line in (rule, cells[0], rule, *cells[1:], rule):
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip(), flush=True)


def parse(description: str | None, parts: Collection[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts))
    parser.add_argument("--seed", type=int, default=201, help="the first seed")
    parser.add_argument("--work", type=Path, default=CHECKOUT / "runs/benchmarks", help="folder for sets and runs")
    arguments = parser.parse_args()
    arguments.work = arguments.work.resolve()
    arguments.work.mkdir(parents=True, exist_ok=True)
    return arguments
