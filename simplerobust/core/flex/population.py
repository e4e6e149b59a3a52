"""The population behind noisy coordinates: a Gaussian mixture, by extreme deconvolution (Bovy et al. 2011)."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from scipy.sparse.csgraph import connected_components

from simplerobust.core.flex.residuals import Evidence
from simplerobust.core.kernels.jit import kernel
from simplerobust.core.kernels.linalg import invert
from simplerobust.core.particles import spread_rows
from simplerobust.core.types import Array

_MOST_COMPONENTS = 8
_HARMLESS_DIP = 0.7  # see `Population.dip`
# The deepest dip that a bridge is tried on, and the log likelihood that it must gain. Components that
# stretch towards each other look like pieces of one motion, so there the dip bears the burden of proof.
_BRIDGE_IF_COMPACT, _BRIDGE_IF_STRETCHED = (0.27, 2.0), (0.2, -2.0)
_STRETCHED = 0.58  # variance along the line between them
_POOLED_WEIGHT = 5  # for each component, a bin leans on the overall shares as on this many particles
_SAMPLE = 10000
_NARROWEST = 0.02  # variance, in units of the noise's
# Detail much finer than the noise cannot be deconvolved, and a flat-topped state fits as two
# narrow components. Blurring the density by this variance keeps such a state in one piece.
_BLUR = 0.25


@dataclass(frozen=True)
class Posterior:
    """Each particle's coordinates, as a mixture over the population's components."""

    shares: Array  # (n, components)
    means: Array  # (n, components, d)
    covariances: Array  # (n, components, d, d)
    log_likelihood: Array  # (n,)

    @staticmethod
    def exactly(points: Array) -> Posterior:
        """Coordinates that are taken as free of noise."""
        count, d = points.shape
        return Posterior(np.ones((count, 1)), points[:, None], np.zeros((count, 1, d, d)), np.zeros(count))

    def given_views(self, shares: Array, views: Array) -> Posterior:
        """The posterior when each bin of views has its own shares of the components, instead of `shares`.

        Where one state crowds a view, a doubtful particle in that view most probably belongs to it.
        """
        posterior = self.shares
        for _ in range(15):
            counts = np.column_stack([np.bincount(views, column) for column in posterior.T])
            in_view = counts + _POOLED_WEIGHT * len(shares) * shares
            posterior = self.shares * (in_view / shares)[views]
            posterior /= posterior.sum(axis=1, keepdims=True)
        return replace(self, shares=posterior)

    @property
    def coordinates(self) -> Array:
        return np.einsum("nk,nkd->nd", self.shares, self.means)


@dataclass(frozen=True)
class Population:
    """In coordinates where a typical particle's noise has unit variance."""

    shares: Array  # (components,)
    means: Array  # (components, d)
    covariances: Array  # (components, d, d)

    def posterior(self, evidence: Evidence) -> Posterior:
        count, (components, d) = len(evidence.score), self.means.shape
        result = Posterior(
            np.empty((count, components)),
            np.empty((count, components, d)),
            np.empty((count, components, d, d)),
            np.empty(count),
        )
        _condition(
            evidence.score, evidence.information, np.log(self.shares) - np.linalg.slogdet(self.covariances)[1] / 2,
            self.means, np.linalg.inv(self.covariances), result.shares, result.means, result.covariances,
            result.log_likelihood,
        )  # fmt: skip
        return result

    def dip(self, first: int, second: int) -> float:
        """The lowest density on the line between two components, over that at the lower of the two."""
        line = self.density(np.linspace(self.means[first], self.means[second], 21))
        return float(line.min() / min(line[0], line[-1]))

    def density(self, points: Array) -> Array:
        total = np.zeros(len(points))
        for share, mean, covariance in zip(self.shares, self.means, self.covariances, strict=True):
            blurred = covariance + _BLUR * np.eye(len(mean))
            distance = np.square((points - mean) @ np.linalg.cholesky(np.linalg.inv(blurred))).sum(axis=1)
            total += share * np.exp(-distance / 2) / np.sqrt(np.linalg.det(2 * np.pi * blurred))
        return total


@kernel
def _condition(
    score: Array, information: Array, log_weights: Array, centres: Array, precisions: Array, shares: Array,
    means: Array, covariances: Array, log_likelihood: Array,
) -> None:  # fmt: skip
    components, d = centres.shape
    pull, matrix = np.empty(d), np.empty((d, d))
    for i in range(len(score)):
        best = -np.inf
        for k in range(components):
            value = log_weights[k]
            for p in range(d):
                pull[p] = score[i, p]
                for q in range(d):
                    pull[p] -= information[i, p, q] * centres[k, q]
                    matrix[p, q] = precisions[k, p, q] + information[i, p, q]
                value += centres[k, p] * (score[i, p] + pull[p]) / 2
            value -= np.log(invert(matrix)) / 2
            for p in range(d):
                move = 0.0
                for q in range(d):
                    move += matrix[p, q] * pull[q]
                    covariances[i, k, p, q] = matrix[p, q]
                means[i, k, p] = centres[k, p] + move
                value += move * pull[p] / 2
            shares[i, k], best = value, max(best, value)
        total = 0.0
        for k in range(components):
            shares[i, k] = np.exp(shares[i, k] - best)
            total += shares[i, k]
        for k in range(components):
            shares[i, k] /= total
        log_likelihood[i] = best + np.log(total)


