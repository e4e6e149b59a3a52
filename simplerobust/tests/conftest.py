import os
import shutil
import subprocess
import sys
import tempfile

import numpy as np
import pytest
from hypothesis import settings

from simplerobust.core.passes import Workers
from simplerobust.core.simulate.molecule import Molecule, render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.tests.helpers import BOX, PIXEL, Simulated, run
from simplerobust.tests.needs import require, shared_folder

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")

_models = tempfile.TemporaryDirectory(prefix="simplerobust_models_")  # in place of the user's promoted ones
os.environ["SIMPLEROBUST_MODELS"] = _models.name


def pytest_collection_modifyitems(items):
    """The slowest files go first, or one process would end long after the other."""
    items.sort(key=lambda item: item.path.stem not in ("test_scenarios", "test_trust", "test_refine"))


@pytest.fixture(scope="session")
def shared():
    return shared_folder()


@pytest.fixture(scope="session")
def relion():
    require(shutil.which("relion_project"), "RELION")

    def execute(command, cwd):
        return subprocess.run(command.split(), cwd=cwd, check=True, capture_output=True, text=True).stdout

    return execute


@pytest.fixture(scope="session")
def scenario(shared, relion, tmp_path_factory):
    """Makes a set that RELION projected, and returns its folder."""

    def make(name, *options):
        folder = tmp_path_factory.mktemp(name)
        subprocess.run([sys.executable, shared / "scenarios/make_scenario.py", name, folder, *options], check=True)
        return folder

    return make


@pytest.fixture
def workers():
    with Workers(2) as pool:
        yield pool


@pytest.fixture(scope="session")
def molecule():
    return Molecule.grow(np.random.default_rng(5))


@pytest.fixture(scope="session")
def simulate(molecule, tmp_path_factory):
    def make(degrees, shares, count=2400, snr=0.25, seed=0):
        states = [render(molecule.atoms(angle), BOX, PIXEL) for angle in degrees]
        simulation = simulate_particles(np.random.default_rng(seed), states, shares, count, PIXEL, snr)
        return Simulated(tmp_path_factory.mktemp("simulated"), simulation, states)

    return make


@pytest.fixture(scope="session")
def two_states(simulate):
    return simulate([0, 30], [0.62, 0.38])


@pytest.fixture(scope="session")
def rigid(simulate):
    return simulate([0], [1.0], count=1200)


@pytest.fixture(scope="session")
def dominant_run(two_states, tmp_path_factory):
    """The folder of an accepted run with default settings."""
    output = tmp_path_factory.mktemp("dominant_run")
    assert run("dominant", two_states.posed, output)["status"] == "accepted"
    return output
