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

from benchmarks.common import BETAGAL, BETAGAL_MAP, SHARED, print_table, scenario, timed, unit
from simplerobust import jobs
from simplerobust.formats.mrc import MrcFile, read_map, write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.jobs.cavg.settings import CLASS_JOBS
from simplerobust.jobs.settings import JOBS
from simplerobust.tests.scipion_home import scipion_environment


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
        os.environ |= scipion_environment(folder / "scipion") | {"SIMPLEROBUST_MODELS": str(folder / "models")}
        from pyworkflow.project import Manager

        self.folder, self.project, self.rows = folder, Manager().createProject("interfaces"), []
        os.chdir(self.project.path)

    def launch(self, kind: type, **fields: Any) -> Any:
        """A pair in `fields` is an earlier run and the name of its output."""
        from pyworkflow.object import Pointer

        protocol = self.project.newProtocol(kind, **{k: v for k, v in fields.items() if not isinstance(v, tuple)})
        for name, value in fields.items():
            if isinstance(value, tuple):
                getattr(protocol, name).copy(Pointer(value[0], extended=value[1]))
        self.project.launchProtocol(protocol, wait=True)
        assert protocol.isFinished(), protocol.getErrorMessage()
        return protocol

    def job(self, name: str, label: str, source: Path, protocol: Callable[[], object] | None, /, **values: Any) -> Path:
        kind, output = (JOBS | CLASS_JOBS)[name], self.folder / name
        flags = [f"--{key.replace('_', '-')}" + f"={value}" * (value is not True) for key, value in values.items()]
        command = sys.executable, "-m", "simplerobust", *name.split("_"), source, *flags
        cost = timed(*command, "--output", output, "--overwrite")
        settings = kind(**{kind.declarations()[0].name: source}, output=output, overwrite=True, **values)
        self.rows.append({
            "Job": name.replace("_", " "), "Input": label, "Python": _seconds(partial(getattr(jobs, name), settings)),
            "Command line": f"{cost.cpu:.1f} / {cost.wall:.1f}", "Protocol": _seconds(protocol) if protocol else "none",
        })  # fmt: skip
        return output

    def particles(self, label: str, posed: Path, start: Path, reference: Path, symmetry: str) -> None:
        from pwem.protocols import ProtImportParticles, ProtImportVolumes

        from simplerobust.protocols.refine3d import FIXED_POSES, FlexDominantRefine3D

        def form(star: Path, **fields: Any) -> Callable[[], object]:
            pixel_size = read_particles(star).particles.pixel_size
            source = self.launch(ProtImportParticles, importFrom=3, starFile=str(star), samplingRate=pixel_size)
            fields |= {"symmetry": symmetry, "numberOfThreads": len(os.sched_getaffinity(0))}
            return partial(self.launch, FlexDominantRefine3D, inputParticles=(source, "outputParticles"), **fields)

        volume = self.launch(ProtImportVolumes, filesPath=str(reference), samplingRate=read_map(reference)[1])
        self.job("reconstruct", label, posed, None, symmetry=symmetry)
        self.job("dominant", label, posed, form(posed, task=FIXED_POSES), symmetry=symmetry)
        refine = form(start, referenceVolume=(volume, "outputVolume"))
        self.job("refine", label, start, refine, reference=reference, symmetry=symmetry)

    def classes(self, count: int) -> None:
        """Real class averages, repeated. Which ones are called good does not bear on the time."""
        from pwem.protocols import ProtImportAverages

        from simplerobust.protocols import CavgQualityAnalyze, CavgQualityApply, CavgQualityLearn, CavgQualityPromote

        images = MrcFile.open(SHARED / "data/class_averages/betagal_relion4_vdam/classes.mrcs").read_all()
        stack, label = self.folder / f"classes{count}.mrcs", f"{count:,} classes, box {images.shape[1]}"
        write_mrc(stack, np.resize(images, (count, *images.shape[1:])), 3.5, "classes", stack=True)
        averages = self.launch(ProtImportAverages, filesPath=str(stack), samplingRate=3.5), "outputAverages"
        runs: list[Any] = []

        def chained(kind: type, **fields: Any) -> Callable[[], object]:
            return lambda: runs.append(self.launch(kind, **fields))

        self.job("cavg_apply", label, stack, chained(CavgQualityApply, inputClasses=averages))
        analyze = chained(CavgQualityAnalyze, inputClasses=averages, inputSelection=(runs[0], "outputAverages"))
        tables = self.job("cavg_analyze", label, stack, analyze, good=f"1-{count // 2}")
        model = self.job("cavg_learn", label, tables, chained(CavgQualityLearn, tableFiles=str(tables))) / "model.txt"
        promote = chained(CavgQualityPromote, model=str(model), name="mine", replace=True)
        self.job("cavg_promote", label, model, promote, name="mine", replace=True)


def interfaces(work: Path, seed: int) -> None:
    unit(work, seed)
    large, bench = scenario(work, "two_state --box 128 --particles 20000", seed), Bench(work / "interfaces")
    bench.particles("β-galactosidase, D2", BETAGAL.with_name("particles_posed.star"), BETAGAL, BETAGAL_MAP, "D2")
    files = (large / name for name in ("particles.star", "particles.star", "reference.mrc"))
    bench.particles("20,000 of box 128, C1", *files, "C1")
    for count in (50, 1000):
        bench.classes(count)
    print_table("CPU / wall seconds. Python's are of a call in a running process.", bench.rows)
