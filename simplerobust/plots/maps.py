"""Figures of maps and of how they were obtained."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from simplerobust.core.types import Array
from simplerobust.plots.folder import DOMINANT, STANDARD, RunFolder


def _slab(volume: Array, axis: int, centre: int) -> Array:
    return volume.take(range(max(0, centre - 1), min(len(volume), centre + 2)), axis).mean(axis)


def slices(run: RunFolder) -> Figure:
    """Three slabs of each map; with a dominant state they pass through its largest difference from the standard map."""
    volumes = {run.maps[0].title: run.volume("map")}
    centre = np.full(3, run.summary["box"] // 2)
    compared = len(run.maps) == 2
    if compared:
        volumes["Dominant"] = run.volume("dominant")
    if "truth" in run.summary:
        truth = run.volume("truth")
        volumes["Truth"] = truth * volumes["Standard"].std() / truth.std()
    if compared:
        difference = volumes["Dominant − standard"] = volumes["Dominant"] - volumes["Standard"]
        energy = np.square(difference, dtype=float) ** 2
        centre = np.array(
            [np.convolve(energy.sum(axis=others), np.ones(5), "same").argmax() for others in ((1, 2), (0, 2), (0, 1))]
        )
    high = np.quantile(volumes[run.maps[0].title][::2, ::2, ::2], 0.9995)
    shape = (3, len(volumes)) if len(volumes) > 1 else (1, 3)
    figure = Figure((2.6 * shape[1] + 0.3, 2.6 * shape[0] + 0.3))
    panels = figure.subplots(*shape, squeeze=False).reshape(3, -1)
    figure.subplots_adjust(
        0.04, 0.01, 0.995, 1 - 0.3 / figure.get_figheight(), 0.12 if len(volumes) == 1 else 0.03, 0.03
    )
    for column, (name, volume) in enumerate(volumes.items()):
        colours, low, top = ("RdBu_r", -high / 2, high / 2) if "−" in name else ("gray", -0.2 * high, high)
        for axis, panel in enumerate(panels[:, column]):
            panel.imshow(
                _slab(volume, axis, centre[axis]), colours, vmin=low, vmax=top, origin="lower", interpolation="bilinear"
            )
            panel.set(xticks=[], yticks=[], title=name if axis == 0 or len(volumes) == 1 else "")
            panel.set_ylabel(f"{'zyx'[axis]} = {centre[axis]}" if column == 0 else "")
    return figure


def resolution_axis(panel: Axes, run: RunFolder, count: int) -> None:
    """Dress a panel of FSC curves, drawn against the shell."""
    ticks = np.linspace(0, run.summary["box"] // 2, count + 1)[1:]
    panel.axhline(0.143, color="#999999", linewidth=0.8)
    panel.set_xticks(ticks, [f"{run.field_angstrom / shell:.1f}" for shell in ticks])
    panel.set(xlim=(0, ticks[-1]), ylim=(-0.1, 1.05), xlabel="Resolution (Å)", ylabel="FSC")


def sphere_image(panel: Axes, values: Array, label: str, **colours: Any) -> None:
    """Values in cells of equal area, by cos(tilt) and rot."""
    image = panel.imshow(values, extent=(-180, 180, -1, 1), origin="lower", aspect="auto", **colours)
    tilts = np.array([0, 45, 70, 90, 110, 135, 180])
    panel.set_yticks(np.cos(np.deg2rad(tilts)), tilts)
    panel.set(xticks=range(-180, 181, 90), xlabel="rot (°)", ylabel="tilt (°)")
    assert panel.figure is not None
    panel.figure.colorbar(image, ax=panel, label=label)


def fsc_and_views(run: RunFolder) -> Figure:
    figure = Figure((10.7, 3.7))
    curves, views = figure.add_axes((0.06, 0.15, 0.4, 0.76)), figure.add_axes((0.55, 0.15, 0.43, 0.76))
    for each in run.maps:
        for key, kind, style in (("fsc", "mask-corrected", "-"), ("fsc_unmasked", "unmasked", ":")):
            curves.plot(each.figures[key], style, color=each.colour, label=f"{each.title}, {kind}")
    resolution_axis(curves, run, 6)
    curves.set_title("Half-map correlation")
    curves.legend(loc="lower left", bbox_to_anchor=(0, 0.22), frameon=False, fontsize=9)
    sphere_image(views, run.summary["view_counts"], "Particles per cell of equal area", cmap="viridis", vmin=0)
    views.set_title("Viewing directions")
    return figure


def convergence(run: RunFolder) -> Figure:
    rounds = run.summary["rounds"]
    numbers = [entry["number"] for entry in rounds]
    figure = Figure((10.7, 2.9))
    resolution, angles = figure.add_subplot(1, 2, 1), figure.add_subplot(1, 2, 2)
    figure.subplots_adjust(0.06, 0.18, 0.98, 0.95, 0.2)
    resolution.plot(numbers, [entry["resolution_angstrom"] for entry in rounds], color=STANDARD)
    for kind, colour in (("standard", STANDARD), ("dominant", DOMINANT)):
        if points := [
            (entry["number"], entry["resolution_angstrom"]) for entry in rounds if entry["reference"] == kind
        ]:
            resolution.plot(*np.transpose(points), "o", color=colour, label=f"aligned to the {kind} map")
    for key, label in (("turn_degrees", "median change"), ("accuracy_degrees", "median uncertainty")):
        # A first global round has no earlier pose to change from.
        angles.plot(numbers, [entry[key] if entry[key] < 180 else np.nan for entry in rounds], "o-", label=label)
    for panel, label in ((resolution, "Resolution (Å)"), (angles, "Orientation (°)")):
        panel.set(xlabel="Round", ylabel=label, ylim=(0, 1.25 * panel.get_ylim()[1]))
        panel.xaxis.set_major_locator(MaxNLocator(integer=True))
        panel.legend(loc="upper right", frameon=False, fontsize=9)
    return figure
