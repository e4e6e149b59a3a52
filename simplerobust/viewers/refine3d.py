"""The viewer of the 3D protocol."""

from __future__ import annotations

from typing import Any, ClassVar

from simplerobust.protocols import FlexDominantRefine3D
from simplerobust.viewers.base import Figures, JobViewer, Tables


class FlexDominantViewer(JobViewer):
    _label = "dominant-state viewer"
    _targets: ClassVar = [FlexDominantRefine3D]

    def _figures(self, summary: dict[str, Any]) -> Figures:
        from simplerobust.plots.folder import RunFolder
        from simplerobust.plots.report import figures

        return figures(RunFolder(self.protocol.getRunFolder()))

    def _tables(self, summary: dict[str, Any]) -> Tables:
        if not (basins := summary.get("dominant", {}).get("basins")):
            return {}
        header = ["Half", "Basin", "Largest", "Particles", "Raw share", "View-balanced share", "Views occupied"]
        rows = [
            [
                str(row["half"]),
                str(row["basin"] or "junk"),
                "yes" * row["selected"],
                f"{row['raw_mass']:.0f}",
                f"{row['raw_fraction']:.1%}",
                f"{row['view_fraction']:.1%}",
                f"{row['occupied_view_fraction']:.0%}",
            ]
            for row in basins
        ]
        return {"Table of basins": [header, *rows]}
