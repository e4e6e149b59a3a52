"""A Scipion project of an earlier release opens, and goes on."""

import os
import shutil
import tempfile
import unittest
from pathlib import Path

import mrcfile
import numpy as np
import pwem
from pwem.objects import EMSet
from pyworkflow.project import Project

from simplerobust import protocols
from simplerobust.tests.frozen import thaw
from simplerobust.tests.scipion.home import HOSTS
from simplerobust.tests.scipion.project import column
from simplerobust.viewers import SimplerobustViewer

FINISHED, STOPPED, APPLY = 145, 312, 680


class TestSimplerobustFrozenProject(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = Path(tempfile.mkdtemp())
        cls.addClassCleanup(shutil.rmtree, folder)
        cls.addClassCleanup(os.chdir, Path.cwd())
        (thaw(folder) / "project/.config/hosts.conf").write_text(HOSTS)
        cls.project = Project(pwem.Domain, str(folder / "project"))
        cls.project.load()
        cls.runs = {run.getObjId(): run for run in cls.project.getRuns()}

    def continued(self, number):
        run = self.runs[number]
        assert not run.validate()
        self.project.launchProtocol(run, wait=True)
        assert run.isFinished(), run.getErrorMessage()
        return run

    def test_each_run_has_its_outputs_texts_and_figures(self):
        ours = [run for run in self.runs.values() if run.getClassName() in protocols.__all__ and run.isFinished()]
        assert {run.getClassName() for run in ours} == set(protocols.__all__)
        for run in ours:
            assert run.getOutputsSize() and len(run.methods()[0]) > 50 and "No results" not in run.summary()[0]
            assert all(Path(output.getFileName()).exists() for _, output in run.iterOutputAttributes(EMSet))
            viewer = SimplerobustViewer(project=self.project)
            viewer.setProtocol(run)
            *_, last = viewer._getVisualizeDict()
            if not isinstance(run, protocols.CavgQualityPromote):
                assert viewer._getVisualizeDict()[last](last)[0].pixels.std() > 10

    def test_the_stopped_refinement_goes_on_to_the_finished_ones_result(self):
        run, finished = self.continued(STOPPED), self.runs[FINISHED]
        assert any("Resumed from a checkpoint" in line for line in run.summary())
        ours, theirs = (mrcfile.read(each.outputVolumeDominant.getFileName()) for each in (run, finished))
        assert np.abs(ours - theirs).max() < 1e-3 * theirs.max()
        assert column(run.outputParticlesDominant, "getObjId") == column(finished.outputParticlesDominant, "getObjId")

    def test_continue_keeps_a_finished_refinements_maps(self):
        path = Path(self.runs[FINISHED].outputVolumeDominant.getFileName())
        written, count = path.stat().st_mtime_ns, len(self.runs[FINISHED].outputParticlesDominant)
        assert len(self.continued(FINISHED).outputParticlesDominant) == count and path.stat().st_mtime_ns == written

    def test_the_learned_model_selects_as_it_did(self):
        def scores(run):
            return [row["score"] for row in run.getJobSummary()["classes"]]

        before = scores(self.runs[APPLY])
        assert np.allclose(scores(self.continued(APPLY)), before, atol=1e-4)
