"""From Scipion's sets and forms to the jobs' files and settings, without a launch."""

from pathlib import Path

import mrcfile
import numpy as np
import pwem
from PIL import Image
from pwem import objects
from pyworkflow.object import Integer
from pyworkflow.protocol import LEVEL_NORMAL

from simplerobust import jobs, protocols
from simplerobust.core.imaging.spectra import disc, to_images
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.errors import InputError
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import read_particles
from simplerobust.formats.star import read_tables
from simplerobust.protocols import FlexDominantRefine3D
from simplerobust.protocols.forms import field_name
from simplerobust.protocols.images import read_volume
from simplerobust.protocols.particles import write_particles
from simplerobust.protocols.refine3d import FIXED_POSES
from simplerobust.tests.helpers import BOX, PIXEL, correlation, run
from simplerobust.tests.scipion_project import ProjectTest, column, true_matrices

OPTICS = """
data_optics
loop_
_rlnOpticsGroupName
_rlnOpticsGroup
_rlnVoltage
_rlnSphericalAberration
_rlnAmplitudeContrast
_rlnImagePixelSize
_rlnBeamTiltX
"""


def shown(protocol):
    """The fields of the form's Input tab that it would show."""
    names = [name for name, _ in protocol.getDefinition().iterParams()]
    names = [name for name in names if name not in ("runName", "runMode", "hostName", "numberOfThreads")]
    return {name for name in names if protocol.evalParamCondition(name) and protocol.evalExpertLevel(name)}


