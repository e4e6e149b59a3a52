"""The CUDA kernels against the CPU's. Without a GPU they run on a few samples in numba's simulator."""

import os
import subprocess
import sys
from importlib.util import find_spec
from types import SimpleNamespace

import mrcfile
import numpy as np
import pytest

from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice
from simplerobust.core.imaging.rotations import angles_between, direction_angles, from_euler, random_rotations
from simplerobust.core.imaging.spectra import disc, translated
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.refine import polish as walk
from simplerobust.core.refine.candidates import Candidates
from simplerobust.core.refine.coarse import CoarseSearch
from simplerobust.core.refine.device import open_device
from simplerobust.core.refine.polish import Batch, Priors
from simplerobust.core.simulate.molecule import render
from simplerobust.errors import InputError
from simplerobust.tests.helpers import correlation, image_rows, run

SIMULATED = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"
REAL = not SIMULATED and bool(find_spec("numba_cuda")) and __import__("numba.cuda").cuda.is_available()
kernels = pytest.mark.skipif(not (REAL or SIMULATED), reason="needs a GPU")
whole_jobs = pytest.mark.skipif(not REAL, reason="needs a GPU")
PRIORS = Priors(0.3, 1.0, 0.2)
cpu = open_device("cpu")


@pytest.fixture
def gpu(monkeypatch):
    device = open_device("cuda")
    if SIMULATED:  # its arrays cannot enter compiled code
        from simplerobust.core.refine.gpu import scoring

        for name in ("begin", "propose", "judge"):
            monkeypatch.setattr(scoring, name, getattr(walk, name).py_func)
        monkeypatch.setattr(scoring, "PEAKS", 4)
    return device


@pytest.fixture(params=[(24, 5, 1)] if SIMULATED else [(32, 9, 50), (45, 22, 33), (128, 64, 20)], ids=str)
def case(request, molecule):
    """Noisy images of a molecule, with a random gain in place of the CTF."""
    (box, radius, count), rng = request.param, np.random.default_rng(0)
    lattice = Lattice(disc(box, radius), 1.7)
    grid, rotations = lattice.transform(render(molecule.atoms(0), box, 224 / box)), random_rotations(rng, count)
    slices, shifts = cpu.project(lattice, grid, rotations), rng.normal(0, 0.7, (count, 2))
    amplitude = (rng.uniform(0.5, 1, slices[:, 0].shape) * (lattice.samples.shell > 0)).astype(np.float32)
    amplitude *= 25 / np.linalg.norm(slices[0] * amplitude[0])
    spectra = translated(slices, lattice.samples, -shifts, amplitude) + rng.standard_normal(slices.shape, np.float32)
    whitening = rng.uniform(0.9, 1.1, amplitude.shape).astype(np.float32)
    return SimpleNamespace(
        lattice=lattice, grid=grid, rotations=rotations, batch=Batch(spectra, whitening, amplitude), rng=rng
    )


def assert_close(ours, theirs, tolerance=1e-5):
    assert np.abs(ours - theirs).max() <= tolerance * np.abs(theirs).max()


@kernels
def test_projection(gpu, case):
    assert_close(*(device.project(case.lattice, case.grid, case.rotations) for device in (gpu, cpu)))


@kernels
@pytest.mark.parametrize(("symmetry", "volumes"), [("C3", 2)] if SIMULATED else [("C1", 1), ("C3", 3), ("I", 1)])
def test_backprojection(gpu, case, symmetry, volumes):
    count, size = case.batch.amplitude.shape
    data = case.rng.standard_normal((count, volumes, 2, size), np.float32)
    slices = case.rotations, data, case.batch.whitening, case.rng.random((count, volumes, volumes))
    ours, theirs = (NormalEquations(case.lattice, point_group(symmetry), volumes) for _ in range(2))
    gpu.backproject(ours, [slices] * 2)
    cpu.backproject(theirs, [slices] * 2)
    assert_close(ours.grid, theirs.grid, 1e-4)


