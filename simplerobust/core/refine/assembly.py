"""From two unfiltered half maps to a resolution and a filtered map, whichever estimator made them."""

from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import backward, filtered, forward, last_shell, shell_correlation, shells
from simplerobust.core.types import Array

FSC_THRESHOLD = 0.143
_RANDOMISE_BELOW = 0.8
_LEAK_WAVES = 4  # across the molecule: a map's limited size couples each shell to its neighbours
_MASK_RESOLUTION = 15.0  # Å


@dataclass(frozen=True)
class Assembly:
    halves: list[Array]
    map: Array
    mask: Array
    fsc_unmasked: Array
    fsc: Array  # masked, and corrected for the mask
    pixel_size: float
    diameter: float  # a fraction of the box
    shared_shell: int  # up to here the halves were aligned to a common reference

    def alike(self, halves: list[Array]) -> "Assembly":
        """Another estimator's halves of the same particles, assembled in the same way."""
        return assemble(halves, self.pixel_size, self.diameter, self.shared_shell)

    def is_independent(self, curve: Array) -> bool:
        """Whether the halves agree beyond what a common reference forces even on pure noise."""
        leak = _LEAK_WAVES / self.diameter
        return not self.shared_shell or last_shell(curve, FSC_THRESHOLD) > self.shared_shell + leak

    def angstrom(self, curve: Array) -> float:
        shell = last_shell(curve, FSC_THRESHOLD)
        return (
            len(self.map) * self.pixel_size / (shell if self.is_independent(curve) else min(shell, self.shared_shell))
        )

    @property
    def resolution(self) -> float:
        return self.angstrom(self.fsc)


def _scrambled(volume: Array, first_shell: int, rng: np.random.Generator) -> Array:
    """The volume with random phases from a shell on."""
    transform = forward(volume)
    phases = forward(rng.standard_normal(volume.shape, np.float32))  # Hermitian, as a real volume needs
    phases *= np.abs(transform) / (np.abs(phases) + np.float32(1e-20))
    return backward(np.where(shells(len(volume)) >= first_shell, phases, transform))


def corrected_fsc(halves: list[Array], mask: Array, unmasked: Array) -> Array:
    """The masked FSC, less what the mask alone correlates (Chen et al. 2013, noise substitution)."""
    curve = shell_correlation(*(masks.flattened(half, mask) for half in halves))
    start = last_shell(unmasked, _RANDOMISE_BELOW) + 1
    if start + 2 < len(curve):
        rng = np.random.default_rng(0)
        false = shell_correlation(*(masks.flattened(_scrambled(half, start, rng), mask) for half in halves))
        # The mask smears true signal two shells past the start, which must not count as false.
        false = np.clip(false[start + 2 :], 0, 0.999)
        curve[start + 2 :] = (curve[start + 2 :] - false) / (1 - false)
    return curve


def assemble(halves: list[Array], pixel_size: float, diameter: float, shared_shell: int) -> Assembly:
    average = (halves[0] + halves[1]) / 2
    box = len(average)
    unmasked = shell_correlation(*halves)
    shell = max(4.0, min(box * pixel_size / _MASK_RESOLUTION, last_shell(unmasked, 0.5), 20))
    mask = masks.envelope(average, box, diameter, shell, level=0.2, grow=0.02, edge=max(0.05, 5 / box))
    curve = corrected_fsc(halves, mask, unmasked)
    signal = np.clip(curve, 0, 1)
    signal[last_shell(curve, 0.01) + 1 :] = 0
    return Assembly(
        halves, filtered(average, 2 * signal / (1 + signal)), mask, unmasked, curve, pixel_size, diameter, shared_shell
    )
