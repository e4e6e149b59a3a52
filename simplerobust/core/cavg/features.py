"""SIMPLE's nine features, its hard gates, and its normalisation within a set."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.cavg.metrics import EPS, median_and_spread, share_of
from simplerobust.core.types import Array

CLIP_Z = 4.0
_WORST_ANGSTROM = 40.0
_OUTSIDE_PIXELS = 10
_POPULATION_FRACTION = 0.0035

# Each feature's family and meaning. Higher is better in all.
FEATURES = {
    "log_pop": ("microchunk", "log of the number of particles"),
    "neg_log_res": ("microchunk", "minus the log of the resolution"),
    "centered": ("microchunk", "minus the foreground's distance from the centre in mask radii"),
    "log_locvar_fg": ("microchunk", "log of the local variance in the foreground"),
    "log_locvar_bg": ("microchunk", "log of the local variance in the background"),
    "corr_frc_proxy": ("score", "the class's stored score"),
    "log_center_edge_snr": ("signal", "log of the centre's deviation over the edge's"),
    "cc_area_frac": ("microchunk", "the largest foreground region's share of the mask"),
    "presence": ("signal", "the centre's height above the border in the border's deviations"),
}


@dataclass(frozen=True)
class Evidence:
    """A set's measurements, and what its classification reported. NaN is a value that is not known."""

    measured: Array  # of `MEASUREMENT`
    pop: Array
    res: Array
    corr: Array

    @property
    def flat(self) -> Array:
        """Classes without local variance, judged against the set's own intensity scale."""
        variance = self.measured["variance"].max(1)
        return variance <= EPS * median_and_spread(variance[variance > 0])[0]

    def too_small(self, fraction: float) -> Array:
        """Classes below `fraction` of all particles.

        Among many classes that would approach the mean class. Past 0.7 of it, the limit is set as for 100 classes.
        """
        count = np.count_nonzero(self.pop > 0)
        if fraction * count > 0.7 + EPS:
            fraction *= 100 / count
        return self.pop < share_of(fraction, np.nansum(np.maximum(self.pop, 0)))

    def gates(self, fraction: float = _POPULATION_FRACTION) -> list[str]:
        """For each class the first hard gate that it fails, or an empty string."""
        measured = self.measured
        failures = {
            "NaN or infinite pixels": measured["invalid"],
            "empty image": measured["empty"],
            "no particles": self.pop <= 0,
            "too few particles": self.too_small(fraction),
            f"resolution worse than {_WORST_ANGSTROM:g} Å": self.res > _WORST_ANGSTROM,
            "no local variance": self.flat,
            "density spans the box": measured["regions"] == 0,
            "density centred outside the mask": measured["off_centre"],
            "density reaches outside the mask": measured["outside"] > _OUTSIDE_PIXELS,
        }
        return np.select(list(failures.values()), list(failures), "").tolist()

    def features(self) -> Array:
        """Raw values `(n, 9)`. What is unknown takes the set's median, and so counts neither for nor against."""

        def log(values: Array) -> Array:
            return np.log(np.where(values > 0, values, 1e-12))

        def filled(values: Array) -> Array:
            return np.where(np.isnan(values), median_and_spread(values[~np.isnan(values)])[0], values)

        measured, res = self.measured, filled(self.res)
        columns = [
            np.log1p(np.maximum(filled(self.pop), 0)),
            -np.log(np.where(res > EPS, np.minimum(res, 1e6), 1000)),
            np.where(measured["regions"] > 0, -measured["displacement"], -2),
            *log(measured["variance"]).T,
            filled(self.corr),
            log(measured["centre_to_edge"]),
            measured["area"],
            measured["presence"],
        ]
        return np.column_stack(columns)


def normalise(raw: Array, hard: Array) -> Array:
    """Robust z-scores among the classes that passed the gates. The others get the lowest value."""
    median, spread = median_and_spread(raw[~hard])
    z = np.clip((raw - median) / np.where(spread > EPS, spread, np.inf), -CLIP_Z, CLIP_Z) + 0.0
    z[hard] = -CLIP_Z
    return z
