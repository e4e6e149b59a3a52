"""Picks that hold little of the molecule.

Junk that went through refinement was turned until it resembled the map, so the modes hardly see
it. It still matches less well than a real particle: its contrast is low.
"""

import numpy as np

from simplerobust.core.flex.population import fit_population
from simplerobust.core.flex.residuals import Evidence
from simplerobust.core.types import Array

# Shares of the real particles' contrast. Another conformation also matches less well, so the
# stricter one applies only among particles of one state.
FAINT_OVERALL, FAINT_IN_STATE = 0.5, 0.72
_GAP = 0.9
_FEWEST_REAL = 0.1  # the share that a bright component needs to set the standard


def junk_probability(contrast: Evidence, peers: Array, faint: float) -> Array:
    """From each particle's evidence about its contrast less one. It is compared with those of equal `peers`."""
    information = np.maximum(contrast.information[:, 0, 0], 1e-9)
    estimate = 1 + contrast.score[:, 0] / information
    for group in np.unique(peers):
        estimate[peers == group] /= max(np.quantile(estimate[peers == group], 0.75), 1e-3)
    unit = information.mean() ** -0.5
    evidence = Evidence(((estimate - 1) * information * unit)[:, None], (information * unit**2)[:, None, None])
    population = fit_population(evidence, np.ones(len(estimate)))
    means = 1 + unit * population.means[:, 0]
    real = int(np.where(population.shares >= _FEWEST_REAL, means, -np.inf).argmax())
    # The low end of one broad distribution is not junk: there must be a gap.
    junk = [mean < faint * means[real] and population.dip(k, real) < _GAP for k, mean in enumerate(means)]
    return population.posterior(evidence).shares @ np.array(junk)
