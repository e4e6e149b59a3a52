"""From Scipion's sets to the jobs' files."""

import emtable
import mrcfile
import numpy as np
from PIL import Image
from pwem import objects
from pyworkflow.object import Integer

from simplerobust.errors import InputError
from simplerobust.protocols import FlexDominantRefine3D
from simplerobust.protocols.images import listed_volume
from simplerobust.protocols.particles import listed_particles
from simplerobust.protocols.refine3d import FIXED_POSES
from simplerobust.tests.scipion.engine import BOX, PIXEL, command, correlation, engine, made
from simplerobust.tests.scipion.project import ProjectTest, column, true_matrices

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


def values(star, name, block="particles"):
    return emtable.Table(fileName=str(star), tableName=block).getColumnValues(name)


class TestSimplerobustConversion(ProjectTest):
    @classmethod
    def setUpClass(cls):
        super().setUpClass()
        cls.data = cls.simulated([0], [1.0], 200, snr=1)

    def converted(self, pointer):
        """The job is refused for its mask or its poses, once its particles are written."""
        (path := self.folder / "converted.star").unlink(missing_ok=True)
        particles = listed_particles(pointer.get(), path.with_suffix(".npz"), path.with_suffix(".mrcs"))
        settings = {"particles": path, "output": self.folder / "unused", "solvent_mask": "absent.mrc"}
        try:
            engine().ask("run", job="dominant", settings=settings, particles=particles)
        except InputError as error:
            if "absent.mrc" not in str(error) and "no 3D poses" not in str(error):
                raise
        return path

    def optics(self, pointer, name):
        """Each particle's value of an optics column."""
        path = self.converted(pointer)
        groups = dict(zip(values(path, "rlnOpticsGroup", "optics"), values(path, name, "optics")))
        return [groups[group] for group in values(path, "rlnOpticsGroup")]

    def test_poses_and_ctf_survive_mirrored_matrices(self):
        def mirror(item, row):
            item.getTransform().setMatrix(item.getTransform().getMatrix() * [1, 1, (-1) ** row, 1])

        star = self.converted(self.particles(self.data, edit=mirror))
        found, truth = (made("as_read", self.folder, star=path) for path in (star, self.data.folder / "posed.star"))
        assert np.allclose(found.rotations, self.data.rotations, atol=1e-6)
        assert np.allclose(found.shifts, self.data.shifts, atol=1e-6)
        assert np.allclose(found.ctf, truth.ctf, rtol=1e-4, atol=1e-6)
        assert values(star, "rlnRandomSubset") == [1, 2] * 100

    def test_2d_shifts_and_picks_reach_the_job_which_keeps_copies_in_one_half(self):
        def picked(item, row):
            place = objects.Coordinate(x=300 * (row // 2 % 10), y=500 + row % 2)
            place.setMicName(f"micrograph {row // 20}")
            item.setCoordinate(place)
            item.setTransform(objects.Transform())
            item.getTransform().setShifts(2, -3, 0)

        pointer = self.particles(self.data, posed=False, edit=picked)
        pointer.get().setAlignment2D()
        star = self.converted(pointer)
        assert set(zip(values(star, "rlnOriginXAngst"), values(star, "rlnOriginYAngst"))) == {(2 * PIXEL, -3 * PIXEL)}
        half = made("half_sets", self.folder, star=star).half
        assert np.array_equal(half[::2], half[1::2]) and set(half) == {1, 2}

    def test_each_particle_keeps_its_own_microscope_and_phase_shift(self):
        def vary(item, row):
            item.getAcquisition().setVoltage([300, 200][row % 3 == 0])
            item.getCTF().setPhaseShift(row / 2)

        pointer = self.particles(self.data, edit=vary)
        assert self.optics(pointer, "rlnVoltage") == [[300, 200][row % 3 == 0] for row in range(200)]
        assert np.allclose(values(self.converted(pointer), "rlnPhaseShift"), np.arange(200) / 2)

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

        defocus = self.data.defocus * [8, 8, 1]
        plain = self.particles(self.data, edit=far)
        flipped = made("phase_flipped", self.folder, star=self.converted(plain))
        assert 0.1 < flipped.flipped_share < 0.9
        other, maps = self.particles(self.data, edit=far, stack=flipped.folder / "flipped.mrcs"), []
        for number, (pointer, flag) in enumerate([(plain, False), (other, True), (other, False)]):
            pointer.get().setIsPhaseFlipped(flag)
            command("reconstruct", self.converted(pointer), self.folder / f"flip{number}", "--protein", "white")
            maps.append(mrcfile.read(self.folder / f"flip{number}/half1.mrc"))
        assert correlation(maps[0], maps[1]) > 0.99 and correlation(maps[0], maps[2]) < 0.9

    def test_spider_files_are_converted(self):
        images, stack = mrcfile.read(self.data.folder / "posed.mrcs"), self.folder / "particles.stk"
        Image.fromarray(images[0]).save(stack, "SPIDER")
        header = np.fromfile(stack, np.float32)[: -BOX * BOX]
        header[[23, 25]] = 2, len(images)
        np.r_[header, np.c_[np.tile(header, (len(images), 1)), images.reshape(len(images), -1)].ravel()].tofile(stack)

        def twice(item, row):
            item.setIndex(200 - row // 2 * 2)
            item._rlnRandomSubset.set(row // 2 % 2 + 1)

        pointer = self.particles(self.data, stack=stack, edit=twice)
        numbers = np.array([int(name.split("@")[0]) for name in values(self.converted(pointer), "rlnImageName")])
        copied = self.folder / "converted.mrcs"
        assert np.array_equal(mrcfile.read(copied)[numbers - 1], images[199 - np.arange(200) // 2 * 2])
        written = copied.stat().st_mtime_ns
        assert len(set(numbers)) == 100 and self.converted(pointer) and copied.stat().st_mtime_ns == written

        header[[0, 23, 25]] = BOX, 0, 0
        np.r_[header, self.data.states[0].ravel()].astype(np.float32).tofile(self.folder / "map.vol")
        listed = listed_volume(objects.Volume(location=str(self.folder / "map.vol")), self.folder / "map.mrc")
        assert np.allclose(mrcfile.read(listed["location"][1]), self.data.states[0])

    def test_symmetry_copies_become_particles_of_their_own(self):
        mrcfile.write(self.folder / "focus.mrc", np.float32(self.data.states[0] > 0.1 * self.data.states[0].max()))
        fields = {"task": FIXED_POSES, "symmetry": "C2", "symmetryExpand": True, "numberOfThreads": 1}
        mask = self.volume(self.folder / "focus.mrc", PIXEL, objects.VolumeMask)
        protocol = self.launched(
            FlexDominantRefine3D, inputParticles=self.particles(self.data), focusMask=mask, **fields
        )
        assert column(protocol.outputParticles, "getIndex") == list(np.repeat(np.arange(200) + 1, 2))
        assert column(protocol.outputParticles, "_rlnRandomSubset") == [1, 1, 2, 2] * 100
        found = np.array([item.getTransform().getMatrix()[:3] for item in protocol.outputParticles])
        mates = np.array([np.eye(3), np.diag([-1, -1, 1])]) @ true_matrices(self.data)[:, None, :3]
        assert np.allclose(found, mates.reshape(400, 3, 4), atol=1e-4)
        self.assert_described(protocol)
