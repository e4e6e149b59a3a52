"""A viewer is a list of a run's figures and tables, which needs only Tk."""

from __future__ import annotations

import tkinter as tk
import webbrowser
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar

from pyworkflow.protocol import params
from pyworkflow.viewer import DESKTOP_TKINTER, ProtocolViewer, View

from simplerobust.plots.names import REPORT

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Figures = dict[str, Callable[[], "Figure"]]
Tables = dict[str, list[list[str]]]  # header first


class FigureView(View):
    def __init__(self, title: str, figure: Figure, parent: tk.Misc | None) -> None:
        self.title, self.figure, self.parent = title, figure, parent

    def show(self) -> None:
        from matplotlib.backends.backend_tkagg import FigureCanvasTkAgg, NavigationToolbar2Tk

        window = tk.Toplevel(self.parent)
        window.title(self.title)
        canvas = FigureCanvasTkAgg(self.figure, window)
        NavigationToolbar2Tk(canvas, window)
        canvas.get_tk_widget().pack(fill=tk.BOTH, expand=True)
        width, height = self.figure.bbox.size
        scale = min(1, 0.9 * window.winfo_screenwidth() / width, 0.8 * window.winfo_screenheight() / height)
        canvas.get_tk_widget().config(width=scale * width, height=scale * height)


class JobViewer(ProtocolViewer):
    """A subclass names its figures and tables, by title."""

    _environments: ClassVar = [DESKTOP_TKINTER]

    def _figures(self, summary: dict[str, Any]) -> Figures:
        return {}

    def _tables(self, summary: dict[str, Any]) -> Tables:
        return {}

    def _defineParams(self, form: params.Form) -> None:
        form.addSection("Results")
        self._actions: dict[str, Callable[[str], list[View]]] = {}
        summary = self.protocol.getJobSummary()
        form.addParam("verdict", params.LabelParam, label=self.protocol._summary()[0].strip("*"))
        if summary is None:
            return
        entries: dict[str, Callable[[str], list[View]]] = {"Report, in the browser": self._showReport}
        entries |= {title: partial(self._showTable, title, rows) for title, rows in self._tables(summary).items()}
        entries |= {title: partial(self._showFigure, title, draw) for title, draw in self._figures(summary).items()}
        for number, (title, action) in enumerate(entries.items()):
            form.addParam(f"view{number}", params.LabelParam, label=title, important=True)
            self._actions[f"view{number}"] = action

    def _getVisualizeDict(self) -> dict[str, Callable[[str], list[View]]]:
        return self._actions

    def _showReport(self, field: str) -> list[View]:
        report = (self.protocol.getRunFolder() / REPORT).resolve()
        return [] if webbrowser.open(report.as_uri()) else [self.infoMessage(f"No browser was found to open {report}")]

    def _showFigure(self, title: str, draw: Callable[[], Figure], field: str) -> list[View]:
        return [FigureView(title, draw(), self.getTkRoot())]

    def _showTable(self, title: str, rows: list[list[str]], field: str) -> list[View]:
        from pwem.viewers.views import TableView

        return [TableView(rows[0], rows[1:], title=title, height=min(len(rows) - 1, 25), padding=24)]
