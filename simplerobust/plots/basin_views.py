"""From which directions each basin's particles are seen."""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from simplerobust.core.imaging.rotations import direction_angles, from_euler
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.core.types import Array
from simplerobust.formats.particles import ANGLES
from simplerobust.formats.star import read_tables
from simplerobust.plots.folder import RunFolder

_MOST_DRAWN, _MOST_VIEWS = 4, 500_000
_CELLS, _RANGE = (6, 12), ((-1, 1), (-180, 180))


def basin_views(run: RunFolder) -> Figure:
    """For each half's largest basins: their share of the particles in cells of equal area."""
    expanded = run.summary["settings"].get("symmetry_expand")
    operators = point_group("C1" if expanded else run.summary["symmetry"]).operators
    angles = read_tables(run.path / "particles.star")["particles"][ANGLES]
    table = run.particles.sample(min(len(angles), _MOST_VIEWS // len(operators)), random_state=0)
    mates = (from_euler(angles.to_numpy(float)[table.index])[:, 2] @ operators).reshape(-1, 3)
    cells = np.c_[np.clip(mates[:, 2], -1, 1), direction_angles(mates)[:, 0]]

    def counts(members: pd.Series) -> Array:
        return np.histogramdd(cells[np.tile(members, len(operators))], _CELLS, _RANGE)[0]

    ranked = sorted(run.basins, key=lambda row: (not row["selected"], -row["view_mass"]))
    halves = [[row for row in ranked if row["half"] == half][:_MOST_DRAWN] for half in (1, 2)]
    figure = Figure((10.7, 5.6), layout="constrained")
    panels = figure.subplots(2, max(map(len, halves)), squeeze=False, sharex=True, sharey=True)
    tilts = np.array([0, 60, 90, 120, 180])
    for half, rows in enumerate(halves, 1):
        own = table["half"] == half
        everything = np.ma.masked_equal(counts(own), 0)
        for panel, row in zip(panels[half - 1], rows, strict=False):
            shares = counts(own & (table["basin"] == row["basin"])) / everything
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
