"""The workflow template on real particles, between the protocols of Scipion's RELION plugin."""

import os
import shutil
from importlib.util import find_spec
from pathlib import Path

import emtable
import mrcfile
import numpy as np
import pwem
import pytest
from pyworkflow.object import Pointer

from simplerobust.tests.needs import require, shared_folder
from simplerobust.tests.scipion.engine import correlation, made
from simplerobust.tests.scipion.project import ProjectTest, column

COUNT, PIXEL_SIZE = 2374, 3.54
# Coarse steps, for a quick test.
QUICK_2D = {"inplaneAngularSamplingDeg": 20, "offsetSearchRangePix": 4, "offsetSearchStepPix": 2, "numberOfThreads": 1}
QUICK_2D.update(extraParams="--random_seed 1", pooledParticles=30, allParticlesRam=True)


def launch_all(project, runs):
    os.chdir(project.path)
    for run in runs:
        project.launchProtocol(run, wait=True)
        assert run.isFinished(), f"{run.getRunName()}: {run.getErrorMessage()}"
    return runs


def halves(volume):
    return np.mean([mrcfile.read(path) for path in volume.getHalfMaps(asList=True)], axis=0)


@pytest.fixture(scope="class")
def chain(request, tmp_path_factory):
    require(find_spec("relion") and shutil.which("relion_refine"), "RELION and scipion-em-relion")
    shared = shared_folder()
    star = shared / "data/particles/betagal/particles_all.star"
    folder = made("in_float32", tmp_path_factory.getbasetemp(), star=star).folder
    folder = folder.rename(folder.with_name("betagal"))
    reference = shutil.copyfile(shared / "data/maps/betagal_64_from_posed.mrc", folder / "reference.mrc")

    (template,) = pwem.Domain.getPlugins()["simplerobust"]._pluginInstance.getTemplates()
    template.replaceEnvVariables()
    template.parseContent()
    values = {
        "particles": folder / "particles.star",
        "reference": reference,
        "symmetry": "D2",
        "voltage": 200,
        "cs": 1.4,
    }
    values.update(pixel_size=PIXEL_SIZE, reference_pixel_size=PIXEL_SIZE, classes=8, iterations=7)
    for name, value in values.items():
        template.setParamValue(name, str(value))
    request.cls.workflow = shutil.move(template.createTemplateFile(), folder / "workflow.json")


@pytest.mark.usefixtures("chain")
class TestRealChain(ProjectTest):
    def test_from_import_to_postprocessing_and_again_from_the_exported_workflow(self):
        runs = list(self.proj.loadProtocols(str(self.workflow)).values())
        imported, _, classify, select, refine = runs
        for name, value in QUICK_2D.items():
            getattr(classify, name).set(value)
        refine.numberOfThreads.set(1)
        launch_all(self.proj, runs)
        kept = column(select.outputParticles, "getObjId")
        assert 0.3 * COUNT < len(kept) < len(imported.outputParticles) == COUNT
        assert column(refine.outputParticles, "getObjId") == kept
        assert refine.getJobSummary()["trusted"] and refine.getJobSummary()["state_count"] == 1
        assert "rlnOriginXAngst" in Path(refine._getExtraPath("input/particles.star")).read_text()  # the 2D shifts

        kinds = pwem.Domain.getProtocols()
        particles, mask = (Pointer(refine, extended=name) for name in ("outputParticles", "outputMask"))
        theirs = self.launched(kinds["ProtRelionReconstruct"], inputParticles=particles, symmetryGroup="d2", doCTF=True)
        post = self.launched(kinds["ProtRelionPostprocess"], protRefine=refine, solventMask=mask)
        volume = mrcfile.read(theirs.outputVolume.getFileName())
        assert correlation(volume, halves(refine.outputVolume)) >= 0.99
        resolution = emtable.Table(fileName=post._getExtraPath("postprocess.star"), tableName="general")[
            0
        ].rlnFinalResolution
        shells = 64 * PIXEL_SIZE / np.array([resolution, refine.getJobSummary()["resolution_angstrom"]])
        assert resolution < 9 and np.ptp(shells) < 1.01

        for protocol in (select, refine):
            self.assert_described(protocol)
        node, ancestors = self.proj.getSourceGraph(refresh=True).getNode(f"{theirs.getObjId()}.outputVolume"), []
        while node.getParents():
            node = next((parent for parent in node.getParents() if "Volume" not in parent.getName()), None)
            ancestors.append(node.getName().split(".")[0])
        assert ancestors[:4] == [run.strId() for run in (refine, select, classify, imported)]

        # The export starts after RELION's classification, which takes most of the time.
        self.proj.getRunsGraph(refresh=True)
        self.proj.exportProtocols([select, refine], str(self.folder / "exported.json"))
        again = list(self.proj.loadProtocols(str(self.folder / "exported.json")).values())
        assert again[1].inputParticles.getObjValue() is again[0]
        again[1].maxRounds.set(1)
        launch_all(self.proj, again)
        assert column(again[1].outputParticles, "getObjId") == kept and again[1].getJobSummary()["symmetry"] == "D2"