class TestSimplerobustConversion(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.data = cls.simulated([0], [1.0], 200, snr=1)

    def converted(self, pointer):
        write_particles(pointer.get(), path := self.folder / "converted.star")
        return path

    def optics(self, pointer, name):
        """Each particle's value of an optics column."""
        blocks = read_tables(self.converted(pointer))
        return list(blocks["optics"].set_index("rlnOpticsGroup")[name][blocks["particles"]["rlnOpticsGroup"]])

    def test_poses_and_ctf_survive_mirrored_matrices(self):
        def mirror(item, row):
            item.getTransform().setMatrix(item.getTransform().getMatrix() * [1, 1, (-1) ** row, 1])

        file, truth = read_particles(self.converted(self.particles(self.data, edit=mirror))), self.data.simulation
        assert np.allclose(file.poses.rotations, truth.poses.rotations, atol=1e-6)
        assert np.allclose(file.poses.shifts, truth.poses.shifts, atol=1e-6)
        assert np.allclose(file.particles.ctf, truth.particles.ctf, rtol=1e-4, atol=1e-6)
        assert [list(rows) for rows in file.halves] == [list(range(0, 200, 2)), list(range(1, 200, 2))]

    def test_each_particle_keeps_its_own_microscope_and_phase_shift(self):
        def vary(item, row):
            item.getAcquisition().setVoltage([300, 200][row % 3 == 0])
            item.getCTF().setPhaseShift(row / 2)

        pointer = self.particles(self.data, edit=vary)
        assert self.optics(pointer, "rlnVoltage") == [[300, 200][row % 3 == 0] for row in range(200)]
        assert np.allclose(read_tables(self.converted(pointer))["particles"]["rlnPhaseShift"], np.arange(200) / 2)

    def test_optics_tables_reach_their_particles(self):
        def grouped(item, row):
            item._rlnOpticsGroup = Integer(row % 2 + 1)

        def joined(item, row):
            item.getAcquisition().opticsGroupInfo.set(OPTICS + f"a 1 300 2.7 0.1 1.0 {row // 100}")

        two = OPTICS + "a 1 300 2.7 0.1 1.0 0.25\nb 2 200 2.7 0.1 1.0 -0.5"
        refined, union, imported = (self.particles(self.data, edit=edit) for edit in (grouped, joined, None))
        refined.get().getAcquisition().opticsGroupInfo.set(two)
        assert self.optics(refined, "rlnBeamTiltX") == [0.25, -0.5] * 100
        assert self.optics(refined, "rlnVoltage") == [300, 200] * 100
        assert self.optics(refined, "rlnImagePixelSize") == [PIXEL] * 200
        union.get().getAcquisition().opticsGroupInfo.set(OPTICS + "a 1 300 2.7 0.1 1.0 0")
        assert self.optics(union, "rlnBeamTiltX") == [0] * 100 + [1] * 100
        imported.get().getAcquisition().opticsGroupInfo.set(two)
        with self.assertRaisesRegex(InputError, "2 optics groups that differ"):
            self.converted(imported)

    def test_a_phase_flipped_set_gives_the_same_map(self):
        # At this pixel size only a far defocus changes the sign of the CTF.
        def far(item, row):
            item.getCTF().setStandardDefocus(*defocus[row])

        defocus = self.data.simulation.defocus * [8, 8, 1]
        plain = self.particles(self.data, edit=far)
        particles, rows, samples = read_particles(self.converted(plain)).particles, np.arange(200), disc(BOX, BOX)
        signs = np.sign(particles.transfer(rows, samples))
        assert 0.1 < np.mean(signs < 0) < 0.9
        flipped = to_images(particles.spectra(rows, samples) * signs[:, None], samples)
        write_mrc(self.folder / "flipped.mrcs", flipped, PIXEL, "phase-flipped", stack=True)
        other, maps = self.particles(self.data, edit=far, stack=self.folder / "flipped.mrcs"), []
        for number, (pointer, flag) in enumerate([(plain, False), (other, True), (other, False)]):
            pointer.get().setIsPhaseFlipped(flag)
            run("reconstruct", self.converted(pointer), self.folder / f"flip{number}", threads=1, protein="white")
            maps.append(mrcfile.read(self.folder / f"flip{number}/half1.mrc"))
        assert correlation(maps[0], maps[1]) > 0.99 and correlation(maps[0], maps[2]) < 0.9

    def test_spider_files_are_converted(self):
        images, stack = self.data.simulation.images, self.folder / "particles.stk"
        Image.fromarray(images[0]).save(stack, "SPIDER")
        header = np.fromfile(stack, np.float32)[: -BOX * BOX]
        header[[23, 25]] = 2, len(images)
        np.r_[header, np.c_[np.tile(header, (len(images), 1)), images.reshape(len(images), -1)].ravel()].tofile(stack)
        pointer = self.particles(self.data, stack=stack, edit=lambda item, row: item.setIndex(200 - row // 2 * 2))
        table = read_tables(self.converted(pointer))["particles"]
        numbers = table["rlnImageName"].str.split("@").str[0].astype(int)
        copied = self.folder / "converted.mrcs"
        assert np.array_equal(mrcfile.read(copied)[numbers - 1], images[199 - np.arange(200) // 2 * 2])
        written = copied.stat().st_mtime_ns
        assert numbers.nunique() == 100 and self.converted(pointer) and copied.stat().st_mtime_ns == written

        header[[0, 23, 25]] = BOX, 0, 0
        np.r_[header, self.data.states[0].ravel()].astype(np.float32).tofile(self.folder / "map.vol")
        assert np.allclose(read_volume(objects.Volume(location=str(self.folder / "map.vol"))), self.data.states[0])

    def test_symmetry_copies_become_particles_of_their_own(self):
        write_mrc(self.folder / "focus.mrc", (self.data.states[0] > 0.1 * self.data.states[0].max()) * 1.0, PIXEL, "")
        fields = {"task": FIXED_POSES, "symmetry": "C2", "symmetryExpand": True, "numberOfThreads": 1}
        mask = self.volume(self.folder / "focus.mrc", PIXEL, objects.VolumeMask)
        protocol = self.launched(
            FlexDominantRefine3D, inputParticles=self.particles(self.data), focusMask=mask, **fields
        )
        assert column(protocol.outputParticles, "getIndex") == list(np.repeat(np.arange(200) + 1, 2))
        assert column(protocol.outputParticles, "_rlnRandomSubset") == [1, 1, 2, 2] * 100
        found = np.array([item.getTransform().getMatrix()[:3] for item in protocol.outputParticles])
        mates = point_group("C2").operators @ true_matrices(self.data.simulation)[:, None, :3]
        assert np.allclose(found, mates.reshape(400, 3, 4), atol=1e-4)
        self.assert_described(protocol)


class TestSimplerobustForms(ProjectTest):
    def test_scipion_finds_the_protocols_and_their_viewers(self):
        for name in protocols.__all__:
            protocol = self.form(pwem.Domain.getProtocols()[name])
            assert pwem.Domain.findViewers(protocol, "tkinter")[0].__module__.startswith("simplerobust")
            assert name in (Path(protocols.__file__).parents[1] / "protocols.conf").read_text()
            assert Path(protocol.getPluginLogoPath()).is_file() and protocol.allowThreads
            assert protocol.validate() and protocol.summary() == ["No results yet."]
            assert all(field.getHelp() for name, field in protocol.getDefinition().iterParams() if field.getLabel())
        assert len(protocols.__all__) == 5 and len(protocol.getPlugin().getTemplates()) == 1

    def test_every_3d_setting_has_a_field(self):
        protocol = self.form(FlexDominantRefine3D)
        settings = {each.name for kind in (jobs.RefineSettings, jobs.DominantSettings) for each in kind.declarations()}
        missing = {name for name in settings if protocol.getParam(field_name(name)) is None}
        assert missing == {"particles", "data_folder", "phase_flipped", "output", "overwrite", "resume", "threads"}

    def test_an_untouched_form_has_the_command_lines_defaults(self):
        for task, kind in enumerate((jobs.RefineSettings, jobs.DominantSettings)):
            values = self.form(FlexDominantRefine3D, task=task)._values()
            defaults = {each.name: each.default for each in kind.declarations()}
            assert {name for name, value in values.items() if value != defaults[name]} == {"output", "threads"}

    def test_fields_show_only_where_they_apply(self):
        def fields(level=1, **values):
            return shown(self.form(FlexDominantRefine3D, expertLevel=level, **values))

        first = {"inputParticles", "task", "referenceVolume", "symmetry", "maskDiameter", "solventMask", "focusMask"}
        assert fields(LEVEL_NORMAL) == first
        assert {"referenceVolume", "maxRounds", "robustRec"} <= fields() - fields(task=FIXED_POSES)
        assert fields(task=FIXED_POSES) - fields() == {"symmetryExpand"}
        assert {"neigs", "lp"} <= fields(embedding=1) - fields() and "maxModes" not in fields(embedding=1)
        assert fields(scheduler="slurm") - fields() == {"workers", "workerThreads", "workerMemory", "slurmOptions"}
        assert {"memory", "scratch", "scheduler", "partitions"} <= fields(task=FIXED_POSES)
        assert fields(objfunDen=True) - fields() == {"objfunDenW"}
        assert "objfunDenW" not in fields(objfunDen=True, embedding=1)
        assert {"allBasins", "focusMask", "robustRecStart", "kNn"} <= fields() - fields(robustRec=1)

    def test_stored_choices_keep_their_meaning(self):
        """A project stores a choice by its position, so a list may only grow at its end."""
        protocol = self.form(FlexDominantRefine3D)
        for name, stored in {
            "robustRec": "flex_dominant none",
            "search": "auto global local",
            "protein": "auto white black",
            "embedding": "low_rank pixel_graph",
            "estimator": "local_linear responsibility",
            "density": "deconvolved graph",
            "bandwidthMode": "ferguson median",
        }.items():
            assert " ".join(protocol.getParam(name).choices).startswith(stored)
