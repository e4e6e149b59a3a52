"""Invariants of the kernels."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage
from scipy.spatial.transform import Rotation

from simplerobust.core.imaging import masks, volumes
from simplerobust.core.imaging.backproject import NormalEquations
from simplerobust.core.imaging.lattice import Lattice, scratch
from simplerobust.core.imaging.project import linearise, project, turned
from simplerobust.core.imaging.rotations import angles_between, from_euler, random_rotations, to_euler
from simplerobust.core.imaging.spectra import disc, sin_turns, to_images, to_spectra, translated
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.kernels.linalg import gram, invert
from simplerobust.errors import InputError
from simplerobust.tests.helpers import correlation

seeds = st.integers(0, 2**32 - 1)
angles = st.floats(-360, 360) | st.sampled_from([0.0, 180.0, 1e-7])


def blobs(box, seed=0):
    noise = np.random.default_rng(seed).standard_normal((box,) * 3)
    return (ndimage.gaussian_filter(noise, 1.2) * masks.soft_edge(masks.radii(box) - 0.2, 0.15)).astype(np.float32)


@given(angles, angles, angles)
def test_euler_angles_round_trip_and_match_scipy(rot, tilt, psi):
    matrix = from_euler(np.array([[rot, tilt, psi]]))
    assert np.allclose(matrix[0].T, Rotation.from_euler("ZYZ", [rot, tilt, psi], degrees=True).as_matrix())
    assert np.allclose(from_euler(to_euler(matrix)), matrix, atol=1e-7)


@given(st.floats(-300, 300, width=32))
def test_sine(turns):
    assert sin_turns(np.float32(turns)) == pytest.approx(np.sin(2 * np.pi * turns), abs=1e-6)


@given(st.integers(1, 12), st.integers(13, 70), seeds)
def test_small_algebra(count, length, seed):
    rows, out = np.random.default_rng(seed).standard_normal((count, length), np.float32), np.empty((count, count))
    gram(rows, out)
    assert np.allclose(out, rows @ rows.T, atol=1e-4)
    matrix = out + np.eye(count)
    inverse = matrix.copy()
    assert invert(inverse) == pytest.approx(np.linalg.det(matrix))
    assert np.allclose(inverse @ matrix, np.eye(count))


@given(st.integers(16, 41), st.integers(-4, 4), st.integers(-4, 4), seeds)
def test_spectra_round_trip_and_shift_by_whole_pixels(box, x, y, seed):
    samples = disc(box, box)
    images = to_images(to_spectra(np.random.default_rng(seed).random((1, box, box), np.float32), samples), samples)
    moved = translated(to_spectra(images, samples), samples, np.array([[x, y]]), np.ones((1, samples.size)))
    assert np.allclose(to_images(moved, samples), np.roll(images, (y, x), (1, 2)), atol=1e-4)


@given(st.integers(16, 80), st.integers(1, 7))
def test_a_small_disc_is_a_prefix_of_the_whole(box, radius):
    small = disc(box, radius)
    assert np.array_equal(disc(box, box).k[:, : small.size], small.k)


@pytest.mark.parametrize("box", [32, 33])
def test_projection_is_the_sum_along_the_view(box):
    volume, lattice = blobs(box), Lattice(disc(box, box), 2.0)
    rotations = random_rotations(np.random.default_rng(1), 4)
    images = to_images(project(lattice, lattice.transform(volume), rotations), lattice.samples)
    centre = np.full(3, box // 2)
    for image, rotation in zip(images, rotations, strict=True):
        matrix = rotation.T[::-1, ::-1]
        expected = ndimage.affine_transform(volume, matrix, centre - matrix @ centre, order=5).sum(axis=0)
        assert np.linalg.norm(image - expected) < 0.03 * np.linalg.norm(expected)


def test_derivative_images_predict_small_changes_of_pose():
    lattice = Lattice(disc(32, 12), 4.0)
    samples, grid = lattice.samples, lattice.transform(blobs(32))
    rotation = random_rotations(np.random.default_rng(2), 1)[0].astype(np.float32)
    images, ones = np.empty((6, 2, samples.size), np.float32), np.ones(samples.size, np.float32)
    linearise(grid, 4.0, rotation, samples.k, *scratch(samples.size), ones, images)
    for term, step in enumerate(np.eye(5) * 1e-3, 1):
        changed = np.empty((3, 3), np.float32)
        turned(rotation, *step[:3], changed)
        after = translated(project(lattice, grid, changed[None]), samples, -32 * step[None, 3:], ones[None])[0]
        assert np.linalg.norm((after - images[0]) / 1e-3 - images[term]) < 0.05 * np.linalg.norm(images[term])


@pytest.mark.parametrize(("box", "count"), [(32, 1), (33, 2), (32, 3), (24, 4)])
def test_back_projection_recovers_several_volumes_from_mixed_slices(box, count):
    rng, fine, lattice = np.random.default_rng(3), Lattice(disc(box, box), 3.0), Lattice(disc(box, box), 1.5)
    truth, rotations = [blobs(box, q) for q in range(count)], random_rotations(rng, 4000)
    design = np.c_[np.ones(4000), rng.normal(0.5, 1, (4000, count - 1))].astype(np.float32)
    slices = sum(design[:, q, None, None] * project(fine, fine.transform(truth[q]), rotations) for q in range(count))
    equations = NormalEquations(lattice, point_group("C1"), count)
    weights = np.ones((4000, lattice.samples.size), np.float32)
    equations.add(rotations, design[:, :, None, None] * slices[:, None], weights, design[:, :, None] * design[:, None])
    for found, expected in zip(equations.solve(), truth, strict=True):
        assert np.linalg.norm(found - expected) < 0.08 * np.linalg.norm(expected)


@pytest.mark.parametrize("name", ["C2", "C3", "D2", "D6", "T", "O", "I", "I3"])
def test_symmetry_equals_inserting_every_mate(name):
    rng, group, lattice = np.random.default_rng(4), point_group(name), Lattice(disc(20, 20), 1.5)
    rotations, size = random_rotations(rng, 60), lattice.samples.size
    data = rng.standard_normal((60, 1, 2, size), np.float32), np.ones((60, size), np.float32), np.ones((60, 1, 1))
    symmetric, plain = NormalEquations(lattice, group), NormalEquations(lattice, point_group("C1"))
    symmetric.add(rotations, *data)
    for operator in group.operators:
        plain.add(rotations @ operator, *data)
    assert np.allclose(symmetric.solve(), plain.solve(), atol=1e-3 * np.abs(plain.solve()).max())
    assert angles_between(rotations @ group.operators[-1], rotations, group.operators).max() < 1e-3


@pytest.mark.parametrize("name", ["C1", "C5", "D2", "D7", "T", "O", "I"])
def test_search_directions_leave_no_gap(name):
    group, views = point_group(name), random_rotations(np.random.default_rng(5), 500)[:, 2]
    everywhere = (group.directions(10, 2.5) @ group.operators).reshape(-1, 3)
    assert np.rad2deg(np.arccos((views @ everywhere.T).max(axis=1).min())) < 10


@pytest.mark.parametrize("name", ["", "C0", "D", "I5", "C101", "Cs", "C2 D2"])
def test_unknown_symmetry_is_refused(name):
    with pytest.raises(InputError, match="Unknown symmetry"):
        point_group(name)


@pytest.mark.parametrize(("box", "ratio"), [(48, 1.0), (45, 1.0), (24, 1.0), (40, 1.3), (32, 0.9)])
def test_resampling_keeps_place_and_mass(box, ratio):
    def ball(size, field):
        z, y, x = (np.indices((size,) * 3) - size // 2) * field / size
        return np.exp(-((x - 0.1) ** 2 + (y + 0.05) ** 2 + z**2) / (2 * 0.06**2)) * (field / size) ** 3

    assert np.allclose(volumes.resampled(ball(32, 1), box, ratio), ball(box, ratio), atol=2e-3 * ball(box, ratio).max())


def test_shell_correlation_and_diameter():
    volume = blobs(32)
    assert np.allclose(volumes.shell_correlation(volume, 3 * volume), 1)
    assert np.abs(volumes.shell_correlation(volume, blobs(32, 1))[4:]).mean() < 0.3
    assert correlation(volumes.filtered(volume, np.ones(17)), volume) > 0.999
    ball = (masks.radii(64) < 0.25).astype(np.float32)
    assert 0.5 < masks.estimate_diameter(ball) < 0.68
    assert masks.is_inverted(-ball) and not masks.is_inverted(ball)
