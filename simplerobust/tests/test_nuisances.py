"""What changes images without changing the molecule makes no state, and hides none."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from simplerobust.core.imaging.rotations import angles_between, from_euler, random_rotations
from simplerobust.core.simulate.molecule import render
from simplerobust.formats.particles import read_particles
from simplerobust.tests.helpers import run
from simplerobust.tests.messy import BOX, PIXEL, codes, filtered, kept, simulated, some

HALF_TURN = from_euler(np.array([[180, 0, 0]]))[0]


def test_a_faint_part_of_the_majority_still_counts(molecule, tmp_path):
    major, minor = (render(molecule.atoms(degrees), BOX, PIXEL) for degrees in (0, 30))
    data = simulated(tmp_path, [major, minor, 0.55 * major], [0.33, 0.42, 0.25], 3000)
    summary = run("dominant", data.posed, tmp_path / "run")
    assert np.mean(kept(data, tmp_path / "run") == (data.simulation.state != 1)) > 0.93
    assert summary["state_count"] == 2 and summary["junk_share"] < 0.03 and summary["trusted"]


@pytest.mark.parametrize("factor", [0.4, 100, -1])
def test_images_of_another_scale_or_sign_in_one_stack(factor, molecule, tmp_path):
    def rescale(simulation):
        simulation.images[some(simulation, 0.5) & (simulation.state == 0)] *= factor

    data = simulated(tmp_path, [molecule.atoms(0), molecule.atoms(30)], [0.58, 0.42], edit=rescale)
    summary = run("dominant", data.posed, tmp_path / "run")
    assert np.mean(kept(data, tmp_path / "run") == (data.simulation.state == 0)) > 0.93
    assert "one optics group" in summary["notes"][0].lower() and summary["trusted"]


def test_a_filter_is_no_state(molecule, tmp_path):
    def high_pass(simulation):
        return filtered(simulation, some(simulation, 0.4), lambda disc: 1 - np.exp(-np.square(disc.shell / 5)))

    data = simulated(tmp_path, [molecule.atoms(0)], [1], snr=0.4, edit=high_pass)
    summary = run("dominant", data.posed, tmp_path / "run")
    assert summary["state_count"] == 1 and kept(data, tmp_path / "run").mean() > 0.9
    assert all("transfer" in half["nuisances"] for half in summary["dominant"]["halves"])


def test_a_magnified_or_faint_optics_group_is_no_state_but_a_state_may_fill_one(molecule, tmp_path):
    def grouped(optics, table):
        optics = pd.concat([optics, optics.assign(rlnOpticsGroup=2, rlnOpticsGroupName="second")])
        return {"optics": optics, "particles": table.assign(rlnOpticsGroup=data.simulation.state + 1)}

    faint = 0.6 * render(molecule.atoms(0), BOX, PIXEL)
    for number, (second, count) in enumerate([(1.05 * molecule.atoms(0), 1), (faint, 1), (molecule.atoms(30), 2)]):
        data = simulated(tmp_path, [molecule.atoms(0), second], [0.65, 0.35], snr=0.4)
        summary = run("dominant", data.edited(tmp_path / "two.star", grouped), output := tmp_path / f"run{number}")
        assert summary["state_count"] == count and ("magnification" in codes(summary)) == (number == 0)
        assert np.mean(kept(data, output) == (data.simulation.state < 3 - count)) > 0.9
    first, second, _ = np.array(summary["dominant"]["shares_by"]["optics_group"]["counts"])
    assert first[0] > 20 * first[1] and second[1] > 20 * second[0]
    assert "States by source" in (output / "report.html").read_text()


def test_confused_poses_are_no_state_and_refinement_cures_them(molecule, tmp_path):
    body = molecule.body[molecule.body[:, 0] < 0]
    truth = []

    def confuse(simulation):
        truth.append(simulation.poses.rotations.copy())
        simulation.poses.rotations[some(simulation, 0.35)] @= HALF_TURN

    atoms = np.vstack([body, body @ HALF_TURN, 0.6 * molecule.arm + [35, 0, 30]])
    data = simulated(tmp_path, [atoms], [1], edit=confuse)
    summary = run("dominant", data.posed, tmp_path / "fixed")
    assert summary["state_count"] == 1 and codes(summary) == ["confused_poses"]
    summary = run("refine", data.posed, tmp_path / "run", reference=data.reference)
    assert summary["state_count"] == 1 and not summary["concerns"] and kept(data, tmp_path / "run").mean() > 0.9
    found = read_particles(tmp_path / "run/particles.star").poses.rotations
    assert np.mean(angles_between(found, truth[0], np.eye(3)[None]) > 10) < 0.02


@pytest.mark.parametrize("kind", ["empty", "wrong poses"])
def test_junk_beside_one_state_is_called_junk(kind, molecule, tmp_path):
    def spoil(simulation):
        junk, rng = some(simulation, 0.2), np.random.default_rng(0)
        if kind == "empty":
            simulation.images[junk] = rng.normal(0, simulation.images.std(), simulation.images[junk].shape)
        else:
            simulation.poses.rotations[junk] = random_rotations(rng, junk.sum())
        return replace(simulation, state=-junk.astype(int))

    data = simulated(tmp_path, [molecule.atoms(0)], [1], 1600, edit=spoil)
    summary = run("dominant", data.posed, tmp_path / "run", all_basins=True, mode_series=3)
    assert summary["state_count"] == 1 and summary["junk_share"] == pytest.approx(0.2, abs=0.03)
    assert np.mean(kept(data, tmp_path / "run") == (data.simulation.state == 0)) > 0.97 and not summary["concerns"]
    text = " ".join([*summary["verdict"], summary["methods"]])
    assert "found one state" in text and "left out as junk" in text and "of the population" not in text
