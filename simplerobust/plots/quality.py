"""Figures of a map's quality: by place, by direction, and its fall with resolution."""

from functools import partial

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import ndimage

from simplerobust.core.imaging.volumes import resampled
from simplerobust.core.types import Array
from simplerobust.plots.folder import RunFolder
from simplerobust.plots.maps import resolution_axis, sphere_image

_FEWEST_VOXELS = 112  # across a rendering
_LEVEL = 0.3  # of the highest density
_COLOURS = "coolwarm"


def _surface(density: Array, level: float) -> tuple[Array, Array]:
    """Down the first axis: the depth at which `density` first passes `level`, or NaN; and the light it reflects."""
    first = np.maximum((density > level).argmax(axis=0), 1)
    rows, columns = np.indices(first.shape)
    before, after = density[first - 1, rows, columns], density[first, rows, columns]
    rise = np.where((before <= level) & (after > level), after - before, np.inf)
    depth = np.where(after > level, first - (after - level) / rise, np.nan)
    points = np.array([np.nan_to_num(depth), rows, columns])
    sample = partial(ndimage.map_coordinates, density, order=1)
    normal = np.array([sample(points + step) - sample(points - step) for step in np.eye(3)[..., None, None]])
    facing = np.tensordot([0.87, -0.38, 0.3], normal, 1) / (np.linalg.norm(normal, axis=0) + 1e-30)
    return depth, (0.3 + 0.7 * np.clip(facing, 0, 1)) * (1.15 - 0.45 * points[0] / len(density))


def _draw_views(panels: list[Axes], run: RunFolder, name: str, scale: Normalize) -> None:
    """Three views of the surface, and a central section."""
    density, resolution = run.volume(f"{name}_local_filtered"), run.volume(f"{name}_local_resolution")
    box, step = len(density), max(1, len(density) // 64)
    density *= resolution > 0
    density = resampled(density, max(box, _FEWEST_VOXELS))
    level, size = _LEVEL * np.quantile(density[::step, ::step, ::step], 0.9995), len(density)
    voxel = np.clip(np.rint((np.arange(size) - size // 2) * box / size).astype(int) + box // 2, 0, box - 1)
    pictures = []
    for axes in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):  # towards the viewer, up and right, which keeps the hand
        depth, light = _surface(density.transpose(axes)[::-1], level)
        front = voxel[size - 1 - np.rint(np.nan_to_num(depth)).astype(int).clip(0, size - 1)]
        values = resolution.transpose(axes)[front, voxel[:, None], voxel]
        pictures.append((values, light, np.isfinite(depth), f"down {'zyx'[axes[0]]}"))
    section = density[size // 2] > level
    pictures.append((resolution[box // 2][np.ix_(voxel, voxel)], np.ones(section.shape), section, "central section"))
    reach = max(np.abs(np.argwhere(shown) - size // 2).max(initial=4) for _, _, shown, _ in pictures) + 2
    for panel, (values, light, shown, title) in zip(panels, pictures, strict=True):
        colours = np.clip(colormaps[_COLOURS](scale(values))[..., :3] * light[..., None], 0, 1)
        panel.imshow(np.where(shown[..., None], colours, 1), origin="lower", interpolation="bilinear")
        limits = size // 2 - reach, size // 2 + reach
        panel.set(xlim=limits, ylim=limits)
        panel.text(0.5, 0, title, transform=panel.transAxes, ha="center", va="top", color="#555555")
        panel.set_axis_off()


def local_resolution(run: RunFolder) -> Figure:
    """The surface of each locally filtered map, coloured by local resolution."""
    maps = run.maps
    best = min(each.figures["local_resolution"]["best"] for each in maps)
    worst = max(each.figures["local_resolution"]["worst"] for each in maps)
    scale, figure = Normalize(best, max(worst, 1.2 * best)), Figure((10.7, 2.75 * len(maps)))
    rows = np.asarray(figure.subplots(len(maps), 4, squeeze=False))
    figure.subplots_adjust(0.03, 0.08 / len(maps), 0.9, 1, 0.02, 0.1)
    for panels, each in zip(rows, maps, strict=True):
        _draw_views(panels, run, each.name, scale)
        panels[0].text(0, 0.5, each.title, transform=panels[0].transAxes, rotation=90, ha="right", va="center", size=12)
    figure.colorbar(
        ScalarMappable(scale, _COLOURS), figure.add_axes((0.91, 0.12, 0.015, 0.76)), label="Local resolution (Å)"
    )
    return figure


def guinier_and_directions(run: RunFolder) -> Figure:
    """The Guinier plot and the range of conical FSC curves of each map, and the last one's resolution by direction."""
    figure = Figure((10.7, 3.4))
    guinier, curves, sphere = (
        figure.add_axes((left, 0.16, width, 0.74)) for left, width in ((0.06, 0.23), (0.36, 0.23), (0.665, 0.3))
    )
    for each in run.maps:
        fit, cones = each.figures["guinier"], each.figures["directional"]
        squares = (np.arange(len(fit["log_amplitude"])) / run.field_angstrom) ** 2
        label = f"{each.title}, B = {each.figures['bfactor']:.0f} Å²"
        guinier.plot(squares[1:], fit["log_amplitude"][1:], color=each.colour, label=label)
        if fit["line"]:
            ends = squares[[fit["first_shell"], fit["last_shell"]]]
            guinier.plot(ends, np.polyval(fit["line"], ends), "--", color=each.colour)
        shells = range(len(cones["lowest_fsc"]))
        curves.fill_between(shells, cones["lowest_fsc"], cones["highest_fsc"], color=each.colour, alpha=0.25, lw=0)
        curves.plot(each.figures["fsc"], color=each.colour)
    guinier.set(xlabel="1 / resolution² (Å⁻²)", ylabel="ln amplitude", title="Guinier plot")
    guinier.locator_params(nbins=4)
    guinier.legend(loc="upper right", frameon=False, fontsize=9)
    resolution_axis(curves, run, 4)
    curves.set_title("Worst to best direction")
    low, high = cones["best"], max(cones["worst"], 1.5 * cones["best"])
    sphere_image(sphere, cones["resolution"], "Resolution (Å)", cmap=_COLOURS, vmin=low, vmax=high)
    sphere.set_title(f"{each.title} map by direction")
    return figure
