"""The watershed, the choice of basin and the three weights, on graphs made by hand."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import norm

from simplerobust.core.flex.basins import TOLERANCE, Basins, graph_basins, merge_shallow, watershed
from simplerobust.core.flex.graph import Graph, nearest_neighbour_graph
from simplerobust.core.flex.population import Posterior
from simplerobust.core.flex.preimage import peak_kernel, preimage_weights
from simplerobust.core.flex.views import view_bins, view_weights
from simplerobust.core.imaging.rotations import from_euler, random_rotations
from simplerobust.core.imaging.symmetry import point_group


def bell(count, centre, width):
    return centre + width * norm.ppf((np.arange(count) + 0.5) / count)


def line_graph(points, width=0.3):
    """Every pair within reach, under one Gaussian kernel."""
    first, second = np.nonzero(np.triu(np.abs(points[:, None] - points) < 3 * width, 1))
    affinity = np.exp(-np.square((points[first] - points[second]) / width))
    return Graph(len(points), np.c_[first, second], affinity, width**2)


def basins_of(points, weights=None):
    return graph_basins(line_graph(points), np.ones(len(points)) if weights is None else weights, merge=False)


BROAD_AND_TALL = np.r_[bell(201, 0, 1), bell(101, 6, 0.1)]


def test_one_mode_is_one_basin():
    assert basins_of(bell(201, 0, 1)).peaks.tolist() == [100]


def test_the_larger_mass_beats_the_taller_peak():
    basins = basins_of(BROAD_AND_TALL)
    assert basins.density[basins.peaks[1]] > 2 * basins.density[basins.peaks[0]]
    assert basins.raw_mass.tolist() == [201, 101] and basins.choice == (0, "view_mass")


def test_a_crowded_view_does_not_make_a_state_dominant():
    points = np.r_[bell(301, 0, 0.3), bell(201, 6, 0.3)]
    bins = np.r_[np.zeros(301, int), np.arange(201) % 5]
    assert basins_of(points).selected == 0
    balanced = basins_of(points, view_weights(bins))
    assert balanced.selected == 1 and balanced.raw_mass.argmax() == 0


def test_ties_go_to_raw_mass_then_density_then_index():
    def choice(labels, weights, density):
        peaks, count = np.array([0, len(labels) - 1]), len(labels)
        arrays = np.array(density, float), np.arange(count), peaks, np.array(weights, float)
        return Basins(*arrays, np.array(labels)[:, None], np.ones((count, 1))).choice

    assert choice([0, 1, 1], [2, 1, 1], [9, 1, 1]) == (1, "raw_mass")
    assert choice([0, 1], [1, 1], [1, 2]) == (1, "peak_density")
    assert choice([0, 1], [1, 1 + 1e-12], [1, 1 + 1e-12]) == (0, "peak_particle")


def test_equal_neighbours_give_the_lower_index_and_a_plateau_does_not_climb():
    edges = np.array([[0, 2], [0, 1], [3, 4]])
    parent, peak = watershed(edges, np.array([1, 2, 2 + 1e-12, 5, 5 + 1e-12]))
    assert parent.tolist() == peak.tolist() == [1, 1, 2, 3, 4]


def test_disconnected_pieces_and_singletons_are_basins_of_their_own():
    basins = basins_of(np.r_[50.0, bell(21, 0, 0.2), bell(11, 9, 0.2), -50.0])
    assert basins.raw_mass.tolist() == [1, 21, 11, 1] and basins.selected == 1


@st.composite
def landscapes(draw):
    rng, size = np.random.default_rng(draw(st.integers(0, 10**6))), draw(st.integers(2, 60))
    edges = np.argwhere(np.triu(rng.random((size, size)) < draw(st.floats(0, 0.4)), 1))
    return rng, edges, rng.integers(1, draw(st.integers(2, 50)), size) * (1 + 1e-12 * rng.random(size))


@given(landscapes())
def test_every_node_climbs_to_a_local_maximum_by_its_highest_neighbour(landscape):
    _, edges, density = landscape
    parent, peak = watershed(edges, density)
    for node in range(len(density)):
        neighbours = np.r_[edges[edges[:, 0] == node, 1], edges[edges[:, 1] == node, 0]]
        higher = [other for other in neighbours if round(density[other]) > round(density[node])]
        assert parent[node] == min(higher, key=lambda other: (-round(density[other]), other), default=node)
    assert np.array_equal(peak[parent], peak) and np.array_equal(parent[peak], peak)


@given(landscapes(), st.floats(1e-6, 1e6))
def test_the_watershed_ignores_edge_order_and_the_scale_of_the_density(landscape, scale):
    rng, edges, density = landscape
    assert np.array_equal(watershed(edges, density), watershed(rng.permutation(edges)[:, ::-1], scale * density))


@given(landscapes())
def test_merging_only_joins_basins_under_a_peak_at_least_as_high(landscape):
    _, edges, density = landscape
    peak = watershed(edges, density)[1]
    merged = merge_shallow(edges, density[edges].min(axis=1), density, peak)
    assert np.array_equal(merged[peak], merged) and set(merged) <= set(peak)
    assert (density[merged] * (1 + TOLERANCE) >= density[peak]).all()


@pytest.mark.parametrize(("saddle", "count"), [(2.9, 2), (3.1, 1)])
def test_basins_merge_at_half_the_lower_peak(saddle, count):
    edges, density = np.array([[0, 1], [1, 2]]), np.array([10, saddle, 6])
    assert len(set(merge_shallow(edges, density[edges].min(axis=1), density, watershed(edges, density)[1]))) == count


def weights_at(least_size, basin=0):
    basins, posterior = basins_of(BROAD_AND_TALL), Posterior.exactly(BROAD_AND_TALL[:, None])
    kernel = replace(peak_kernel(posterior, basins, basin, 2), start=0.1)
    return preimage_weights(posterior, basins.within(basin), kernel, least_size)


def test_weights_vanish_outside_the_basin():
    weights = weights_at(32)
    assert not weights.second[201:].any() and weights.responsibilities[:201].min() > 0


def test_regression_weights_add_up_to_one():
    assert weights_at(32).regression_weights.sum() == pytest.approx(1)


def test_responsibilities_peak_at_one_and_are_not_normalised():
    weights = weights_at(32)
    assert weights.responsibilities[100] == weights.responsibilities.max() == 1 and weights.responsibilities.sum() > 20
    assert np.allclose(weights.responsibilities[:201], np.exp(-(BROAD_AND_TALL[:201] ** 2) / weights.bandwidth))


@pytest.mark.parametrize("basin", [0, 1])
def test_each_basins_bandwidth_grows_just_until_the_floor(basin):
    narrow, wide = weights_at(1, basin), weights_at(80, basin)
    assert narrow.effective_size < 80 <= wide.effective_size < 100
    steps = np.log(wide.bandwidth / narrow.bandwidth) / np.log(1.5)
    assert steps == pytest.approx(round(steps))


@given(st.lists(st.integers(0, 9), min_size=1, max_size=80))
def test_view_weights_give_each_occupied_bin_the_same_mass(bins):
    weights = view_weights(np.array(bins))
    mass = np.bincount(bins, weights)
    assert weights.mean() == pytest.approx(1) and np.allclose(mass[mass > 0], mass.max())


def test_view_bins_are_well_filled_and_join_mates_and_opposites():
    group, rotations = point_group("D3"), random_rotations(np.random.default_rng(0), 200)
    flipped = from_euler(np.array([[0, 180, 0]])) @ rotations
    bins = view_bins(np.r_[rotations, rotations @ group.operators[1], flipped], group).reshape(3, -1)
    assert (bins == bins[0]).all() and np.bincount(bins.ravel()).min() >= 25 and bins.max() > 5


@pytest.mark.parametrize("count", [300, 900])
def test_the_first_diffusion_coordinate_orders_a_line(count):
    points = np.linspace(0, 1, count)
    graph = nearest_neighbour_graph(points[:, None], 40)
    values, coordinates = graph.diffusion_map(np.ones(count), 3)
    assert (np.diff(values) < 0).all() and values[0] < 1 and graph.components.max() == 0
    assert abs(np.corrcoef(coordinates[:, 0], points)[0, 1]) > 0.95