def in_noise_units(evidence: Evidence) -> tuple[Evidence, Array]:
    """The same evidence in coordinates where the mean information is the identity, and the matrix back from them."""
    values, axes = np.linalg.eigh(evidence.information.mean(axis=0))
    scale = (axes / np.sqrt(np.maximum(values, 1e-12))) @ axes.T
    return Evidence(evidence.score @ scale, scale @ evidence.information @ scale), scale


def _converge(population: Population, evidence: Evidence, weights: Array, rounds: int) -> tuple[float, Population]:
    """EM. Returns the weighted log likelihood too."""
    previous = likelihood = -np.inf
    for _ in range(rounds):
        posterior = population.posterior(evidence)
        previous, likelihood = likelihood, float(weights @ posterior.log_likelihood)
        if likelihood - previous < 0.05:
            break
        members = (posterior.shares * weights[:, None]).T[:, None] + 1e-12  # (components, 1, n)
        mass, places = members.sum(axis=2, keepdims=True), posterior.means.transpose(1, 0, 2)
        means = members @ places / mass
        offsets = places - means
        within = members @ posterior.covariances.reshape(*posterior.shares.shape, -1).transpose(1, 0, 2)
        between = (offsets.transpose(0, 2, 1) * members) @ offsets
        values, axes = np.linalg.eigh((between + within.reshape(between.shape)) / mass)
        covariances = (axes * np.maximum(values, _NARROWEST)[:, None]) @ axes.transpose(0, 2, 1)
        population = Population(mass.ravel() / mass.sum(), means[:, 0], covariances)
    return likelihood, population


def _split(population: Population, k: int) -> Population:
    """Component `k` as two, apart along its longest axis."""
    values, axes = np.linalg.eigh(population.covariances[k])
    offset = 0.9 * np.sqrt(values[-1]) * axes[:, -1]
    order = [*range(len(population.shares)), k]
    shares, means, covariances = population.shares[order], population.means[order], population.covariances[order]
    shares[[k, -1]] /= 2
    means[[k, -1]] += [-offset, offset]
    covariances[[k, -1]] -= np.outer(offset, offset)
    return Population(shares, means, covariances)


def _bridge(population: Population, pair: list[int]) -> Population:
    """One more component, between two others, with a third of the smaller one's share from each."""
    shares, taken = population.shares.copy(), population.shares[pair].min() / 3
    shares[pair] -= taken
    return Population(
        np.r_[shares, 2 * taken],
        np.r_[population.means, population.means[pair].mean(axis=0, keepdims=True)],
        np.r_[population.covariances, population.covariances[pair].mean(axis=0, keepdims=True)],
    )


def _splits(population: Population, size: float) -> list[tuple[Population, float]]:
    """Each with the log likelihood that it must gain, by the Bayesian information criterion."""
    count, d = population.means.shape
    return [(_split(population, k), (d + 1) * (d + 2) / 4 * np.log(size)) for k in range(count)]


def _bridges(population: Population, _size: float) -> list[tuple[Population, float]]:
    """A bridge over each dip that is deep enough to matter, and shallow enough to be an artefact."""
    count = len(population.shares)
    pairs, dips = [list(pair) for pair in combinations(range(count), 2)], np.zeros((count, count))
    for pair in pairs:
        dips[*pair] = population.dip(*pair)
    ridge, bridges = connected_components(dips >= _HARMLESS_DIP, directed=False)[1], []
    for pair in pairs:
        line = np.subtract(*population.means[pair])
        stretched = (population.covariances[pair] @ line @ line).min() > _STRETCHED * line @ line
        deepest, cost = _BRIDGE_IF_STRETCHED if stretched else _BRIDGE_IF_COMPACT
        if dips[*pair] > deepest and ridge[pair[0]] != ridge[pair[1]]:
            bridges.append((_bridge(population, pair), cost))
    return bridges


def fit_population(evidence: Evidence, weights: Array) -> Population:
    """Split components for as long as the Bayesian information criterion gains, then try to fill the dips.

    That criterion fits a curved state as two straight pieces, with a false dip just at its peak.
    A dip must therefore be earned: it stays only if a component placed in it does not fit.
    """
    rows = spread_rows(len(weights), _SAMPLE)
    evidence, weights = evidence[rows], weights[rows]
    weights = weights * weights.sum() / np.square(weights).sum()  # they now add up to the effective sample size
    d = evidence.score.shape[1]
    start = Population(np.ones(1), np.zeros((1, d)), np.eye(d)[None])
    likelihood, population = _converge(start, evidence, weights, 50)
    for propose in (_splits, _bridges):
        while len(population.shares) < _MOST_COMPONENTS and (proposals := propose(population, weights.sum())):
            trials = [(*_converge(proposal, evidence, weights, 6), cost) for proposal, cost in proposals]
            _, best, cost = max(trials, key=lambda trial: trial[0] - trial[2])
            better, larger = _converge(best, evidence, weights, 50)
            if better < likelihood + cost:
                break
            likelihood, population = better, larger
    return population
