"""The maps that every 3D job writes."""

from typing import Any

import numpy as np

from simplerobust.core.imaging import masks
from simplerobust.core.imaging.rotations import direction_angles
from simplerobust.core.particles import Poses
from simplerobust.core.refine.assembly import Assembly, assemble
from simplerobust.core.types import Array
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs.inputs import Inputs
from simplerobust.jobs.run import Run

MODEL_SELECTED = "dominant state, model-selected"


def write_assembly(run: Run, assembly: Assembly, name: str, prefix: str, label: str) -> dict[str, Any]:
    """Write a map and its halves, and return their part of the summary."""
    write_mrc(run.staging / f"{name}.mrc", assembly.map, assembly.pixel_size, label)
    for number, half in enumerate(assembly.halves, 1):
        write_mrc(run.staging / f"{prefix}half{number}.mrc", half, assembly.pixel_size, f"{label}, unfiltered half")
    return {
        "resolution_angstrom": round(assembly.resolution, 3),
        "resolution_unmasked_angstrom": round(assembly.angstrom(assembly.fsc_unmasked), 3),
        "fsc": assembly.fsc.round(4),
        "fsc_unmasked": assembly.fsc_unmasked.round(4),
    }


def write_mask(run: Run, assembly: Assembly) -> None:
    write_mrc(run.staging / "mask.mrc", assembly.mask, assembly.pixel_size, "mask of the FSC")


def write_standard(
    run: Run, inputs: Inputs, halves: list[Array], poses: Poses, diameter: float | None, shared_shell: int = 0
) -> Assembly:
    run.workers.progress.stage("Assembling the map")
    particles = inputs.file.particles
    diameter = diameter or masks.estimate_diameter(halves[0] + halves[1])
    assembly = assemble(halves, particles.pixel_size, diameter, shared_shell)
    run.summary["independent"] = bool(assembly.is_independent(assembly.fsc))
    run.summary["mask_diameter_angstrom"] = round(diameter * particles.field_angstrom, 1)
    run.summary |= write_assembly(run, assembly, "map", "", "all particles")
    run.summary["map_label"] = "all particles"
    write_mask(run, assembly)
    # Cells of equal area, by cos(tilt) and rot. Symmetry mates share a particle evenly.
    counts = np.zeros((12, 24))
    for operator in inputs.group.operators:
        directions = poses.rotations[:, 2] @ operator
        cells = np.clip(directions[:, 2], -1, 1), direction_angles(directions)[:, 0]
        counts += np.histogram2d(*cells, counts.shape, ((-1, 1), (-180, 180)))[0]
    run.summary["view_counts"] = (counts / len(inputs.group.operators)).round(1)
    return assembly
