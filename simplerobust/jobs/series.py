"""Series of maps along the modes."""

import numpy as np

from simplerobust.core.flex.landscape import Landscape
from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.particles import Particles
from simplerobust.formats.mrc import write_mrc
from simplerobust.jobs.run import Run


def write_series(run: Run, landscapes: list[Landscape], particles: Particles, frames: int) -> None:
    """Half 1's denoised map along each of its modes, over the central 96% of its particles."""
    model = landscapes[0].deformation if landscapes else None
    if model is None:
        run.note("No mode stands above the noise, so --mode-series wrote nothing.")
        return
    points, box = landscapes[0].coordinates, min(particles.box, 2 * len(model.mean))
    for mode, (low, high) in enumerate(np.quantile(points, [0.02, 0.98], axis=0).T):
        place = points.mean(axis=0)
        for frame, value in enumerate(np.linspace(low, high, frames), 1):
            place[mode] = value
            volume = resampled(model.mean + model.change(place), box)
            label = f"linear model of half 1, mode {mode + 1} at {value:.2f}"
            write_mrc(
                run.staging / f"mode{mode + 1}_frame{frame:02d}.mrc", volume, particles.field_angstrom / box, label
            )
    script = "".join(f"open mode{mode + 1}_frame*.mrc vseries true\n" for mode in range(points.shape[1]))
    (run.staging / "modes.cxc").write_text(script, encoding="utf-8")
