"""Everything that an optics group can say about its images.

The images are exact sums over atoms, because relion_project leaves out odd aberrations. That RELION reconstructs
the atoms from them shows that the formulas here are its own.
"""

import pickle

import mrcfile
import numpy as np
import pandas as pd
import pytest
import starfile
from scipy.spatial.transform import Rotation

from simplerobust.core.imaging.volumes import shell_correlation
from simplerobust.formats.mrc import write_mrc
from simplerobust.formats.particles import ANGLES, SHIFTS, read_particles
from simplerobust.jobs import InputError
from simplerobust.tests.helpers import correlation, run

BOX, PIXEL, COUNT = 40, 1.5, 1600
WIDTH = 1.3  # Å, of an atom: much fine detail, which is where aberrations act
ATOMS = np.random.default_rng(0).uniform(-12, 12, (60, 3))
MICROSCOPES = {"rlnVoltage": [300.0, 200.0], "rlnSphericalAberration": [2.7, 1.4], "rlnAmplitudeContrast": [0.1, 0.07]}
EFFECTS = {
    "tilt": {"rlnBeamTiltX": [1.5, -1.0], "rlnBeamTiltY": [-2.0, 2.5]},
    "odd": {"rlnOddZernike": ["[1,-2,90,0,0,-70]", "[-2,1,-80,0,0,60]"]},
    "even": {"rlnEvenZernike": ["[0.3,22,1,-19,200,5,1,-4,-300]", "[-0.2,-25,-1,18,-250,3,-1,6,200]"]},
    "magnification": {
        "rlnMagMat00": [1.06, 0.95],
        "rlnMagMat01": [0.07, -0.02],
        "rlnMagMat10": [0.01, -0.08],
        "rlnMagMat11": [0.95, 1.05],
    },
}


