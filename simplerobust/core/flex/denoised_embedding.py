"""The default embedding: low-rank coordinates, deconvolved. It sees one half set alone."""

from dataclasses import dataclass, replace

import numpy as np

from simplerobust.core.flex.basins import Basins, graph_basins, population_basins
from simplerobust.core.flex.gates import NOTICEABLE_JUNK
from simplerobust.core.flex.graph import Graph, nearest_neighbour_graph
from simplerobust.core.flex.junk import Brightness, judge_brightness
from simplerobust.core.flex.landscape import Deformation, Landscape
from simplerobust.core.flex.lowrank import LowRank
from simplerobust.core.flex.options import FlexOptions
from simplerobust.core.flex.population import Posterior, fit_population, in_noise_units
from simplerobust.core.flex.preimage import broad_kernel
from simplerobust.core.flex.residuals import Evidence
from simplerobust.core.flex.views import ViewWeights, view_weights
from simplerobust.core.particles import spread_rows
from simplerobust.core.types import Array

# Resolutions are counted in waves across the molecule: the shell times the diameter over the box.
_SEARCH_WAVES = 12.0
_FINEST_WAVES = 17.5
_SEARCH = ((4, 1), (4, 0))  # rounds of EM, and how many modes may then go on without being significant
_MOST_FITTED = 30000  # particles in a round of EM; all of them get coordinates
_HELD_OUT = 0.15
_FEWEST_HELD_OUT = 100
_SEPARATED = 600
_SURELY_REAL = 0.1  # the probability of junk
SIGNIFICANCE = 4.0  # deviations
LEAST_STRENGTH = 0.3  # a mode weaker than this in a single image cannot separate states
# Pose errors make modes of their own, which hold up to about a sixth of `LowRank.pose_residue`. They also
# blur two states into one broad one, which is no evidence of a motion.
_POSE_ERROR_SHARE = 0.68
_MOTION_STRENGTH = 1.0


@dataclass(frozen=True)
class ModeTest:
    """Each candidate mode in held-out particles; see `LowRank.test`."""

    strength: Array
    significance: Array
    nuisances: tuple[str, ...] = ()  # the kinds of those among the kept modes, or their combinations
    strongest: float = 0.0  # of the others

    @property
    def kept(self) -> Array:
        return (self.significance > SIGNIFICANCE) & (self.strength > LEAST_STRENGTH)

    @property
    def shows_change(self) -> bool:
        return self.strongest > LEAST_STRENGTH


def visits(count: int) -> int:
    """About how many particles `find_modes` and `embed` visit, for progress bars."""
    passes = sum(rounds for rounds, _ in _SEARCH) * (1 - _HELD_OUT) + 2
    return int(min(count, _MOST_FITTED) * passes) + count


def _shell(model: LowRank, options: FlexOptions, waves: float) -> int:
    if options.flex_resolution is None:
        return round(waves / model.diameter)
    return max(4, round(model.particles.field_angstrom / options.flex_resolution))


def find_modes(model: LowRank, options: FlexOptions) -> ModeTest:
    """Leave in `model` the modes that also show in particles which did not help to find them."""
    rng, image = np.random.default_rng(options.seed), model.particles.image
    order = np.argsort(rng.permutation(image.max() + 1)[image], kind="stable")[:_MOST_FITTED]
    held = np.isin(image[order], image[order[: max(_FEWEST_HELD_OUT, int(_HELD_OUT * len(order)))]])
    model.set_radius(_shell(model, options, _SEARCH_WAVES))
    model.start(options.max_modes, rng)
    for rounds, spare in _SEARCH:
        for _ in range(rounds):
            model.improve(np.sort(order[~held]))
        test = ModeTest(*model.test(np.sort(order[held])))
        # An early look only drops candidates, so it cannot make the last test more lenient.
        hopeful = np.argsort(-np.where(test.kept, -np.inf, test.significance))[
            : spare if test.kept.any() else 2 * spare
        ]
        model.keep(test.kept | np.isin(np.arange(len(test.kept)), hopeful))
    if not test.kept.any():
        return test
    separation = model.separate(np.sort(order[held][:_SEPARATED]))
    others = separation.strengths[0, ~separation.is_nuisance] if separation.kinds else test.strength
    return replace(test, nuisances=tuple(separation.kinds), strongest=float(others.max(initial=0)))


