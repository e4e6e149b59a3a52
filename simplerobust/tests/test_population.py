"""Deconvolution and the weights that follow from it, on coordinates with known truth."""

import numpy as np
import pytest

from simplerobust.core.flex.basins import population_basins
from simplerobust.core.flex.graph import nearest_neighbour_graph
from simplerobust.core.flex.pixel_embedding import choose_bandwidth, icm_rank
from simplerobust.core.flex.population import fit_population
from simplerobust.core.flex.preimage import broad_kernel, preimage_weights
from simplerobust.core.flex.residuals import Evidence


def observe(rng, latent):
    information = rng.uniform(0.6, 1.4, len(latent))
    noisy = latent + rng.standard_normal(latent.shape) / np.sqrt(information)[:, None]
    return noisy, Evidence(noisy * information[:, None], information[:, None, None] * np.eye(latent.shape[1]))


def analyse(evidence):
    ones = np.ones(len(evidence.score))
    population = fit_population(evidence, ones)
    posterior = population.posterior(evidence)
    return posterior, population_basins(
        population, posterior, nearest_neighbour_graph(posterior.coordinates, 30), ones, 0 * ones
    )


@pytest.mark.parametrize("seed", range(3))
def test_overlapping_states_are_found_and_the_weights_do_not_overshoot(seed):
    rng = np.random.default_rng(seed)
    noisy, evidence = observe(rng, 2.8 * (rng.random((8000, 1)) > 0.6))
    posterior, basins = analyse(evidence)
    assert len(basins.peaks) == 2
    assert basins.view_mass[basins.selected] / 8000 == pytest.approx(0.6, abs=4 * basins.share_error(basins.selected))
    kernel = broad_kernel(posterior, basins, basins.selected, 2)
    weights = preimage_weights(posterior, basins.within(basins.selected), kernel, 256)
    assert abs(weights.regression_weights @ noisy[:, 0]) < 0.06


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("shape", ["point", "flat", "arc"])
def test_one_state_stays_one_basin(shape, seed):
    rng = np.random.default_rng(seed)
    angle = rng.normal(0, 0.9, 5000)
    latent = {
        "point": np.zeros((5000, 2)),
        "flat": rng.uniform(-3, 3, (5000, 1)),
        "arc": 3 * np.c_[np.sin(angle), np.cos(angle)],
    }
    assert len(analyse(observe(rng, latent[shape])[1])[1].peaks) == 1


def test_rank_and_bandwidth_of_the_baseline():
    assert icm_rank(np.array([0.9, 0.899, 0.898, 0.2, 0.19, 0.18, 0.17])) == 3
    squared = np.sort(np.random.default_rng(0).chisquare(3, (200, 10)), axis=1)
    assert choose_bandwidth(squared, "median", 1) == pytest.approx(np.median(squared[:, -1]))
    assert choose_bandwidth(7 * squared, "ferguson", 2) == pytest.approx(
        14 * choose_bandwidth(squared, "ferguson", 1), 1e-3
    )
