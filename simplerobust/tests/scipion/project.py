"""Scipion projects with simulated inputs. Scipion's own runner loads this too, so it needs no pytest."""

import os
import time
from pathlib import Path
from unittest import mock

import numpy as np
from pwem import objects
from pwem.protocols import ProtImportParticles
from pyworkflow.object import Integer, Pointer
from pyworkflow.tests import BaseTest, setupTestProject

from simplerobust.tests.scipion.engine import made
from simplerobust.tests.scipion.home import HOSTS


class ProjectTest(BaseTest):
    """A project for each class, which is the working folder while its tests run."""

    @classmethod
    def setUpClass(cls):
        cls.addClassCleanup(os.chdir, Path.cwd())
        setupTestProject(cls)
        cls.folder = Path(cls.proj.path).absolute()
        models = mock.patch.dict(os.environ, SIMPLEROBUST_MODELS=str(cls.folder / "models"))
        models.start()
        cls.addClassCleanup(models.stop)
        (cls.folder / ".config/hosts.conf").write_text(HOSTS)
        cls.proj._loadHosts(str(cls.folder / ".config/hosts.conf"))

    @classmethod
    def form(cls, kind, **fields):
        """`newProtocol`, but a misspelt field fails."""
        protocol = cls.newProtocol(kind)
        for name, value in fields.items():
            field = getattr(protocol, name)
            field.copy(value, copyId=False) if isinstance(value, Pointer) else field.set(value)
        return protocol

    @classmethod
    def launched(cls, kind, **fields):
        return cls.launchProtocol(cls.form(kind, **fields))

    @classmethod
    def source(cls, label="input"):
        """A finished run, to hold inputs that were made in this process."""
        protocol = cls.proj.newProtocol(ProtImportParticles, objLabel=label)
        cls.proj.saveProtocol(protocol)
        protocol.makeWorkingDir()
        protocol.setFinished()
        return protocol

    @staticmethod
    def held(source, name, output):
        source._defineOutputs(**{name: output})
        source._store()
        return Pointer(source, extended=name)

    @classmethod
    def simulated(cls, degrees, shares, count, snr=0.25):
        return made("particles", cls.folder, degrees=degrees, shares=shares, count=count, snr=snr)

    @classmethod
    def particles(cls, simulation, posed=True, edit=None, stack=None):
        """A pointer to the simulation as a set. Row `n` has the id `3 n + 2`, and passes through `edit(item, n)`."""
        source = cls.source("particles")
        particles = source._createSetOfParticles()
        particles.setSamplingRate(simulation.pixel_size)
        particles.setHasCTF(True)
        microscope = {"magnification": 50000, "voltage": 300, "sphericalAberration": 2.7, "amplitudeContrast": 0.1}
        particles.setAcquisition(objects.Acquisition(**microscope))
        item = objects.Particle(location=str(stack or simulation.folder / "posed.mrcs"))
        item.setCTF(objects.CTFModel())
        item.setAcquisition(objects.Acquisition(**microscope))
        item._rlnRandomSubset = Integer()
        if posed:
            particles.setAlignmentProj()
            item.setTransform(objects.Transform())
        for row, matrix in enumerate(true_matrices(simulation)):
            item.setObjId(3 * row + 2)
            item.setIndex(row + 1)
            item.getCTF().setStandardDefocus(*simulation.defocus[row].round(3))
            item._rlnRandomSubset.set(row % 2 + 1)
            if posed:
                item.getTransform().setMatrix(matrix)
            if edit:
                edit(item, row)
            particles.append(item)
        return cls.held(source, "outputParticles", particles)

    @classmethod
    def volume(cls, path, pixel_size, kind=objects.Volume):
        volume = kind(location=f"{path}:mrc")
        volume.setSamplingRate(pixel_size)
        return cls.held(cls.source("volume"), "outputVolume", volume)

    def wait(self, protocol, condition):
        """Until `condition()` holds, while the run goes on in its own process."""
        deadline = time.monotonic() + 600
        while not condition():
            assert protocol.isActive() and time.monotonic() < deadline, protocol.getErrorMessage()
            time.sleep(0.25)
            # A run that ends during a reading is taken for dead, until the next one.
            for _ in range(2):
                protocol.lastUpdateTimeStamp.set(None)
                self.proj._updateProtocol(protocol)
                if protocol.isActive():
                    break

    def assert_described(self, protocol):
        """It has texts without loose ends, and each output descends from each input."""
        text = "\n".join([*protocol.summary(), *protocol.methods()])
        assert len(protocol._methods()[0]) > 50 and "doi.org" in text and len(protocol.getHelpText()) > 100
        assert not any(mark in text for mark in ("No results", "not found", "ERROR", "None")), text
        graph = self.proj.getSourceGraph(refresh=True)
        inputs = {pointer.getUniqueId() for _, pointer in protocol.iterInputAttributes()}
        assert protocol.getOutputsSize()
        for name, _ in protocol.iterOutputAttributes():
            parents = graph.getNode(f"{protocol.getObjId()}.{name}").getParents()
            assert sorted(parent.getName() for parent in parents) == sorted(inputs), name


def true_matrices(simulation):
    """As Scipion has them: from the image to the volume."""
    matrices = np.tile(np.eye(4), (len(simulation.shifts), 1, 1))
    matrices[:, :3, :3] = simulation.rotations
    matrices[:, :2, 3] = -simulation.shifts
    return np.linalg.inv(matrices)


def column(items, name):
    return [item.getAttributeValue(name) for item in items]
