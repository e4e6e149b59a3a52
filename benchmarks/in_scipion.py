"""The benchmarks' part in Scipion's Python: ``FUNCTION FOLDER JSON_KEYWORDS``. It leaves ``FOLDER/timings.json``."""

import json
import os
import resource
import sys
import time
from pathlib import Path

from simplerobust.tests.scipion.home import scipion_environment


def _cpu():
    return sum(sum(resource.getrusage(who)[:2]) for who in (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))


class Bench:
    def __init__(self, folder):
        os.environ.update(scipion_environment(folder))
        import pwem
        from pyworkflow.project import Manager

        self.kinds, self.project, self.timings = pwem.Domain.getProtocols(), Manager().createProject("bench"), {}
        os.chdir(self.project.path)

    def launch(self, kind, job=None, **fields):
        """A pair in `fields` is an earlier run and the name of its output. The timing is kept under `job`."""
        from pyworkflow.object import Pointer

        plain = {name: value for name, value in fields.items() if not isinstance(value, tuple)}
        protocol = self.project.newProtocol(self.kinds[kind], **plain)
        for name in fields.keys() - plain.keys():
            getattr(protocol, name).copy(Pointer(fields[name][0], extended=fields[name][1]))
        cpu, wall = _cpu(), time.monotonic()
        self.project.launchProtocol(protocol, wait=True)
        assert protocol.isFinished(), protocol.getErrorMessage()
        if job:
            run = str(protocol.getRunFolder().absolute())
            self.timings[job] = {"cpu": _cpu() - cpu, "wall": time.monotonic() - wall, "run": run}
        return protocol

    def imported(self, star, pixel_size, microscope=None):
        fields = {"importFrom": 3, "starFile": star, "samplingRate": pixel_size, **(microscope or {})}
        return self.launch("ProtImportParticles", **fields), "outputParticles"

    def particles(self, posed, start, reference, pixel_size, symmetry, microscope):
        """Scipion's import takes the `microscope` from its form, whatever the file says."""
        volume = self.launch("ProtImportVolumes", filesPath=reference, samplingRate=pixel_size), "outputVolume"
        kind, fields = "FlexDominantRefine3D", {"symmetry": symmetry, "numberOfThreads": len(os.sched_getaffinity(0))}
        self.launch(kind, "dominant", inputParticles=self.imported(posed, pixel_size, microscope), task=1, **fields)
        self.launch(
            kind,
            "refine",
            inputParticles=self.imported(start, pixel_size, microscope),
            referenceVolume=volume,
            **fields,
        )

    def classes(self, stack, pixel_size):
        averages = self.launch("ProtImportAverages", filesPath=stack, samplingRate=pixel_size), "outputAverages"
        kept = self.launch("CavgQualityApply", "cavg_apply", inputClasses=averages), "outputAverages"
        run = self.launch("CavgQualityAnalyze", "cavg_analyze", inputClasses=averages, inputSelection=kept)
        run = self.launch("CavgQualityLearn", "cavg_learn", tableFiles=run.outputTable.getFileName())
        self.launch("CavgQualityPromote", "cavg_promote", inputModel=(run, "outputModel"), name="mine", replace=True)

    def large_sets(self, star, pixel_size, stack, class_pixel_size, numbers):
        """`numbers` is a text file of each particle's class."""
        from pyworkflow.object import Pointer

        source, name = self.imported(star, pixel_size)
        self.launch("FlexDominantRefine3D", "dominant", inputParticles=(source, name), task=1, numberOfThreads=1)

        def show(item):
            item.getRepresentative().setLocation(item.getObjId(), stack)
            item.getRepresentative().setSamplingRate(class_pixel_size)

        classes = source._createSetOfClasses2D(Pointer(source, extended=name))
        numbers = map(int, Path(numbers).read_text().split())
        classes.classifyItems(lambda item, number: item.setClassId(number), show, numbers, doClone=False)
        source._defineOutputs(outputClasses=classes)
        source._store()
        self.launch("CavgQualityApply", "cavg_apply", inputClasses=(source, "outputClasses"))


if __name__ == "__main__":
    _, function, place, keywords = sys.argv
    bench = Bench(Path(place))
    getattr(bench, function)(**json.loads(keywords))
    Path(place, "timings.json").write_text(json.dumps(bench.timings))
