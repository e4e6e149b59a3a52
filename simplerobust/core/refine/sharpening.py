"""B-factor sharpening (Rosenthal and Henderson 2003). Amplitudes are scaled by ``exp(-B / (4 d²))`` at resolution d."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging.volumes import last_shell, shells
from simplerobust.core.types import Array

WILSON_ANGSTROM = 10.0  # beyond this, a molecule's amplitudes would be about flat if nothing blurred them
_FEWEST_SHELLS = 4


def figure_of_merit(fsc: Array) -> Array:
    """The correlation of the full map with a perfect one, from that of its halves."""
    signal = np.clip(fsc, 0, 1)
    return np.sqrt(2 * signal / (1 + signal))


def shell_weights(fsc: Array) -> Array:
    """The figure of merit, up to where the FSC first reaches zero."""
    return figure_of_merit(fsc[: last_shell(fsc, 1e-4) + 1])


@dataclass(frozen=True)
class Guinier:
    """The logarithm of the FSC-weighted mean amplitude in each shell, and a line through it against 1 / d²."""

    log_amplitude: Array
    first_shell: int  # of the fit
    last_shell: int
    line: tuple[float, float] | None  # slope and intercept; None if too little is resolved beyond `WILSON_ANGSTROM`

    @staticmethod
    def fit(transform: Array, fsc: Array, scatter: Array, resolved_shell: int, field_angstrom: float) -> Guinier:
        """The fit ends just before the FSC reaches zero, where its `scatter` would swamp the logarithm."""
        weights, planes = shell_weights(fsc), shells(len(transform))
        sums, counts = np.zeros((2, len(fsc) + 1))
        for index, plane in zip(planes, transform, strict=True):
            sums += np.bincount(index.ravel(), np.abs(plane).ravel(), len(sums))
            counts += np.bincount(index.ravel(), minlength=len(sums))
        logs = np.log(weights * (sums / np.maximum(counts, 1))[: len(weights)] + 1e-30)
        first = int(np.ceil(field_angstrom / WILSON_ANGSTROM))
        last = min(len(logs) - 1, max(resolved_shell, last_shell(fsc - scatter / 4, 0)))
        if resolved_shell - first + 1 < _FEWEST_SHELLS:
            return Guinier(logs, first, last, None)
        fitted = np.arange(first, last + 1)
        slope, intercept = np.polyfit((fitted / field_angstrom) ** 2, logs[fitted], 1)
        return Guinier(logs, first, last, (float(slope), float(intercept)))

    @property
    def bfactor(self) -> float:
        """In Å². It is zero without a line, and where the amplitudes do not fall."""
        return min(0.0, 4 * self.line[0]) if self.line else 0.0


def sharpening_gains(bfactor: float, count: int, field_angstrom: float) -> Array:
    """For the first `count` shells. The cap only keeps an absurd B-factor within float32."""
    return np.exp(np.minimum(-bfactor / 4 * (np.arange(count) / field_angstrom) ** 2, 25))
