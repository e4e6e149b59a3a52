"""The buttons beside the forms' fields. Scipion's own mask wizard needs Xmipp."""

from __future__ import annotations

import tkinter as tk
from itertools import islice
from typing import Any, ClassVar

import numpy as np
from pyworkflow.gui import dialog
from pyworkflow.gui.tree import ListTreeProviderString
from pyworkflow.object import String
from pyworkflow.wizard import Wizard

from simplerobust import jobs
from simplerobust.core.types import Array
from simplerobust.errors import InputError
from simplerobust.protocols import CavgQualityAnalyze, CavgQualityApply, CavgQualityLearn, FlexDominantRefine3D
from simplerobust.protocols.classes import averages, pixel_size

_AVERAGED = 300


def _preview(protocol: Any) -> tuple[list[Array], float, float]:
    """Images that show the molecule's size, their pixel size, and a first diameter in Å."""
    from simplerobust.core.imaging.masks import estimate_diameter, is_inverted
    from simplerobust.protocols.images import read_image, read_volume

    if not isinstance(protocol, FlexDominantRefine3D):
        classes = protocol.inputClasses.get()
        rows = sorted(averages(classes) if classes is not None else [], key=lambda row: -(row.pop or 0))
        if not (images := [read_image(location) for location in [row.location for row in rows if row.location][:3]]):
            raise InputError("Select classes that have average images first.")
        size = pixel_size(classes, len(images[0]))
    elif protocol.evalParamCondition("referenceVolume") and (reference := protocol.referenceVolume.get()) is not None:
        volume, size = read_volume(reference), reference.getSamplingRate()
        volume = -volume if is_inverted(volume) else volume
        return [volume.sum(axis) for axis in range(3)], size, estimate_diameter(volume) * len(volume) * size
    elif (particles := protocol.inputParticles.get()) is not None and not particles.isEmpty():
        images = [np.mean([read_image(item.getLocation()) for item in islice(particles, _AVERAGED)], axis=0)]
        size = particles.getSamplingRate()
        particles.close()
    else:
        raise InputError("Select the particles or the reference first.")
    return images, size, 0.8 * len(images[0]) * size


class DiameterDialog(dialog.Dialog):
    def __init__(self, parent: tk.Misc, images: list[Array], size: float, diameter: float) -> None:
        self.images, self.pixel_size, self.diameter = images, size, tk.IntVar(parent, round(diameter))
        super().__init__(parent, "Mask diameter")

    def body(self, frame: tk.Frame) -> None:
        from matplotlib.backends.backend_tkagg import FigureCanvasTkAgg

        from simplerobust.plots.diameter import mask_preview

        figure, set_diameter = mask_preview(self.images, self.pixel_size)
        canvas, field = FigureCanvasTkAgg(figure, frame), len(self.images[0]) * self.pixel_size

        def redraw(*_: object) -> None:
            set_diameter(self.diameter.get())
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
        names = ListTreeProviderString([String(name) for name in jobs.preset_names()])
        window = dialog.ListDialog(form.root, "Presets", names, "Built-in and promoted models", selectmode="browse")
        if window.resultYes() and window.values:
            form.setVar("model", window.values[0].get())
