"""The buttons beside the forms' fields. Scipion's own mask wizard needs Xmipp."""

from __future__ import annotations

import tempfile
import tkinter as tk
from itertools import islice
from pathlib import Path
from typing import Any, ClassVar

import numpy as np
from pyworkflow.gui import dialog
from pyworkflow.gui.tree import ListTreeProviderString
from pyworkflow.object import String
from pyworkflow.wizard import Wizard

from simplerobust.errors import InputError
from simplerobust.plugin import Plugin
from simplerobust.protocols import CavgQualityAnalyze, CavgQualityApply, CavgQualityLearn, FlexDominantRefine3D
from simplerobust.protocols.classes import averages, listed_classes
from simplerobust.protocols.images import in_mrc_files, listed_volume

_AVERAGED = 300


def _source(protocol: Any, copy: Path) -> dict[str, Any]:
    """The input that best shows the molecule's size."""
    if not isinstance(protocol, FlexDominantRefine3D):
        classes = protocol.inputClasses.get()
        rows = sorted(averages(classes) if classes is not None else [], key=lambda row: -(row.pop or 0))
        if not (rows := [row for row in rows if row.location][:3]):
            raise InputError("Select classes that have average images first.")
        return {"classes": listed_classes(classes, rows, copy)}
    if protocol.evalParamCondition("referenceVolume") and (reference := protocol.referenceVolume.get()) is not None:
        return {"volume": listed_volume(reference, copy)}
    if (particles := protocol.inputParticles.get()) is None or particles.isEmpty():
        raise InputError("Select the particles or the reference first.")
    locations, size = [item.getLocation() for item in islice(particles, _AVERAGED)], particles.getSamplingRate()
    particles.close()
    return {"particles": {"locations": in_mrc_files(locations, copy, size), "pixel_size": size}}


def _preview(protocol: Any) -> tuple[np.ndarray, float, float]:
    """Images, their pixel size, and a first diameter in Å."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "preview.npz")
        Plugin.getEngine().ask("preview", path=path, **_source(protocol, Path(folder, "copy.mrc")))
        with np.load(path) as file:
            return file["images"], float(file["pixel_size"]), float(file["diameter"])


class DiameterDialog(dialog.Dialog):
    def __init__(self, parent: tk.Misc, images: np.ndarray, size: float, diameter: float) -> None:
        self.images, self.pixel_size, self.diameter = images, size, tk.IntVar(parent, round(diameter))
        super().__init__(parent, "Mask diameter")

    def body(self, frame: tk.Frame) -> None:
        from matplotlib.backends.backend_tkagg import FigureCanvasTkAgg
        from matplotlib.figure import Figure
        from matplotlib.patches import Circle

        figure, box = Figure((7.8, 2.7), layout="constrained"), self.images.shape[-1]
        circles = [Circle((box // 2, box // 2), 0, fill=False, color="#d55e00", linewidth=2) for _ in self.images]
        for panel, image, circle in zip(figure.subplots(1, len(circles), squeeze=False)[0], self.images, circles):
            panel.imshow(image, "gray", origin="lower", interpolation="bilinear")
            panel.set_axis_off()
            panel.add_artist(circle)
        canvas, field = FigureCanvasTkAgg(figure, frame), box * self.pixel_size

        def redraw(*_: object) -> None:
            for circle in circles:
                circle.set_radius(self.diameter.get() / self.pixel_size / 2)
            canvas.draw_idle()

        canvas.get_tk_widget().pack(fill=tk.BOTH, expand=True)
        label = "Diameter (Å): the circle should hold the whole molecule, in all its states"
        limits = {"from_": max(10, np.ceil(field / 10)), "to": int(field)}
        tk.Scale(frame, label=label, variable=self.diameter, command=redraw, orient="horizontal", **limits).pack(
            fill="x"
        )
        redraw()


class SimplerobustDiameterWizard(Wizard):
    _targets: ClassVar = [
        (protocol, ["maskDiameter"]) for protocol in (FlexDominantRefine3D, CavgQualityApply, CavgQualityAnalyze)
    ]

    def show(self, form: Any, *params: object) -> None:
        try:
            images, size, diameter = _preview(form.protocol)
            diameter = form.protocol._fields.shown(form.protocol).get("mask_diameter", diameter)
        except InputError as error:
            form.showError(form.protocol._fields.reworded(str(error)))
            return
        window = DiameterDialog(form.root, images, size, diameter)
        if window.resultYes():
            form.setVar("maskDiameter", window.diameter.get())


class SimplerobustPresetWizard(Wizard):
    """The form keeps a preset's name, not its place in a list that promotions change."""

    _targets: ClassVar = [
        (protocol, ["model"]) for protocol in (CavgQualityApply, CavgQualityAnalyze, CavgQualityLearn)
    ]

    def show(self, form: Any, *params: object) -> None:
        try:
            names = ListTreeProviderString([String(name) for name in Plugin.getEngine().ask("presets")])
        except InputError as error:
            form.showError(str(error))
            return
        window = dialog.ListDialog(form.root, "Presets", names, "Built-in and promoted models", selectmode="browse")
        if window.resultYes() and window.values:
            form.setVar("model", window.values[0].get())
