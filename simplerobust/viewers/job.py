"""The viewer is a list of the tables and figures that the engine makes of a run. It needs only Tk."""

from __future__ import annotations

import tempfile
import tkinter as tk
import webbrowser
from functools import partial
from pathlib import Path
from typing import Any, Callable, ClassVar

import numpy as np
from PIL import Image
from pyworkflow.protocol import params
from pyworkflow.viewer import DESKTOP_TKINTER, ProtocolViewer, View

from simplerobust import protocols
from simplerobust.errors import InputError
from simplerobust.plugin import Plugin
from simplerobust.summary import REPORT

_SHRINK = 1.5  # figures come with more pixels than a window shows at first, to zoom into


class PictureView(View):
    def __init__(self, title: str, pixels: np.ndarray, parent: tk.Misc | None) -> None:
        self.title, self.pixels, self.parent = title, pixels, parent

    def show(self) -> None:
        from matplotlib.backends.backend_tkagg import FigureCanvasTkAgg, NavigationToolbar2Tk
        from matplotlib.figure import Figure

        window, figure = tk.Toplevel(self.parent), Figure()
        window.title(self.title)
        axes = figure.add_axes((0, 0, 1, 1))
        axes.imshow(self.pixels)
        axes.set_axis_off()
        canvas = FigureCanvasTkAgg(figure, window)
        NavigationToolbar2Tk(canvas, window)
        canvas.get_tk_widget().pack(fill=tk.BOTH, expand=True)
        height, width = self.pixels.shape[:2]
        scale = min(1 / _SHRINK, 0.9 * window.winfo_screenwidth() / width, 0.8 * window.winfo_screenheight() / height)
        canvas.get_tk_widget().config(width=scale * width, height=scale * height)


class SimplerobustViewer(ProtocolViewer):
    _label = "results"
    _environments: ClassVar = [DESKTOP_TKINTER]
    _targets: ClassVar = [getattr(protocols, name) for name in protocols.__all__]

    def _ask(self, name: str, **arguments: Any) -> Any:
        return Plugin.getEngine().ask(name, folder=self.protocol.getRunFolder(), **arguments)

    def _defineParams(self, form: params.Form) -> None:
        form.addSection("Results")
        self._actions: dict[str, Callable[[str], list[View]]] = {}
        form.addParam("verdict", params.LabelParam, label=self.protocol._summary()[0].strip("*"))
        if self.protocol.getJobSummary() is None:
            return
        entries: dict[str, Callable[[str], list[View]]] = {"Report, in the browser": self._showReport}
        try:
            views = self._ask("views")
            entries.update({title: partial(self._showTable, title, rows) for title, rows in views["tables"].items()})
            entries.update({title: partial(self._showFigure, title) for title in views["figures"]})
        except InputError as error:
            entries["Why are there no figures?"] = partial(self._showText, str(error))
        for number, (title, action) in enumerate(entries.items()):
            form.addParam(f"view{number}", params.LabelParam, label=title, important=True)
            self._actions[f"view{number}"] = action

    def _getVisualizeDict(self) -> dict[str, Callable[[str], list[View]]]:
        return self._actions

    def _showText(self, text: str, field: str) -> list[View]:
        return [self.infoMessage(text)]

    def _showReport(self, field: str) -> list[View]:
        report = (self.protocol.getRunFolder() / REPORT).resolve()
        return [] if webbrowser.open(report.as_uri()) else [self.infoMessage(f"No browser was found to open {report}")]

    def _showFigure(self, title: str, field: str) -> list[View]:
        with tempfile.TemporaryDirectory() as folder:
            self._ask("figure", title=title, path=(path := Path(folder, "figure.png")))
            with Image.open(path) as picture:
                return [PictureView(title, np.array(picture), self.getTkRoot())]

    def _showTable(self, title: str, rows: list[list[str]], field: str) -> list[View]:
        from pwem.viewers.views import TableView

        return [TableView(rows[0], rows[1:], title=title, height=min(len(rows) - 1, 25), padding=24)]