def _states(
    evidence: Evidence, views: Array, balance: ViewWeights, junk: Array, options: FlexOptions
) -> tuple[Posterior, Graph, Basins]:
    population = fit_population(evidence, balance * (1 - junk))
    posterior = population.posterior(evidence).given_views(population.shares, views)
    graph = nearest_neighbour_graph(posterior.coordinates, options.k_nn)
    if options.density == "deconvolved":
        return posterior, graph, population_basins(population, posterior, graph, balance, junk)
    basins, probability = graph_basins(graph, balance, merge=True), posterior.shares * (1 - junk[:, None])
    basin_of = np.broadcast_to(basins.basin_of, probability.shape)
    return posterior, graph, replace(basins, basin_of=basin_of, probability=probability)


def judge(model: LowRank, contrasts: Evidence) -> Brightness:
    return judge_brightness(contrasts, model.half, model.diameter, model.group, model.workers)


def _variation(evidence: Evidence) -> tuple[Array, Array]:
    """The variances beyond the noise's, which is about one, and their axes; the largest first."""
    values, axes = np.linalg.eigh(np.atleast_2d(np.cov(evidence.score.T)) - evidence.information.mean(axis=0))
    return np.maximum(values[::-1], 1e-9), axes[:, ::-1]


def _has_junk(junk: Array) -> bool:
    return bool(junk.mean() >= NOTICEABLE_JUNK and np.count_nonzero(junk < _SURELY_REAL) >= _FEWEST_HELD_OUT)


def _among_particles(evidence: Evidence, junk: Array) -> tuple[Evidence, Array, Array]:
    """Junk makes modes of its own. Along those, every particle is placed where the true ones lie.

    Returns the evidence along the other axes, those axes, and that place.
    """
    real, count = junk < _SURELY_REAL, evidence.score.shape[1]
    if not _has_junk(junk):
        return evidence, np.eye(count), np.zeros(count)
    values, axes = _variation(evidence[real])
    kept, still = np.split(axes, [1 + int(np.sum(values[1:] > 2 * LEAST_STRENGTH))], axis=1)
    mean = np.linalg.solve(evidence.information[real].mean(axis=0), evidence.score[real].mean(axis=0))
    place = still @ still.T @ mean
    left = Evidence((evidence.score - evidence.information @ place) @ kept, kept.T @ evidence.information @ kept)
    return left, kept, place


def _is_motion(strength: float, model: LowRank) -> bool:
    return bool(strength > max(_MOTION_STRENGTH, _POSE_ERROR_SHARE * model.pose_residue))


def embed(model: LowRank, test: ModeTest, options: FlexOptions) -> tuple[Landscape, Brightness]:
    """From at least one mode to basins."""
    rows = spread_rows(len(model.particles), _MOST_FITTED)
    is_motion = _is_motion(test.strongest, model)
    if options.flex_resolution is None and model.edge_share() > 0.1:
        model.set_radius(_shell(model, options, _FINEST_WAVES))
    model.improve(rows)
    if hidden := len(test.nuisances):
        model.mix(model.separate(spread_rows(len(model.particles), _SEPARATED)).mixing)
    evidence, contrasts = model.cross_fitted(rows)
    brightness = judge(model, contrasts)
    evidence, scale = in_noise_units(evidence.without(hidden).dimmed(brightness.contrast))
    evidence, axes, place = _among_particles(evidence, brightness.junk)
    if _has_junk(brightness.junk):  # the held-out particles' strength may have been the junk's
        is_motion = is_motion and _is_motion(_variation(evidence[brightness.junk < _SURELY_REAL])[0][0], model)
    views, balance = model.views, view_weights(model.views, options.view_balance)
    posterior, graph, basins = _states(evidence, views, balance, brightness.junk, options)

    points = posterior.coordinates
    estimates = np.linalg.solve(evidence.information + 0.01 * np.eye(axes.shape[1]), evidence.score[..., None])[..., 0]
    offset, *modes = np.tensordot((scale @ np.c_[place, axes]).T.astype(np.float32), model.modes[hidden:], 1)
    deformation = Deformation(model.mean + offset, np.array(modes), is_motion)
    sample = spread_rows(len(points), 300)
    spectrum = nearest_neighbour_graph(points[sample], options.k_nn).diffusion_map(view_weights(views[sample]), 8)[0]
    details = {
        "mixture_components": posterior.shares.shape[1],
        "diffusion_eigenvalues": spectrum,
        "is_motion": is_motion,
    }
    rest = views, graph, basins, broad_kernel, deformation, details
    return Landscape(options, model.radius, posterior, estimates, *rest), brightness
