"""The `dominant` job on the project's own simulations."""

from dataclasses import replace

import mrcfile
import numpy as np
import pandas as pd
import pytest

from simplerobust.core.flex import gates
from simplerobust.core.imaging.rotations import from_euler
from simplerobust.core.imaging.volumes import filtered
from simplerobust.core.simulate.compare import region_mask
from simplerobust.core.simulate.molecule import render
from simplerobust.core.simulate.particles import simulate_particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs import FallbackError
from simplerobust.tests.helpers import BOX, PIXEL, Simulated, correlation, image_rows, run


@pytest.fixture(scope="module")
def result(two_states, tmp_path_factory):
    output = tmp_path_factory.mktemp("dominant")
    return output, run("dominant", two_states.posed, output, threads=2, all_basins=True, mode_series=3)


def test_the_major_state_is_recovered(two_states, result):
    output, summary = result
    figures = two_states.score(output)
    assert summary["status"] == "accepted" and summary["fallback_reason"] is None
    assert min(figures["precision"], figures["recall"]) > 0.97 and abs(figures["impurity"]) < 0.05
    assert two_states.score(output, "map")["impurity"] > 0.3
    low, high = summary["dominant"]["share_interval"]
    assert low < np.mean(two_states.simulation.state == 0) < high < low + 0.08


def test_artifacts(result):
    output, summary = result
    assert sorted(path.name for path in output.iterdir()) == sorted(summary["files"])
    table = pd.read_csv(output / "flex_dominant_iter000_particles.txt", sep="\t")
    halves = table.groupby("half")
    assert np.allclose(halves["view_weight"].mean(), 1) and np.allclose(halves["regression_weight"].sum(), 1)
    assert np.allclose(halves["responsibility"].max(), 1)
    assert np.array_equal(table["particle"][table["selected"] == 1] - 1, image_rows(output / "dominant_particles.star"))
    basins = pd.read_csv(output / "flex_dominant_iter000_basins.txt", sep="\t")
    assert np.allclose(basins.groupby("half")["view_fraction"].sum(), 1, atol=0.01)
    for row in summary["dominant"]["basins"]:
        members = (table["half"] == row["half"]) & (table["basin"] == row["basin"])
        assert np.sum(row["view_counts"]) == members.sum()
    odd = mrcfile.read(output / "flex_dominant_iter000_odd_unfil.mrc")
    assert np.array_equal(odd, mrcfile.read(output / "dominant_half1.mrc"))
    assert 'half2_selected_by = "view_mass"' in (output / "flex_dominant_iter000_summary.txt").read_text()


def test_every_state_and_the_mode_series(two_states, result):
    output, summary = result
    assert [state["name"] for state in summary["states"]] == ["state01", "state02"]
    assert two_states.score(output, "state02")["impurity"] > 0.9
    assert np.mean(two_states.simulation.state[image_rows(output / "state02_particles.star")]) > 0.95
    sweep = mrcfile.read(output / "mode1_frame03.mrc") - mrcfile.read(output / "mode1_frame01.mrc")
    assert abs(correlation(sweep, filtered(two_states.states[0] - two_states.states[1], np.ones(16)))) > 0.85


def test_the_thread_count_changes_nothing(two_states, result, tmp_path):
    summary = run("dominant", two_states.posed, tmp_path, threads=1)
    assert summary["dominant"]["halves"] == result[1]["dominant"]["halves"]
    assert np.array_equal(mrcfile.read(tmp_path / "dominant.mrc"), mrcfile.read(result[0] / "dominant.mrc"))


def test_half_one_never_sees_half_two(two_states, result, tmp_path):
    images = two_states.simulation.images.copy()
    images[1::2] = 0.85 * (images[1::2] + 0.7 * np.random.default_rng(1).standard_normal(images[1::2].shape))
    changed = Simulated(tmp_path, replace(two_states.simulation, images=images), two_states.states)
    assert run("dominant", changed.posed, tmp_path / "run")["status"] == "accepted"
    for name, same in (("dominant_half1.mrc", True), ("dominant_half2.mrc", False)):
        assert np.array_equal(mrcfile.read(tmp_path / "run" / name), mrcfile.read(result[0] / name)) == same


def test_a_rigid_molecule_gives_the_standard_map(rigid, tmp_path):
    summary = run("dominant", rigid.posed, tmp_path)
    assert (summary["status"], summary["fallback_reason"]) == ("fallback", "no_modes")
    for name, standard in (("dominant", "map"), ("dominant_half1", "half1"), ("dominant_half2", "half2")):
        assert np.array_equal(mrcfile.read(tmp_path / f"{name}.mrc"), mrcfile.read(tmp_path / f"{standard}.mrc"))
    assert len(image_rows(tmp_path / "dominant_particles.star")) == 1200
    with pytest.raises(FallbackError, match="no_modes"):
        run("dominant", rigid.posed, tmp_path / "strict", robust_rec_strict=True)


def test_halves_with_different_majorities_fall_back_together(two_states, tmp_path):
    def split(_, table):
        chance = np.where(two_states.simulation.state == 0, 0.72, 0.15)
        table["rlnRandomSubset"] = 1 + (np.random.default_rng(0).random(len(table)) > chance)

    summary = run("dominant", two_states.edited(tmp_path / "split.star", split), tmp_path / "run")
    assert summary["fallback_reason"] == "half_basin_mismatch"


