"""Picks that hold little of the molecule.

Junk that went through refinement was turned until it resembled the map, so the modes hardly see
it. It still matches less well than a real particle: its contrast is low.
"""

import numpy as np

from simplerobust.core.flex.population import fit_population
from simplerobust.core.flex.residuals import Evidence
from simplerobust.core.types import Array

_FAINT = 0.72  # of the real particles' contrast
_FEWEST_REAL = 0.1  # the share that a bright component needs to set the standard


def junk_probability(contrast: Evidence, optics_group: Array) -> Array:
    """From each particle's evidence about its contrast less one. Each optics group has its own typical contrast."""
    information = np.maximum(contrast.information[:, 0, 0], 1e-9)
    estimate = 1 + contrast.score[:, 0] / information
    for group in np.unique(optics_group):
        estimate[optics_group == group] /= max(np.quantile(estimate[optics_group == group], 0.75), 1e-3)
    unit = information.mean() ** -0.5
    evidence = Evidence(((estimate - 1) * information * unit)[:, None], (information * unit**2)[:, None, None])
    population = fit_population(evidence, np.ones(len(estimate)))
    means = 1 + unit * population.means[:, 0]
    real = means[population.shares >= _FEWEST_REAL].max()
    return population.posterior(evidence).shares @ (means < _FAINT * real)
