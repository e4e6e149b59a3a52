"""FlexDominantRefine3D, launched as Scipion launches it."""

import time
from contextlib import suppress
from pathlib import Path
from unittest import mock

import emtable
import mrcfile
import numpy as np
import psutil
from pwem import objects
from pyworkflow.object import Pointer

from simplerobust.protocols import FlexDominantRefine3D
from simplerobust.protocols.refine3d import FIXED_POSES
from simplerobust.tests.scipion.engine import PIXEL, command, correlation, made
from simplerobust.tests.scipion.project import ProjectTest, column, true_matrices
from simplerobust.viewers import SimplerobustViewer


def pixels(volume):
    return np.array([mrcfile.read(path) for path in (volume.getFileName(), *volume.getHalfMaps(asList=True))])


def matrices(particles):
    return np.array([particle.getTransform().getMatrix() for particle in particles])


class TestSimplerobustFixedPoses(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.data = cls.simulated([0, 30], [0.62, 0.38], 2400)
        cls.input = cls.particles(cls.data, edit=lambda item, row: item.setEnabled(row % 7 != 3))
        cls.rows = np.flatnonzero(np.arange(2400) % 7 != 3)
        cls.protocol = cls.launched(
            FlexDominantRefine3D, inputParticles=cls.input, task=FIXED_POSES, allBasins=True, numberOfThreads=1
        )

    def test_it_gives_the_command_lines_result(self):
        made("subset", self.folder, star=self.data.folder / "posed.star", rows=self.rows.tolist())
        summary = command("dominant", self.data.folder / "subset.star", self.folder / "direct")
        assert summary["status"] == "accepted"
        for volume, fsc, names, figures in (
            (self.protocol.outputVolume, self.protocol.outputFSC, ["map", "half1", "half2"], summary),
            (
                self.protocol.outputVolumeDominant,
                self.protocol.outputFSCDominant,
                ["dominant", "dominant_half1", "dominant_half2"],
                summary["dominant"],
            ),
        ):
            expected = np.array([mrcfile.read(self.folder / f"direct/{name}.mrc") for name in names])
            assert np.abs(pixels(volume) - expected).max() < 1e-3 * expected.max()
            assert volume.getSamplingRate() == PIXEL
            assert np.allclose(fsc.getData()[1], figures["fsc"], atol=1e-3) and fsc.getData()[0][-1] == 0.5 / PIXEL
        rows = emtable.Table(fileName=str(self.folder / "direct/dominant_particles.star"), tableName="particles")
        chosen = np.array([int(row.rlnImageName.split("@")[0]) - 1 for row in rows])
        assert column(self.protocol.outputParticlesDominant, "getObjId") == list(3 * chosen + 2)

    def test_particles_keep_their_ids_poses_and_half_sets(self):
        particles = self.protocol.outputParticles
        assert particles.hasAlignmentProj() and particles.hasCTF() and particles.getSamplingRate() == PIXEL
        assert column(particles, "getObjId") == list(3 * self.rows + 2)
        assert column(particles, "getIndex") == list(self.rows + 1)
        assert column(particles, "_rlnRandomSubset") == list(self.rows % 2 + 1)
        assert np.allclose(matrices(particles), true_matrices(self.data)[self.rows], atol=1e-5)

    def test_particles_carry_their_state_and_weights(self):
        particles, major = self.protocol.outputParticles, self.data.state[self.rows] == 0
        for half in (0, 1):
            own = self.rows % 2 == half
            z, basin, view, regression, responsibility = (
                np.array(column(particles, f"_flex_{name}"))[own]
                for name in ("z1", "basin", "view_weight", "regression_weight", "responsibility")
            )
            assert abs(correlation(z, major[own])) > 0.8 and correlation(responsibility, major[own]) > 0.8
            assert np.mean((basin == np.bincount(basin).argmax()) == major[own]) > 0.9
            assert np.allclose([view.mean(), regression.sum(), responsibility.max()], 1, atol=1e-3)

    def test_each_state_is_a_class(self):
        assert len(self.protocol.outputClasses) == len(self.protocol.outputVolumes) == 2
        for state, item in enumerate(self.protocol.outputClasses):
            rows = np.array(column(item, "getIndex")) - 1
            assert np.mean(self.data.state[rows] == state) > 0.9 and len(rows) == item.getSize() > 600
            assert set(column(item, "getClassId")) == {state + 1}
            fits = [correlation(pixels(item.getRepresentative())[0], truth) for truth in self.data.states]
            assert np.argmax(fits) == state

    def test_it_describes_itself(self):
        self.assert_described(self.protocol)
        assert "same dominant state" in self.protocol.summary()[0]

    def test_the_viewer_hands_the_report_to_the_browser(self):
        viewer = SimplerobustViewer(project=self.proj)
        viewer.setProtocol(self.protocol)
        with mock.patch("webbrowser.open") as browser:
            viewer._visualizeParam("view0")
        report = self.folder.resolve() / self.protocol.getRunFolder() / "report.html"
        assert browser.call_args.args == (report.as_uri(),) and report.is_file()

    def test_continue_after_a_change_leaves_nothing_of_the_last_result(self):
        """Its input has the columns of an earlier search, and goes through the queue to a cluster."""
        fields = {"task": FIXED_POSES, "allBasins": True, "numberOfThreads": 2, "_useQueue": True}
        fields.update(scheduler="local", workers=1)
        protocol = self.launched(
            FlexDominantRefine3D, inputParticles=Pointer(self.protocol, extended="outputParticles"), **fields
        )
        assert protocol.isFinished() and protocol.hasAttribute("outputClasses")
        assert "threads=2 gpus=0" in next(Path(protocol._getLogsPath()).glob("*.job")).read_text()
        settings = protocol.getJobSummary()["settings"]
        assert (settings["threads"], settings["scheduler"]) == (2, "local")
        assert correlation(pixels(protocol.outputVolumeDominant), pixels(self.protocol.outputVolumeDominant)) > 0.9999

        protocol.inputParticles.setExtended("outputParticlesDominant")
        protocol._useQueue.set(False)
        protocol.scheduler.set("")
        self.launchProtocol(protocol)
        count = len(self.protocol.outputParticlesDominant)
        assert protocol.summary()[0].startswith("No dominant state")
        assert "fallback" in protocol.outputVolumeDominant.getObjLabel()
        assert len(protocol.outputParticles) == len(protocol.outputParticlesDominant) == count
        assert np.array_equal(pixels(protocol.outputVolumeDominant), pixels(protocol.outputVolume))
        assert not protocol.outputParticles.getFirstItem().hasAttribute("_flex_state")
        stored = self.proj.mapper.selectById(protocol.getObjId())
        assert not stored.hasAttribute("outputClasses") and not stored.hasAttribute("outputVolumes")
        self.assert_described(protocol)


class TestSimplerobustRefinement(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.data = cls.simulated([0], [1.0], 400, snr=0.5)
        # Only Scipion knows this map's sampling rate.
        mrcfile.write(cls.folder / "start.mrc", cls.data.states[0], voxel_size=3.0)
        cls.fields = {
            "inputParticles": cls.particles(cls.data, posed=False),
            "referenceVolume": cls.volume(cls.folder / "start.mrc", PIXEL),
            "maxRounds": 4,
            "numberOfThreads": 1,
        }
        cls.protocol = cls.launched(FlexDominantRefine3D, **cls.fields)

    def test_it_finds_the_poses(self):
        found, truth = matrices(self.protocol.outputParticles), true_matrices(self.data)
        traces = np.einsum("nij,nij->n", found[:, :3, :3], truth[:, :3, :3])
        errors = np.degrees(np.arccos(np.clip((traces - 1) / 2, -1, 1)))
        assert np.median(errors) < 3 and np.median(np.abs(found - truth)[:, :3, 3]) < 0.2
        command("reconstruct", self.data.folder / "posed.star", self.folder / "true poses")
        best = correlation(mrcfile.read(self.folder / "true poses/map.mrc"), self.data.states[0])
        assert correlation(pixels(self.protocol.outputVolume)[0], self.data.states[0]) > best - 0.02
        assert self.protocol.outputParticles.hasAlignmentProj()
        self.assert_described(self.protocol)

    def test_stop_then_continue_gives_the_same_result_and_a_changed_form_another(self):
        protocol = self.form(FlexDominantRefine3D, **self.fields)
        self.proj.launchProtocol(protocol)
        self.wait(protocol, (protocol.getRunFolder() / "unfinished_run/checkpoint.npz").exists)
        started = psutil.Process(protocol.getPid()).children(recursive=True)
        (engine,) = [process for process in started if "--serve-scipion" in process.cmdline()]
        self.proj.stopProtocol(protocol)
        deadline = time.monotonic() + 10
        with suppress(psutil.NoSuchProcess):
            while engine.status() != psutil.STATUS_ZOMBIE:
                assert time.monotonic() < deadline
        assert protocol.isAborted() and not protocol.getOutputsSize()
        self.launchProtocol(protocol)
        assert any("Resumed" in line for line in protocol.summary())
        assert np.array_equal(pixels(protocol.outputVolume), pixels(self.protocol.outputVolume))
        assert np.array_equal(matrices(protocol.outputParticles), matrices(self.protocol.outputParticles))

        protocol.maxRounds.set(1)
        protocol.robustRec.set(1)
        self.launchProtocol(protocol)
        assert len(protocol.getJobSummary()["rounds"]) == 1
        assert not np.allclose(matrices(protocol.outputParticles), matrices(self.protocol.outputParticles))
        assert not protocol.hasAttribute("outputVolumeDominant")

    def test_a_run_that_is_not_trusted_says_so_first_in_the_forms_words(self):
        fields = {"task": FIXED_POSES, "maskDiameter": 90, "numberOfThreads": 1}
        protocol = self.launched(FlexDominantRefine3D, inputParticles=self.particles(self.data), **fields)
        assert protocol.summary()[0].startswith("*Do not trust") and '"Mask diameter (Å)"' in protocol.summary()[0]

    def test_mistakes_are_named_before_launch(self):
        bare = self.particles(self.data)
        bare.get().setIsAmplitudeCorrected(True)
        for fields, message in (
            ({"task": FIXED_POSES}, "no 3D poses"),
            ({"symmetry": "X9"}, "Unknown symmetry"),
            ({"maskDiameter": "150,5"}, "\"Mask diameter (Å)\" is '150,5', but must be empty or a number"),
            ({"maskDiameter": 900}, "wider than the box of 224 Å"),
            ({"maskDiameter": -1}, "must be 10 to 10000 Å"),
            ({"maxRounds": 0}, '"Max rounds" is 0'),
            ({"referenceVolume": None}, "Reference map* cannot be EMPTY"),
            ({"inputParticles": None}, "Input particles* cannot be EMPTY"),
            ({"inputParticles": bare}, "amplitudes"),
            ({"focusMask": self.volume(self.folder / "start.mrc", None, objects.VolumeMask)}, "no sampling rate"),
        ):
            (error,) = self.form(FlexDominantRefine3D, **{**self.fields, **fields}).validate()
            assert message in error
        assert not self.form(
            FlexDominantRefine3D, **self.fields, maskDiameter=" 150.5 ", symmetry="d2 ", neigs=0
        ).validate()

    def test_a_jobs_refusal_fails_the_run_in_the_forms_words(self):
        protocol = self.form(FlexDominantRefine3D, **self.fields, symmetry="D2")
        self.proj.launchProtocol(protocol, wait=True)
        assert protocol.isFailed() and 'check "Symmetry"' in protocol.getErrorMessage()
        assert "Traceback" not in Path(protocol.getStderrLog()).read_text()
