"""Figures of the conformational landscape."""

import numpy as np
from matplotlib.figure import Figure

from simplerobust.plots.folder import DOMINANT, RunFolder

OTHERS = ["#0072b2", "#009e73", "#cc79a7", "#e6c700", "#56b4e9", "#8c6d31", "#7570b3"]
JUNK = "#aaaaaa"
_MOST_DRAWN = 8


def basins(run: RunFolder) -> Figure:
    """For each half: the particles along the strongest modes, coloured by basin, and the basins' masses."""
    figure = Figure((10.7, 6.4))
    panels = np.asarray(figure.subplots(2, 2, width_ratios=(3, 2)))
    figure.subplots_adjust(0.07, 0.08, 0.98, 0.95, 0.2, 0.38)
    for half, (landscape, masses) in enumerate(panels, 1):
        table = run.particles[run.particles["half"] == half]
        rows = sorted(
            (row for row in run.basins if row["half"] == half), key=lambda row: (not row["selected"], -row["view_mass"])
        )
        rows = rows[:_MOST_DRAWN]
        others = iter(OTHERS)
        colours = [DOMINANT if row["selected"] else next(others) if row["basin"] else JUNK for row in rows]
        names = [f"basin {row['basin']}" if row["basin"] else "junk" for row in rows]
        limits = np.quantile(table["raw_z1"], [0.002, 0.998])
        if "raw_z2" in table and table["raw_z2"].notna().all():
            sample = table.sample(min(len(table), 4000), random_state=0)
            for row, colour in zip(rows, colours, strict=True):
                members = sample[sample["basin"] == row["basin"]]
                landscape.plot(members["raw_z1"], members["raw_z2"], ".", color=colour, markersize=2.5, alpha=0.6)
            landscape.set(ylabel="Mode 2", ylim=1.2 * np.quantile(table["raw_z2"], [0.002, 0.998]))
        else:
            groups = [table["raw_z1"][table["basin"] == row["basin"]] for row in rows]
            landscape.hist(groups, 60, range=limits, stacked=True, histtype="stepfilled", color=colours)
            landscape.set(ylabel="Particles")
        landscape.set(
            xlim=limits + 0.05 * np.ptp(limits) * np.array([-1, 1]),
            xlabel="Contrast" if run.summary["dominant"].get("only_junk") else "Mode 1",
            title=f"Half {half}: particles",
        )
        places = np.arange(len(rows))
        masses.bar(
            places - 0.2,
            [row["raw_fraction"] for row in rows],
            0.38,
            color="white",
            edgecolor=colours,
            hatch="///",
            label="raw",
        )
        masses.bar(places + 0.2, [row["view_fraction"] for row in rows], 0.38, color=colours, label="view-balanced")
        masses.set_xticks(places, names if len(rows) < 6 else [name.split()[-1] for name in names])
        masses.set(ylim=(0, 1.15), ylabel="Share", title=f"Half {half}: mass")
        masses.legend(loc="upper right", frameon=False, fontsize=9, ncols=2)
    return figure
