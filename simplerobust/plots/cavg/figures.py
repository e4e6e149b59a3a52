"""Figures from the folder of a class job, for the viewers."""

from pathlib import Path
from textwrap import fill

import numpy as np
from matplotlib.colors import to_rgb
from matplotlib.figure import Figure

from simplerobust.plots.cavg.selection import COLOURS, KEPT, REJECTED, ranked, threshold_scan
from simplerobust.summary import read_summary

_SIDE, _BORDER, _CAPTION = 96, 3, 32  # pixels


def gallery(folder: Path) -> Figure:
    """Best first, with each class's number, score and reason, and enough pixels to read them."""
    classes = ranked(folder, read_summary(folder), _SIDE)
    columns = max(int(np.ceil(np.sqrt(1.8 * len(classes)))), 4)
    width, height = _SIDE + 2 * _BORDER + 4, _SIDE + 2 * _BORDER + _CAPTION
    sheet = np.full((-(-len(classes) // columns) * height, columns * width, 3), 255, np.uint8)
    figure = Figure((12, 12 * sheet.shape[0] / sheet.shape[1] + 0.4), dpi=1.2 * sheet.shape[1] / 12)
    axes = figure.add_axes((0.005, 0, 0.99, 1 - 0.4 / figure.get_figheight()))
    for at, each in enumerate(classes):
        y, x = at // columns * height, at % columns * width
        frame = sheet[y : y + height - _CAPTION, x : x + width - 4]
        frame[:] = 255 * np.array(to_rgb(KEPT if each["state"] else REJECTED))
        frame[_BORDER:-_BORDER, _BORDER:-_BORDER] = each["picture"][..., None]
        caption = f"{each['class']}: {each['score']:.2f}\n{fill(each['reason'], 22, max_lines=2)}"
        axes.text(x, y + height - _CAPTION + 1, caption, va="top", clip_on=True, fontsize=max(68 / columns, 1))
    axes.imshow(sheet)
    axes.set_axis_off()
    axes.set_title("Classes and their scores, best first; blue ones are kept")
    return figure


def scores(folder: Path) -> Figure:
    summary, figure = read_summary(folder), Figure((8, 4), layout="constrained")
    thresholds, curves = threshold_scan(summary)
    axes = figure.add_subplot()
    for name, shares in curves.items():
        axes.plot(thresholds, 100 * shares, color=COLOURS[name], label=name)
    axes.axvline(summary["threshold"], color="black", linestyle="--", linewidth=1, label="Threshold used")
    axes.set(xlabel="Threshold on the score", ylabel="%", ylim=(-2, 102), title="Threshold scan")
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def confusion(folder: Path) -> Figure:
    metrics, figure = read_summary(folder)["metrics"], Figure((4.6, 4), layout="constrained")
    counts = np.array([[metrics["tp"], metrics["fn"]], [metrics["fp"], metrics["tn"]]])
    axes = figure.add_subplot()
    axes.imshow(counts, cmap="Blues", vmin=0, vmax=2 * counts.max())
    for (row, column), count in np.ndenumerate(counts):
        axes.text(column, row, str(count), ha="center", va="center", fontsize=18)
    axes.set_xticks([0, 1], ["Kept", "Rejected"])
    axes.set_yticks([0, 1], ["Good", "Bad"])
    axes.set(xlabel="Model", ylabel="Manual", title=f"Balanced accuracy {metrics['balanced_accuracy']:.2f}")
    return figure


def _bars(names: list[str], series: dict[str, list[float]], label: str) -> Figure:
    figure = Figure((8, 1 + 0.17 * len(names) * (len(series) + 0.5)), layout="constrained")
    axes, step = figure.add_subplot(), 0.8 / len(series)
    for at, (name, values) in enumerate(series.items()):
        colour = KEPT if at == len(series) - 1 else ("#bbbbbb", "#4d4d4d")[at]
        axes.barh(np.arange(len(names)) - 0.4 + step * (at + 0.5), values, step, label=name, color=colour)
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel=label, ylim=(len(names) - 0.5, -0.5))
    axes.legend(loc="upper left", bbox_to_anchor=(1, 1), frameon=False)
    return figure


def weights(folder: Path) -> Figure:
    summary = read_summary(folder)
    keys = {"Before": "base_weights", "Learned": "weights"}
    series = {title: list(summary[key].values()) for title, key in keys.items() if key in summary}
    return _bars(list(summary["weights"]), series, "Weight")


def datasets(folder: Path) -> Figure:
    rows = read_summary(folder)["datasets"]
    keys = {"Before": "before", "Training": "score", "Held out": "held_out"}
    series = {title: [row[key] or 0 for row in rows] for title, key in keys.items() if key in rows[0]}
    return _bars([row["name"] for row in rows], series, "Score")
