"""Reading and checking what a 3D job is given."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np

from simplerobust.core.imaging.symmetry import PointGroup, point_group
from simplerobust.core.particles import Particles, Poses
from simplerobust.core.refine.noise import image_noise
from simplerobust.core.refine.reconstruct import PosedHalf
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.formats.mrc import read_map
from simplerobust.formats.particles import ParticleFile, read_particles
from simplerobust.jobs.conventions import centre_odd_boxes, placed_group
from simplerobust.jobs.levels import level_images
from simplerobust.jobs.run import Run
from simplerobust.jobs.settings import ReconstructSettings


@dataclass(frozen=True)
class Inputs:
    file: ParticleFile
    group: PointGroup
    diameter: float | None  # the user's, as a fraction of the box

    @cached_property
    def halves(self) -> list[Particles]:
        return [replace(self.file.particles[rows], half=number) for number, rows in enumerate(self.file.halves, 1)]

    def poses(self) -> Poses:
        if self.file.poses is None:
            raise InputError(
                f"{self.file.path} has no 3D poses (rlnAngleRot and rlnAngleTilt): `simplerobust refine` finds them."
            )
        return self.file.poses

    def posed(self, run: Run) -> list[PosedHalf]:
        poses = self.poses()
        noise = run.workers.both(image_noise, self.halves, [run.workers] * 2)
        return [
            PosedHalf(*half)
            for half in zip(self.halves, [poses[rows] for rows in self.file.halves], noise, strict=True)
        ]


def read_volume(path: Path, particles: Particles, run: Run) -> tuple[Array, float]:
    """A user's map or mask, and the width of the particles' box over that of its own."""
    volume, pixel_size = read_map(path)
    box = len(volume)
    if box == particles.box and pixel_size in (0, 1) and pixel_size != particles.pixel_size:
        run.note(
            f"{path.name} has no true pixel size in its header; the particles' {particles.pixel_size:g} Å is used."
        )
        pixel_size = particles.pixel_size
    if not 0.25 < box * pixel_size / particles.field_angstrom < 4:
        raise InputError(
            f"{path} is {box * pixel_size:g} Å wide by its header, and the particles "
            f"{particles.field_angstrom:g} Å: correct the pixel size in the header."
        )
    if box == particles.box and np.isclose(pixel_size, particles.pixel_size, rtol=1e-4):
        return volume, 1.0
    run.note(f"{path.name} was resampled from {box} voxels of {pixel_size:g} Å to the particles' box.")
    return volume, particles.field_angstrom / (box * pixel_size)


def read_inputs(settings: ReconstructSettings, run: Run) -> Inputs:
    group = point_group(settings.symmetry)
    run.workers.progress.stage("Reading the particles")
    file = read_particles(settings.particles, settings.data_folder, settings.phase_flipped)
    particles, field = file.particles, file.particles.field_angstrom
    diameter = None if settings.mask_diameter is None else settings.mask_diameter / field
    if diameter is not None and not 0.1 <= diameter <= 1.0001:
        raise InputError(
            f"--mask-diameter is {diameter * field:g} Å, but must be {field / 10:.0f} to {field:.0f} Å for this box."
        )
    for note in file.notes:
        run.note(note)
    level_images(file, settings.protein, run.workers, run.note)
    centre_odd_boxes(file, group, run.workers, run.note)
    group = placed_group(file, group, run.workers, run.note)
    run.summary |= {
        "particles": len(particles),
        "box": particles.box,
        "pixel_size_angstrom": particles.pixel_size,
        "symmetry": group.name,
    }
    return Inputs(file, group, diameter)