def test_few_particles_fall_back(simulate, tmp_path):
    assert run("dominant", simulate([0, 30], [0.6, 0.4], 300).posed, tmp_path)["fallback_reason"] == "too_few_particles"


@pytest.mark.parametrize(
    ("limit", "value", "reason"),
    [
        ("_LEAST_SHARE", 0.9, "basin_too_small"),
        ("_LEAST_VIEW_COVERAGE", 1.1, "angular_support"),
        ("_WORST_CONDITION", 0.5, "ill_conditioned"),
        ("_LEAST_DETAIL", 2.0, "junk_basin"),
    ],
)
def test_a_failed_gate_never_takes_the_second_basin(limit, value, reason, two_states, result, tmp_path, monkeypatch):
    monkeypatch.setattr(gates, limit, value)
    assert run("dominant", two_states.posed, tmp_path)["fallback_reason"] == reason
    assert np.array_equal(mrcfile.read(tmp_path / "dominant.mrc"), mrcfile.read(result[0] / "map.mrc"))


def test_a_graph_in_pieces_falls_back(two_states, tmp_path):
    summary = run("dominant", two_states.posed, tmp_path, embedding="pixel_graph", k_nn=1, nang_nbrs=2, neigs=2)
    assert summary["fallback_reason"] == "graph_disconnected"


def test_failed_algebra_and_invalid_maps_fall_back(two_states, tmp_path, monkeypatch):
    def fail(_):
        raise np.linalg.LinAlgError

    maps = [np.full((16, 16, 16), np.nan)] * 2
    assert gates.check_maps(maps, maps, 0.8)[0] is gates.Fallback.INVALID_MAP
    monkeypatch.setattr(np.linalg, "cholesky", fail)
    assert run("dominant", two_states.posed, tmp_path)["fallback_reason"] == "embedding_failed"


@pytest.mark.parametrize("options", [{"estimator": "responsibility"}, {"view_balance": False}, {"flex_resolution": 22}])
def test_other_routes_find_the_same_state(options, two_states, tmp_path):
    run("dominant", two_states.posed, tmp_path, **options)
    figures = two_states.score(tmp_path)
    assert figures["precision"] > 0.95 and abs(figures["impurity"]) < 0.06


def test_the_graphs_own_density_keeps_states_apart(two_states, tmp_path):
    run("dominant", two_states.posed, tmp_path, density="graph", k_nn=100)
    table = pd.read_csv(tmp_path / "flex_dominant_iter000_particles.txt", sep="\t")
    purity = table.assign(state=two_states.simulation.state).groupby(["half", "basin"])["state"].transform("mean")
    assert np.abs(purity - 0.5).mean() > 0.45


def test_the_pixel_graph_separates_states_when_there_is_little_noise(simulate, tmp_path):
    data = simulate([0, 40], [0.65, 0.35], count=3000, snr=20)
    run("dominant", data.posed, tmp_path, embedding="pixel_graph", k_nn=4, nang_nbrs=150, icm=False)
    table = pd.read_csv(tmp_path / "flex_dominant_iter000_particles.txt", sep="\t")
    assert np.mean(data.simulation.state == data.simulation.state[table["parent"] - 1]) > 0.9


def test_a_focus_mask_hides_motion_outside_it(two_states, molecule, tmp_path):
    for name, atoms, status in (
        ("arm", molecule.arm, "accepted"),
        ("body", molecule.body[molecule.body[:, 1] < -35], "fallback"),
    ):
        write_mrc(tmp_path / f"{name}.mrc", region_mask(render(atoms, 48, BOX * PIXEL / 48)), BOX * PIXEL / 48, name)
        assert (
            run("dominant", two_states.posed, tmp_path / name, focus_mask=tmp_path / f"{name}.mrc")["status"] == status
        )


def test_symmetry_expansion_classifies_each_subunit(molecule, tmp_path):
    turn = from_euler(np.array([[180, 0, 0]]))[0]
    body, arms = molecule.body * 0.6, [molecule.swung_arm(angle) + np.array([0, 8, 0]) for angle in (0, 35)]
    states = [render(np.vstack([body, a, np.vstack([body, b]) @ turn]), BOX, PIXEL) for a in arms for b in arms]
    data = Simulated(
        tmp_path,
        simulate_particles(np.random.default_rng(0), states, [0.49, 0.21, 0.21, 0.09], 2000, PIXEL, 0.4),
        states,
    )
    write_mrc(tmp_path / "focus.mrc", region_mask(render(np.vstack(arms), BOX, PIXEL)), PIXEL, "one subunit")
    summary = run(
        "dominant", data.posed, tmp_path / "run", symmetry="C2", symmetry_expand=True, focus_mask=tmp_path / "focus.mrc"
    )
    table = pd.read_csv(tmp_path / "run/flex_dominant_iter000_particles.txt", sep="\t")
    closed = np.c_[data.simulation.state < 2, data.simulation.state % 2 == 0].ravel()
    assert summary["status"] == "accepted" and np.mean(table["selected"] == closed) > 0.95
    assert np.array_equal(table["half"][::2], table["half"][1::2])
