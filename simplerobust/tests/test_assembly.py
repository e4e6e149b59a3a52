"""Resolution, sharpening, local resolution and directional resolution, against RELION and known truth."""

import mrcfile
import numpy as np
import pytest
import starfile
from hypothesis import given
from hypothesis import strategies as st

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import backward, filtered, forward, shell_correlation, shell_products, shells
from simplerobust.core.refine.assembly import Recipe, assemble
from simplerobust.core.refine.directional import Products, sphere_directions
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs import InputError
from simplerobust.tests.helpers import BOX, PIXEL, correlation, run

ANGSTROM = 1.5  # a pixel


def atoms(box, bfactor, seed=0, centre=(0, 0, 0), radius=0.3):
    """A ball of random atoms, whose amplitudes fall by `bfactor` from one per voxel; and the ball."""
    axis = (np.arange(box) - box // 2) / box
    ball = sum(np.square(np.meshgrid(*(axis - c for c in centre), indexing="ij"))) < radius**2
    counts = np.random.default_rng(seed).poisson(1.0, ball.shape) * ball
    return filtered(counts, np.exp(-bfactor / 4 * (np.arange(box // 2 + 1) / (box * ANGSTROM)) ** 2)), ball


def noisy_halves(volume, deviation, seed=0):
    return list(volume + np.float32(deviation) * np.random.default_rng(seed).standard_normal((2, *volume.shape), "f4"))


def postprocessed(relion, folder, prefix=""):
    """RELION's resolution, B-factor and corrected curve, from the halves and the mask in a folder."""
    pixel = mrcfile.open(folder / "mask.mrc", header_only=True).voxel_size.x
    options = f"--i {prefix}half1.mrc --i2 {prefix}half2.mrc --mask {prefix}mask.mrc --angpix {pixel}"
    relion(f"relion_postprocess {options} --auto_bfac --o ./post", folder)
    star = starfile.read(folder / "post.star")
    general = star["general"]
    return general["rlnFinalResolution"], general["rlnBfactorUsedForSharpening"], star["fsc"].to_numpy()[:, 3]


def test_real_particles_postprocess_as_in_relion(shared, relion, tmp_path):
    summary = run("reconstruct", shared / "data/particles/betagal/particles_posed.star", tmp_path, symmetry="D2")
    resolution, bfactor, _ = postprocessed(relion, tmp_path)
    assert abs(round(64 * 3.54 / resolution) - round(64 * 3.54 / summary["resolution_angstrom"])) <= 1
    assert summary["bfactor"] == pytest.approx(bfactor, rel=0.15)
    assert correlation(*(mrcfile.read(tmp_path / name) for name in ("post.mrc", "map_sharpened.mrc"))) > 0.98


def write_halves(folder, halves, mask):
    for name, volume in zip(("half1", "half2", "mask"), (*halves, mask), strict=True):
        write_mrc(folder / f"{name}.mrc", volume, ANGSTROM, "test")


@pytest.mark.parametrize(("box", "bfactor"), [(96, 120), (81, 80)])
def test_known_maps_postprocess_as_in_relion(box, bfactor, relion, tmp_path):
    ours = assemble(noisy_halves(atoms(box, bfactor)[0], 0.3), Recipe(ANGSTROM, 0.8))
    write_halves(tmp_path, ours.halves, ours.mask)
    resolution, theirs, _ = postprocessed(relion, tmp_path)
    assert abs(ours.recipe.resolved_shell(ours.fsc) - round(box * ANGSTROM / resolution)) <= 1
    assert ours.bfactor == pytest.approx(theirs, rel=0.15)


def test_a_hard_mask_through_the_density_is_corrected_for_as_in_relion(relion, tmp_path):
    halves, mask = noisy_halves(atoms(96, 120)[0], 0.3), (masks.radii(96) < 0.28).astype(np.float32)
    write_halves(tmp_path, halves, mask)
    ours, theirs = assemble(halves, Recipe(ANGSTROM, 0.8, mask=mask)).fsc, postprocessed(relion, tmp_path)[2]
    uncorrected = shell_correlation(*(half * mask for half in halves))
    assert np.abs(ours - theirs).mean() < 0.02 and np.abs(uncorrected - theirs).mean() > 0.05


def test_sharpening_undoes_a_known_blur():
    sharp = atoms(64, 0)[0] - filtered(atoms(64, 0)[1], np.ones(33))  # less the ball, whose own amplitudes fall
    blurred = filtered(sharp, np.exp(-60 / 4 * (np.arange(33) / (64 * ANGSTROM)) ** 2))
    ours = assemble(noisy_halves(blurred, 0.01), Recipe(ANGSTROM, 0.8))
    assert ours.bfactor == pytest.approx(-60, rel=0.05)
    assert correlation(ours.sharpened, sharp) > 0.99 > correlation(ours.map, sharp)


@pytest.mark.parametrize("box", [80, 75])
def test_a_blurred_domain_has_its_own_resolution_and_filter(box):
    (rigid, first), (loose, second) = atoms(box, 100, 0, (0, 0, -0.2), 0.19), atoms(box, 500, 1, (0, 0, 0.2), 0.19)
    truth, deviation = rigid + loose, 0.2
    ours = assemble(noisy_halves(truth, deviation), Recipe(ANGSTROM, 0.9, bfactor=0))
    local = ours.local_resolution()
    for bfactor, ball in ((100, first), (500, second)):
        # The FSC is 1/7 where the signal's power, exp(-B / 2 d²), is a sixth of the noise's.
        assert np.median(local[ball]) == pytest.approx(np.sqrt(bfactor / 2 / np.log(6 / deviation**2)), rel=0.1)
    assert not local[ours.mask == 0].any()

    def error(volume, where):
        return np.square(volume - truth)[where].mean()

    assert error(ours.local_filtered, second) < 0.5 * error(ours.sharpened, second)
    assert error(ours.local_filtered, first) < 1.05 * error(ours.sharpened, first)


def test_a_poor_direction_is_found_where_it_is():
    axis, volume = np.array([0.6, 0.0, 0.8]), atoms(64, 100)[0]
    z, y, x = np.meshgrid(*[np.fft.fftfreq(64, 1 / 64)] * 2, np.arange(33), indexing="ij")
    poor = np.abs(np.stack([x, y, z], -1) @ axis) > np.cos(np.deg2rad(30)) * shells(64)
    noise = [backward(forward(each) * np.where(poor, 12, 1).astype("f4")) for each in noisy_halves(0 * volume, 0.1)]
    cones = assemble([volume + each for each in noise], Recipe(ANGSTROM, 0.8)).directional
    worst = sphere_directions().reshape(-1, 3)[cones.shells.argmin()]
    assert cones.is_anisotropic and abs(worst @ axis) > np.cos(np.deg2rad(20))


@pytest.mark.parametrize("seed", range(6))
def test_noise_alone_is_not_taken_for_anisotropy(seed):
    halves = noisy_halves(atoms(48, 300, seed, radius=0.2)[0], 0.2 * (1 + seed), seed)
    assert not assemble(halves, Recipe(ANGSTROM, 0.8)).directional.is_anisotropic


def test_missing_views_are_reported(rigid, tmp_path):
    def top_views(optics, table):
        return {"optics": optics, "particles": table[np.abs(np.cos(np.deg2rad(table["rlnAngleTilt"]))) > 0.75]}

    summary = run("reconstruct", rigid.edited(tmp_path / "top.star", top_views), tmp_path / "run")
    by_tilt = np.mean(summary["directional"]["resolution"], axis=1)
    assert "depends on direction" in summary["verdict"][0] and by_tilt[0] > 1.5 * by_tilt[6]


@given(st.integers(8, 21), st.integers(0, 100))
def test_directions_add_up_to_whole_shells(box, seed):
    first, second = noisy_halves(atoms(box, 10, seed)[0], 0.5, seed)
    products = Products(forward(first), forward(second))
    assert np.allclose(products.fsc(), shell_correlation(first, second), atol=1e-5)
    assert np.allclose(products.by_shell()[:, 1], shell_products(forward(first), forward(first)), rtol=1e-4)


@pytest.mark.parametrize("scale", [1e-9, 1e9])
def test_the_intensity_scale_does_not_matter(scale):
    halves = noisy_halves(atoms(40, 100)[0], 0.3)
    plain, scaled = (assemble([half * np.float32(s) for half in halves], Recipe(ANGSTROM, 0.8)) for s in (1, scale))
    assert scaled.bfactor == pytest.approx(plain.bfactor, rel=1e-3)
    assert np.allclose(scaled.local_shells, plain.local_shells, atol=0.05)
    assert np.allclose(scaled.local_filtered / scale, plain.local_filtered, atol=1e-2)


def test_the_users_mask_and_bfactor_serve_both_maps(two_states, tmp_path):
    mask = masks.sphere(BOX, 0.8)
    for name, volume in (("mask", mask), ("inverted", 1 - mask)):
        write_mrc(tmp_path / f"{name}.mrc", volume, PIXEL, name)
    with pytest.raises(InputError, match="is inverted"):
        run("dominant", two_states.posed, tmp_path / "run", solvent_mask=tmp_path / "inverted.mrc")
    summary = run("dominant", two_states.posed, tmp_path / "run", solvent_mask=tmp_path / "mask.mrc", bfactor=-800)
    assert summary["status"] == "accepted" and "-800 Å², chosen by the user" in summary["methods"]
    for name, prefix in (("map", ""), ("dominant", "dominant_")):
        assert np.allclose(mrcfile.read(tmp_path / f"run/{prefix}mask.mrc"), mask, atol=1e-5)
        plain, sharp = (forward(mrcfile.read(tmp_path / f"run/{name}{end}.mrc")) for end in ("", "_sharpened"))
        gain = shell_products(plain, sharp)[10] / shell_products(plain, plain)[10]
        assert gain == pytest.approx(np.exp(200 * (10 / (BOX * PIXEL)) ** 2), rel=0.02)