@kernels
def test_continuous_steps(gpu, case):
    count = len(case.rotations)
    starts = from_euler(case.rng.normal(0, 2, (3 * count, 3))).reshape(count, 3, 3, 3) @ case.rotations[:, None]
    known = Candidates.at(starts, np.zeros((count, 3, 2)), np.tile([0, -np.inf, 0], (count, 1)))
    samples = disc(case.lattice.samples.box, case.lattice.samples.radius - 1)
    arguments = known, case.batch, case.lattice, case.grid, samples, PRIORS, 4
    theirs = cpu.polish(*arguments)
    with pytest.MonkeyPatch.context() as patch:
        for name in ("turned", "_newton_step") if SIMULATED else ():
            patch.setattr(walk, name, getattr(walk, name).py_func)
        ours = gpu.polish(*arguments)
    assert np.isinf(ours.score[:, 1]).all() and np.abs(theirs.rotations - starts).max() > 0.01
    for name in ("rotations", "shifts", "score", "contrast", "misfit", "covariance"):
        assert_close(getattr(ours, name)[:, ::2], getattr(theirs, name)[:, ::2], 1e-3)


@kernels
def test_coarse_search(gpu, case):
    samples, degrees = disc(case.lattice.samples.box, min(case.lattice.samples.radius, 14)), 45 if SIMULATED else 10
    views, rows = direction_angles(point_group("C1").directions(degrees)), np.arange(0, len(case.rotations), 2)
    weight = np.square(case.batch.amplitude[:, : samples.size]).mean(axis=0)
    search = CoarseSearch(case.lattice, case.grid, samples, weight, views, degrees, PRIORS)
    (peak, score), (true_peak, true_score) = (device.peaks(search, case.batch, rows) for device in (gpu, cpu))
    assert_close(score, true_score[:, : score.shape[1]], 1e-4)
    assert (peak == true_peak[:, : score.shape[1]]).mean() > 0.99  # near ties may swap


@whole_jobs
def test_the_same_state_and_maps_at_given_poses(two_states, tmp_path):
    for device in ("cpu", "cuda"):
        assert run("dominant", two_states.posed, tmp_path / device, device=device)["status"] == "accepted"
    assert np.array_equal(*(image_rows(path) for path in tmp_path.glob("*/dominant_particles.star")))
    for name in ("half1", "dominant_half2"):
        assert_close(*map(mrcfile.read, tmp_path.glob(f"*/{name}.mrc")), 1e-4)


@whole_jobs
def test_the_same_refinement(two_states, tmp_path):
    from simplerobust.formats.particles import read_particles

    for device in ("cpu", "cuda"):
        summary = run("refine", two_states.unaligned, tmp_path / device, reference=two_states.reference, device=device)
        assert summary["status"] == "accepted"
    first, second = (read_particles(path, two_states.folder).poses for path in tmp_path.glob("*/particles.star"))
    assert np.median(angles_between(first.rotations, second.rotations, np.eye(3)[None])) < 0.2
    assert correlation(*map(mrcfile.read, tmp_path.glob("*/dominant.mrc"))) > 0.999


@pytest.mark.skipif(REAL or SIMULATED, reason="the kernels are tested directly")
def test_kernels_in_the_simulator():
    command = [sys.executable, "-m", "pytest", __file__, "-p", "no:cacheprovider"]
    result = subprocess.run(command, env=os.environ | {"NUMBA_ENABLE_CUDASIM": "1"}, capture_output=True, text=True)
    assert result.returncode == 0 and "4 passed" in result.stdout, result.stdout


@pytest.mark.skipif(REAL or SIMULATED, reason="needs a machine without a GPU")
def test_a_missing_gpu_is_refused_at_once(tmp_path):
    with pytest.raises(InputError, match="--device cuda"):
        run("reconstruct", tmp_path / "unread.star", tmp_path / "run", device="cuda")
    assert not (tmp_path / "run").exists()
