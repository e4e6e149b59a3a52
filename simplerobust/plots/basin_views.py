"""From which directions each basin's particles are seen."""

import numpy as np
from matplotlib.figure import Figure

from simplerobust.plots.folder import RunFolder

_MOST_DRAWN = 4


def basin_views(run: RunFolder) -> Figure:
    """For each half's largest basins: their share of the particles in cells of equal area."""
    ranked = sorted(run.basins, key=lambda row: (not row["selected"], -row["view_mass"]))
    halves = [[row for row in ranked if row["half"] == half][:_MOST_DRAWN] for half in (1, 2)]
    figure = Figure((10.7, 5.6), layout="constrained")
    panels = figure.subplots(2, max(map(len, halves)), squeeze=False, sharex=True, sharey=True)
    tilts = np.array([0, 60, 90, 120, 180])
    for half, rows in enumerate(halves, 1):
        everything = np.sum([row["view_counts"] for row in run.basins if row["half"] == half], axis=0)
        for panel, row in zip(panels[half - 1], rows, strict=False):
            shares = row["view_counts"] / np.ma.masked_equal(everything, 0)
            image = panel.imshow(shares, vmin=0, vmax=1, extent=(-180, 180, -1, 1), origin="lower", aspect="auto")
            name = f"basin {row['basin']}" + " (largest)" * row["selected"] if row["basin"] else "junk"
            panel.set(title=f"Half {half}, {name}", xticks=range(-180, 181, 90))
            panel.set_yticks(np.cos(np.deg2rad(tilts)), tilts)
        for panel in panels[half - 1, len(rows) :]:
            panel.set_axis_off()
    figure.supxlabel("rot (°)", fontsize="medium")
    figure.supylabel("tilt (°)", fontsize="medium")
    figure.colorbar(image, ax=panels, label="Share of the particles with that view (white: none)")
    return figure
