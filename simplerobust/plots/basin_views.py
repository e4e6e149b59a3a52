"""From which directions each basin's particles are seen."""

import numpy as np
from matplotlib.figure import Figure

from simplerobust.core.imaging.rotations import direction_angles, from_euler
from simplerobust.core.imaging.symmetry import point_group
from simplerobust.formats.particles import ANGLES
from simplerobust.formats.star import read_tables
from simplerobust.plots.folder import RunFolder

_MOST_DRAWN = 4
_CELLS, _RANGE = (6, 12), ((-1, 1), (-180, 180))


def basin_views(run: RunFolder) -> Figure:
    """For each half's largest basins: their share of the particles in cells of equal area."""
    directions = from_euler(read_tables(run.path / "particles.star")["particles"][ANGLES].to_numpy(float))[:, 2]
    expanded = run.summary["settings"].get("symmetry_expand")
    operators = point_group("C1" if expanded else run.summary["symmetry"]).operators

    def counts(members: np.ndarray) -> np.ndarray:
        mates = (directions[members] @ operator for operator in operators)
        return sum(
            np.histogram2d(np.clip(mate[:, 2], -1, 1), direction_angles(mate)[:, 0], _CELLS, _RANGE)[0]
            for mate in mates
        )  # type: ignore[return-value]

    ranked = sorted(run.basins, key=lambda row: (not row["selected"], -row["view_mass"]))
    halves = [[row for row in ranked if row["half"] == half][:_MOST_DRAWN] for half in (1, 2)]
    figure = Figure((10.7, 5.6), layout="constrained")
    panels = figure.subplots(2, max(map(len, halves)), squeeze=False, sharex=True, sharey=True)
    tilts = np.array([0, 60, 90, 120, 180])
    for half, rows in enumerate(halves, 1):
        own = (run.particles["half"] == half).to_numpy()
        everything = np.ma.masked_equal(counts(own), 0)
        for panel, row in zip(panels[half - 1], rows, strict=False):
            shares = counts(own & (run.particles["basin"] == row["basin"]).to_numpy()) / everything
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
