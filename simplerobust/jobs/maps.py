"""The maps that every 3D job writes."""

from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.rotations import direction_angles
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.refine.assembly import Assembly, Recipe, assemble
from simplerobust.core.refine.directional import CELLS
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mask_files import is_placed, placed_mask
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs.inputs import Inputs, read_volume
from simplerobust.jobs.run import Run
from simplerobust.jobs.settings import ReconstructSettings

MODEL_SELECTED = "dominant state, model-selected"


def read_mask(path: Path, particles: Particles, settings: ReconstructSettings, run: Run) -> Array:
    """A user's mask, on the particles' grid."""
    if is_placed(path):
        mask = resized = placed_mask(path, particles.box, particles.pixel_size, getattr(settings, "reference", None))
        run.note(f"{path.name} was placed by the origin in its header.")
    else:
        mask, field_ratio = read_volume(path, particles, run)
        resized = masks.resized(mask, particles.box, field_ratio)
    if mask.min() < -0.05 or mask.max() > 1.05 or resized.max() < 0.5:
        raise InputError(f"{path} is not a mask: it must run from 0 to 1, inside the particles' box.")
    return np.clip(resized, 0, 1)


def _figures(assembly: Assembly) -> dict[str, Any]:
    field, guinier, cones = assembly.field_angstrom, assembly.guinier, assembly.directional
    best, median, worst = field / np.quantile(assembly.local_shells[assembly.molecule], [0.95, 0.5, 0.05])
    return {
        "resolution_angstrom": round(assembly.angstrom(assembly.fsc), 3),
        "resolution_unmasked_angstrom": round(assembly.angstrom(assembly.fsc_unmasked), 3),
        "fsc": assembly.fsc.round(4),
        "fsc_unmasked": assembly.fsc_unmasked.round(4),
        "bfactor": round(assembly.bfactor, 1),
        "guinier": vars(guinier) | {"log_amplitude": guinier.log_amplitude.round(4)},
        "local_resolution": {"best": round(best, 2), "median": round(median, 2), "worst": round(worst, 2)},
        "directional": {
            "best": round(field / cones.shells.max(), 2),
            "worst": round(field / cones.shells.min(), 2),
            "anisotropic": cones.is_anisotropic,
            "resolution": (field / cones.shells).round(2),
            "lowest_fsc": cones.lowest_fsc.round(4),
            "highest_fsc": cones.highest_fsc.round(4),
        },
    }


def write_assembly(run: Run, assembly: Assembly, name: str, prefix: str, label: str) -> dict[str, Any]:
    """Write a map, its halves and all that derives from them, and return their part of the summary."""
    sharpening = f"B {assembly.bfactor:.0f}"
    for stem, volume, text in (
        (name, assembly.map, label),
        (f"{prefix}half1", assembly.halves[0], f"{label}, unfiltered half"),
        (f"{prefix}half2", assembly.halves[1], f"{label}, unfiltered half"),
        (f"{prefix}mask", assembly.mask, "mask of the FSC"),
        (f"{name}_sharpened", assembly.sharpened, f"{label}, {sharpening}"),
        (f"{name}_local_filtered", assembly.local_filtered, f"{label}, nonuniform, {sharpening}"),
        (f"{name}_local_resolution", assembly.local_resolution(), "local resolution in Angstrom"),
    ):
        write_mrc(run.staging / f"{stem}.mrc", volume, assembly.recipe.pixel_size, text)
    return _figures(assembly)


def view_counts(rotations: Array, operators: Array, cells: tuple[int, int] = CELLS) -> Array:
    """In cells of equal area, by cos(tilt) and rot. Symmetry mates share a particle evenly."""
    counts = np.zeros(cells)
    for operator in operators:
        directions = rotations[:, 2] @ operator
        places = np.clip(directions[:, 2], -1, 1), direction_angles(directions)[:, 0]
        counts += np.histogram2d(*places, cells, ((-1, 1), (-180, 180)))[0]
    return (counts / len(operators)).round(1)


class StandardMap:
    """Made before the long work, so that a bad mask is refused early."""

    def __init__(self, run: Run, inputs: Inputs, settings: ReconstructSettings) -> None:
        self.run, self.inputs, self.bfactor = run, inputs, settings.bfactor
        path = settings.solvent_mask
        self.mask = read_mask(path, inputs.file.particles, settings, run) if path else None
        if self.mask is not None and self.mask[:: len(self.mask) - 1, 0, 0].min() > self.mask.mean():
            raise InputError(f"{settings.solvent_mask} is inverted: a mask is 1 on the molecule and 0 in the solvent.")

    def recipe(self, halves: list[Array], diameter: float | None, shared_shell: int = 0) -> Recipe:
        diameter = diameter or masks.estimate_diameter(halves[0] + halves[1])
        return Recipe(self.inputs.file.particles.pixel_size, diameter, shared_shell, self.mask, self.bfactor)

    def write(self, halves: list[Array], recipe: Recipe, poses: Poses) -> Assembly:
        run, assembly = self.run, assemble(halves, recipe)
        run.summary["independent"] = bool(recipe.is_independent(assembly.fsc))
        run.summary["mask_diameter_angstrom"] = round(recipe.diameter * assembly.field_angstrom, 1)
        run.summary |= write_assembly(run, assembly, "map", "", "all particles")
        run.summary["map_label"] = "all particles"
        run.summary["view_counts"] = view_counts(poses.rotations, self.inputs.group.operators)
        return assembly
