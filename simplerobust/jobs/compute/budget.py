"""What a 3D job may take of memory and disk, settled before its long work."""

import shutil
from dataclasses import dataclass
from pathlib import Path

from simplerobust.core.particles import Particles
from simplerobust.core.passes import Workers
from simplerobust.formats.particles import ParticleFile
from simplerobust.jobs.compute.caching import cache_images
from simplerobust.jobs.compute.memory import share_memory
from simplerobust.jobs.compute.start import scratch_folder
from simplerobust.jobs.room import check_room
from simplerobust.jobs.run import Run
from simplerobust.jobs.settings import ReconstructSettings


@dataclass(frozen=True)
class Budget:
    """Refuses a run that cannot fit when it is made, and holds what is spare for cropped images."""

    workers: Workers
    scratch: Path
    memory_bytes: int
    disk_bytes: float

    @staticmethod
    def planned(run: Run, settings: ReconstructSettings, file: ParticleFile) -> Budget:
        results, scratch = check_room(run, settings, file), scratch_folder(settings, run.output)
        memory = share_memory(settings, file.particles, run.workers)
        return Budget(run.workers, scratch, memory, (shutil.disk_usage(scratch).free - results) / 2)

    def cache_images(self, halves: list[Particles]) -> None:
        cache_images(halves, self.memory_bytes, self.disk_bytes, self.scratch, self.workers)
