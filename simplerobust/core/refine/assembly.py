"""From two unfiltered half maps to resolutions and finished maps, whichever estimator made them."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.volumes import backward, forward, last_shell, low_pass_gains, shells
from simplerobust.core.refine.directional import Directional, Products, correlation, fsc_scatter, sphere_directions
from simplerobust.core.refine.local import local_analysis
from simplerobust.core.refine.sharpening import Guinier, figure_of_merit, sharpening_gains, shell_weights
from simplerobust.core.types import Array

FSC_THRESHOLD = 0.143
_RANDOMISE_BELOW = 0.8
_LEAK_WAVES = 4  # across the molecule: a map's limited size couples each shell to its neighbours
_MASK_RESOLUTION = 15.0  # Å
_FINEST_PART = 1.5  # no place or direction is sought beyond this many times the overall shell


@dataclass(frozen=True)
class Recipe:
    """What all of a run's assemblies have in common."""

    pixel_size: float
    diameter: float  # a fraction of the box
    shared_shell: int = 0  # up to here the halves were aligned to a common reference
    mask: Array | None = None  # the user's; otherwise each map has its own
    bfactor: float | None = None  # likewise

    def is_independent(self, curve: Array) -> bool:
        """Whether the halves agree beyond what a common reference forces even on pure noise."""
        leak = _LEAK_WAVES / self.diameter
        return not self.shared_shell or last_shell(curve, FSC_THRESHOLD) > self.shared_shell + leak

    def resolved_shell(self, curve: Array) -> int:
        shell = last_shell(curve, FSC_THRESHOLD)
        return shell if self.is_independent(curve) else min(shell, self.shared_shell)


@dataclass(frozen=True)
class Assembly:
    recipe: Recipe
    halves: list[Array]
    mask: Array
    fsc_unmasked: Array
    fsc: Array  # masked, and corrected for the mask
    map: Array  # Wiener-filtered
    guinier: Guinier
    bfactor: float
    sharpened: Array
    local_filtered: Array  # and sharpened
    local_shells: Array  # a small volume
    molecule: Array  # which of its voxels hold density
    directional: Directional

    @property
    def field_angstrom(self) -> float:
        return len(self.map) * self.recipe.pixel_size

    def angstrom(self, curve: Array) -> float:
        return self.field_angstrom / self.recipe.resolved_shell(curve)

    def local_resolution(self) -> Array:
        """In Å at each voxel, and zero outside the mask."""
        box = len(self.map)
        return (self.mask > 0) * (self.recipe.pixel_size / masks.resized(self.local_shells / box, box))


def _scaled(transform: Array, *factors: Array) -> Array:
    """The volume, with each shell scaled by all `factors`. It ends where the shortest of them does."""
    count, gains = min(map(len, factors)), np.zeros(len(transform) // 2 + 2, np.float32)
    gains[:count] = np.prod([factor[:count] for factor in factors], axis=0)
    return backward(transform * gains[shells(len(transform))])


def _masked_products(halves: Iterable[Array], mask: Array) -> Products:
    return Products(*(forward(masks.flattened(half, mask)) for half in halves))


def _false_fsc(transforms: list[Array], unmasked: Products, mask: Array) -> Array:
    """What the mask alone correlates, by noise substitution (Chen et al. 2013).

    This is the expected FSC of masked halves with random phases past a shell, which is free of the scatter of one
    draw: only the shells that kept their phases correlate, and the others add their power in the mask's proportion.
    """
    start = last_shell(unmasked.fsc(), _RANDOMISE_BELOW) + 1
    sums = _masked_products((_scaled(transform, np.ones(start)) for transform in transforms), mask).by_shell()
    sums[:, 1:] += np.vdot(mask, mask) / mask.size * unmasked.by_shell()[:, 1:]
    false = np.clip(correlation(sums), 0, 0.999)
    false[: start + 2] = 0  # the mask smears true signal two shells past the start
    return false


def assemble(halves: list[Array], recipe: Recipe) -> Assembly:
    box, transforms = len(halves[0]), [forward(half) for half in halves]
    field, products = box * recipe.pixel_size, Products(*transforms)
    unmasked = products.fsc()
    outline = max(4.0, min(field / _MASK_RESOLUTION, last_shell(unmasked, 0.5), 20))
    density, mask = halves[0] + halves[1], recipe.mask
    if mask is None:
        mask = masks.envelope(density, box, recipe.diameter, outline, level=0.2, grow=0.02, edge=max(0.05, 5 / box))
    masked, false = _masked_products(halves, mask), _false_fsc(transforms, products, mask)
    curve, cones = ((each - false) / (1 - false) for each in (masked.fsc(), masked.conical_fsc(sphere_directions())))
    shell, scatter = recipe.resolved_shell(curve), fsc_scatter(mask)
    top = min(box // 2, round(_FINEST_PART * shell)) if recipe.is_independent(curve) else shell

    average, difference = transforms
    difference -= average
    difference /= 2
    average += difference
    guinier = Guinier.fit(average, curve, scatter, shell, field)
    bfactor = guinier.bfactor if recipe.bfactor is None else recipe.bfactor
    gains = sharpening_gains(bfactor, len(curve), field)
    local_shells, local = local_analysis(average, difference, shell, top, FSC_THRESHOLD)
    molecule = masks.envelope(density, len(local_shells), recipe.diameter, outline, level=0.2, grow=0.005, edge=1e-3)
    return Assembly(
        recipe,
        halves,
        mask,
        unmasked,
        curve,
        _scaled(average, figure_of_merit(curve[: last_shell(curve, 0.01) + 1]) ** 2),
        guinier,
        bfactor,
        _scaled(average, gains, shell_weights(curve), low_pass_gains(shell + 0.5)),
        _scaled(local, gains, low_pass_gains(top + 0.5)),
        local_shells,
        molecule >= molecule.max() / 2,
        Directional.of(cones, curve, scatter, FSC_THRESHOLD, top),
    )
