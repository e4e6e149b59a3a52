"""Every job through every interface, on a small and a large input."""

import os
import resource
import shutil
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.common import BETAGAL, BETAGAL_MAP, SHARED, in_scipion, print_table, scenario, timed, unit
from simplerobust import jobs
from simplerobust.formats.mrc import MrcFile, read_map, write_mrc
from simplerobust.formats.star import read_tables
from simplerobust.jobs.cavg.settings import CLASS_JOBS
from simplerobust.jobs.settings import JOBS


def _seconds(work: Callable[[], object]) -> str:
    def cpu() -> float:
        return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))

    before, start = cpu(), time.monotonic()
    work()
    return f"{cpu() - before:.1f} / {time.monotonic() - start:.1f}"


class Bench:
    def __init__(self, folder: Path) -> None:
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir()
        os.environ["SIMPLEROBUST_MODELS"] = str(folder / "models")
        self.folder = folder
        self.rows: list[dict[str, str]] = []
        self.protocols: dict[str, dict[str, Any]] = {}

    def job(self, name: str, label: str, source: Path, /, **values: Any) -> Path:
        protocol = "{cpu:.1f} / {wall:.1f}".format(**self.protocols[name]) if name in self.protocols else "none"
        kind, output = (JOBS | CLASS_JOBS)[name], self.folder / name
        flags = [f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in values.items()]
        command = sys.executable, "-m", "simplerobust", *name.split("_"), source, *flags
        cost = timed(*command, "--output", output, "--overwrite")
        settings = kind(**{kind.declarations()[0].name: source}, output=output, overwrite=True, **values)
        self.rows.append({
            "Job": name.replace("_", " "), "Input": label, "Python": _seconds(partial(getattr(jobs, name), settings)),
            "Command line": f"{cost.cpu:.1f} / {cost.wall:.1f}", "Protocol": protocol,
        })  # fmt: skip
        return output

    def particles(self, label: str, posed: Path, start: Path, reference: Path, symmetry: str) -> None:
        inputs = {"posed": posed, "start": start, "reference": reference, "pixel_size": read_map(reference)[1]}
        optics = read_tables(posed)["optics"].iloc[0]
        inputs["microscope"] = {
            "voltage": optics["rlnVoltage"],
            "sphericalAberration": optics["rlnSphericalAberration"],
        }
        self.protocols = in_scipion("particles", self.folder / "scipion", **inputs, symmetry=symmetry)
        self.job("reconstruct", label, posed, symmetry=symmetry)
        self.job("dominant", label, posed, symmetry=symmetry)
        self.job("refine", label, start, reference=reference, symmetry=symmetry)

    def classes(self, count: int) -> None:
        """Real class averages, repeated. Which ones are called good does not bear on the time."""
        images = MrcFile.open(SHARED / "data/class_averages/betagal_relion4_vdam/classes.mrcs").read_all()
        stack, label = self.folder / f"classes{count}.mrcs", f"{count:,} classes, box {images.shape[1]}"
        write_mrc(stack, np.resize(images, (count, *images.shape[1:])), 3.5, "classes", stack=True)
        self.protocols = in_scipion("classes", self.folder / "scipion", stack=stack, pixel_size=3.5)
        self.job("cavg_apply", label, stack)
        tables = self.job("cavg_analyze", label, stack, good=f"1-{count // 2}")
        model = self.job("cavg_learn", label, tables) / "model.txt"
        self.job("cavg_promote", label, model, name="mine", replace=True)


def interfaces(work: Path, seed: int) -> None:
    unit(work, seed)
    large, bench = scenario(work, "two_state --box 128 --particles 20000", seed), Bench(work / "interfaces")
    bench.particles("β-galactosidase, D2", BETAGAL.with_name("particles_posed.star"), BETAGAL, BETAGAL_MAP, "D2")
    files = (large / name for name in ("particles.star", "particles.star", "reference.mrc"))
    bench.particles("20,000 of box 128, C1", *files, "C1")
    for count in (50, 1000):
        bench.classes(count)
    print_table("CPU / wall seconds. Python's are of a call in a running process.", bench.rows)