@pytest.fixture(scope="module")
def truth():
    x, y, z = np.exp(-0.5 * (((np.arange(BOX) - BOX // 2) * PIXEL - ATOMS.T[..., None]) / WIDTH) ** 2)
    return np.einsum("az,ay,ax->zyx", z, y, x)


def tables(**columns):
    rng, rows = np.random.default_rng(1), np.arange(COUNT)
    optics = {"rlnOpticsGroup": [1, 2], "rlnOpticsGroupName": ["a", "b"], "rlnImageDimensionality": 2}
    optics = pd.DataFrame(optics | MICROSCOPES | {"rlnImagePixelSize": PIXEL, "rlnImageSize": BOX} | columns)
    group, number = np.divmod(rows, COUNT // 2)
    table = pd.DataFrame({"rlnImageName": [f"{n + 1}@group{g + 1}.mrcs" for g, n in zip(group, number, strict=True)]})
    table[ANGLES] = Rotation.random(COUNT, random_state=1).as_euler("ZYZ", degrees=True)
    table[SHIFTS] = rng.normal(0, 2, (COUNT, 2))
    table["rlnDefocusU"] = rng.uniform(500, 1800, COUNT)
    table["rlnDefocusV"] = table["rlnDefocusU"] - 300
    table = table.assign(rlnDefocusAngle=rng.uniform(0, 180, COUNT), rlnPhaseShift=rng.uniform(20, 140, COUNT))
    table = table.assign(rlnCtfBfactor=rng.uniform(0, 20, COUNT), rlnCtfScalefactor=rng.uniform(0.7, 1.3, COUNT))
    return {"optics": optics, "particles": table.assign(rlnOpticsGroup=group + 1, rlnRandomSubset=rows % 2 + 1)}


def aberration_phases(optics, x, y, wavelength):
    """Odd and even, at the true frequencies x and y in 1/Å."""
    r2, sine2, cosine2 = x * x + y * y, 2 * x * y, x * x - y * y
    odd = [y, x, y * (3 * x * x - y * y), (3 * r2 - 2) * y, (3 * r2 - 2) * x, x * (x * x - 3 * y * y)]
    even = [1 + 0 * x, sine2, 2 * r2 - 1, cosine2, 2 * sine2 * cosine2, (4 * r2 - 3) * sine2, 6 * r2 * r2 - 6 * r2 + 1]
    even += [(4 * r2 - 3) * cosine2, cosine2**2 - sine2**2]
    odd, even = (
        sum(float(word) * term for word, term in zip(optics.get(name, "[0]")[1:-1].split(","), terms, strict=False))
        for name, terms in (("rlnOddZernike", odd), ("rlnEvenZernike", even))
    )
    tilt = 1e-3 * (optics.get("rlnBeamTiltX", 0) * x + optics.get("rlnBeamTiltY", 0) * y)
    return odd - 2 * np.pi * 1e7 * optics["rlnSphericalAberration"] * wavelength**2 * r2 * tilt, even


def record(blocks, folder, second=lambda ctf, frequency: 1):
    """Write each group's stack. The second group's spectra are also multiplied by `second`."""
    for optics in blocks["optics"].to_dict("records"):
        table = blocks["particles"].query(f"rlnOpticsGroup == {optics['rlnOpticsGroup']}")
        each = {name: table[name].to_numpy()[:, None, None] for name in table}
        box, pixel, volts = optics["rlnImageSize"], optics["rlnImagePixelSize"], 1e3 * optics["rlnVoltage"]
        wavelength = 12.2643 / np.sqrt(volts + 0.97847e-6 * volts**2)
        matrix = np.array([[optics.get(f"rlnMagMat{i}{j}", i == j) for j in (0, 1)] for i in (0, 1)], float)
        qx, qy = np.fft.rfftfreq(box, pixel), np.fft.fftfreq(box, pixel)
        x, y = np.tensordot(matrix, np.meshgrid(qx, qy), 1)
        r2, (odd, even) = x * x + y * y, aberration_phases(optics, x, y, wavelength)

        along = np.cos(np.arctan2(y, x) - np.deg2rad(each["rlnDefocusAngle"])) ** 2
        defocus = each["rlnDefocusU"] * along + each["rlnDefocusV"] * (1 - along)
        phase = np.pi * wavelength * r2 * (defocus - 0.5e7 * optics["rlnSphericalAberration"] * wavelength**2 * r2)
        phase += np.deg2rad(each["rlnPhaseShift"]) + np.arcsin(optics["rlnAmplitudeContrast"]) - even
        ctf = each["rlnCtfScalefactor"] * np.exp(-each["rlnCtfBfactor"] * r2 / 4) * np.sin(phase)

        seen = ATOMS @ Rotation.from_euler("ZYZ", table[ANGLES].to_numpy(copy=True), degrees=True).as_matrix()
        places = seen[..., :2] @ matrix - table[SHIFTS].to_numpy()[:, None] + box // 2 * pixel
        waves_x, waves_y = (np.exp(-2j * np.pi * places[..., [axis]] * q) for axis, q in enumerate((qx, qy)))
        spectra = waves_y.transpose(0, 2, 1) @ waves_x * ctf * np.exp(1j * odd - 2 * (np.pi * WIDTH) ** 2 * r2)
        if optics["rlnOpticsGroup"] == 2:
            spectra *= second(ctf, np.sqrt(r2))
        images = np.fft.irfft2(spectra, (box, box))
        write_mrc(folder / f"group{optics['rlnOpticsGroup']}.mrcs", images, pixel, "exact images", stack=True)


def ours(blocks, folder, name="ours", **settings):
    path = folder / f"{name}.star"
    starfile.write(blocks, path)
    path.write_text(path.read_text().replace("data_", "# version 30001\n\ndata_"))
    run("reconstruct", path, folder / name, threads=1, **settings)
    return mrcfile.read(folder / name / "half1.mrc")


def theirs(relion, folder, star="ours.star"):
    relion(f"relion_reconstruct --i {star} --o theirs.mrc --ctf --subset 1", folder)
    return mrcfile.read(folder / "theirs.mrc")


def test_aberrations_and_magnification(truth, relion, tmp_path):
    columns = {name: values for effect in EFFECTS.values() for name, values in effect.items()}
    blocks = tables(**columns)
    record(blocks, tmp_path)
    result, expected = ours(blocks, tmp_path), theirs(relion, tmp_path)
    assert correlation(result, expected) > 0.995 and correlation(result, truth) > 0.995
    assert shell_correlation(result, expected)[1:18].min() > 0.99
    for name, effect in EFFECTS.items():
        without = blocks | {"optics": blocks["optics"].drop(columns=list(effect))}
        assert correlation(ours(without, tmp_path, name), expected) < 0.99

    # Shifts are stretched with the images, and must come back as they were.
    file = read_particles(tmp_path / "ours.star")
    file.write(tmp_path / "out.star", file.poses)
    assert np.allclose(theirs(relion, tmp_path, "out.star"), expected, atol=1e-3 * expected.std())

    rows, samples = np.arange(0, COUNT, 50), file.particles.disc()
    copy = pickle.loads(pickle.dumps(file.particles))
    assert np.array_equal(copy.spectra(rows, samples), file.particles.spectra(rows, samples))


def test_beam_tilt_in_the_particle_table_of_relion_30(truth, tmp_path):
    blocks = tables(**EFFECTS["tilt"])
    record(blocks, tmp_path)
    table = blocks["particles"].merge(blocks["optics"][["rlnOpticsGroup", *MICROSCOPES, *EFFECTS["tilt"]]])
    table[["rlnOriginX", "rlnOriginY"]] = table[SHIFTS] / PIXEL
    table = table.drop(columns=[*SHIFTS, "rlnOpticsGroup"]).assign(rlnDetectorPixelSize=15.0, rlnMagnification=1e5)
    assert correlation(ours({"": table}, tmp_path), truth) > 0.995


@pytest.mark.parametrize(
    ("column", "factor"),
    [("rlnCtfDataArePhaseFlipped", lambda ctf, _: np.sign(ctf)), ("rlnCtfDataAreCtfPremultiplied", lambda ctf, _: ctf)],
    ids=["flipped", "premultiplied"],
)
def test_images_multiplied_by_the_ctf_or_its_sign(column, factor, truth, tmp_path):
    record(tables(), tmp_path, factor)
    assert correlation(ours(tables(**{column: [0, 1]}), tmp_path), truth) > 0.995
    assert correlation(ours(tables(), tmp_path, "unmarked"), truth) < 0.95


def test_phase_flipping_that_only_the_user_knows_of(truth, tmp_path):
    blocks = tables()
    record(blocks, tmp_path, lambda ctf, _: np.sign(ctf))
    blocks["particles"] = blocks["particles"].query("rlnOpticsGroup == 2")
    assert correlation(ours(blocks, tmp_path, phase_flipped=True), truth) > 0.99


@pytest.mark.parametrize(("box", "pixel"), [(32, 1.875), (54, 1.25), (37, 1.5), (40, 1.53)])
def test_groups_with_their_own_box_and_pixel_size(box, pixel, truth, tmp_path):
    blocks = tables(rlnImageSize=[BOX, box], rlnImagePixelSize=[PIXEL, pixel])
    record(blocks, tmp_path)
    blocks["particles"]["rlnRandomSubset"] = 3 - blocks["particles"]["rlnOpticsGroup"]  # half 1 is all resampled
    curve = shell_correlation(ours(blocks, tmp_path), truth)
    assert curve[1 : min(18, int(BOX * PIXEL / pixel / 2))].min() > 0.99
    with mrcfile.open(tmp_path / "ours/map.mrc") as file:
        assert file.voxel_size.x == PIXEL and file.data.shape[0] == BOX


def test_a_group_in_other_units_and_of_the_other_sign(truth, tmp_path):
    record(tables(), tmp_path)
    clean = ours(tables(), tmp_path, "clean")
    record(tables(), tmp_path, lambda *_: -1e-4)
    assert correlation(ours(tables(), tmp_path), clean) > 0.999


def test_detectors_with_different_mtfs(relion, tmp_path):
    blocks = tables(rlnMtfFileName=["flat.star", "steep.star"], rlnMicrographOriginalPixelSize=[1.5, 1.0])
    blocks["optics"]["rlnOddZernike"] = "[0,0,0,20,-10,0]"  # the terms that stay zero beside a beam tilt
    record(blocks, tmp_path, lambda _, frequency: np.exp(-6 * frequency))
    with pytest.raises(InputError, match=r"rlnMtfFileName \w+\.star was not found"):
        ours(blocks, tmp_path)
    frequencies = np.linspace(0, 0.5, 200)
    for name, values in (("flat", 1 + 0 * frequencies), ("steep", np.exp(-6 * frequencies))):
        curve = pd.DataFrame({"rlnResolutionInversePixel": frequencies, "rlnMtfValue": values})
        starfile.write({"mtf": curve}, tmp_path / f"{name}.star")
    result, expected = ours(blocks, tmp_path), theirs(relion, tmp_path)
    assert correlation(result, expected) > 0.995 and shell_correlation(result, expected)[1:18].min() > 0.995
