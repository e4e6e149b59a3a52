"""Whether a state follows how its particles were imaged."""

import numpy as np
from matplotlib.figure import Figure

from simplerobust.plots.folder import DOMINANT, RunFolder
from simplerobust.plots.states import JUNK, OTHERS

_TITLES = {"optics_group": "Optics group", "micrograph": "Micrograph or stack", "defocus": "Defocus (µm)"}


def shares_by_source(run: RunFolder) -> Figure:
    """Each state's share of the particles, stacked, in bins of optics group, micrograph and defocus."""
    figure, kinds = Figure((10.7, 3.2)), run.summary["dominant"]["shares_by"]
    panels = figure.subplots(1, 3, sharey=True, width_ratios=(2, 4, 3))
    figure.subplots_adjust(0.06, 0.16, 0.86, 0.95, 0.08)
    for panel, (kind, title) in zip(panels, _TITLES.items(), strict=True):
        edges, counts = np.array(kinds[kind]["edges"]), np.array(kinds[kind]["counts"])
        tops, states = np.cumsum(counts, axis=0) / np.maximum(counts.sum(axis=0), 1), len(counts) - 1
        names = [f"state {number + 1}" for number in range(states)] + ["junk or other"]
        colours = [*np.resize([DOMINANT, *OTHERS], states), JUNK]
        for top, name, colour in zip(tops[::-1], names[::-1], colours[::-1], strict=True):
            panel.stairs(100 * top, edges, fill=True, color=colour, label=name)
        panel.set(xlabel=title, xlim=edges[[0, -1]], ylim=(0, 100))
        if kind != "defocus":
            panel.locator_params("x", integer=True, min_n_ticks=1, nbins=6)
    panels[0].set_ylabel("Share of the particles (%)")
    panels[-1].legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure
