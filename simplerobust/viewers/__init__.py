"""Scipion viewers, which show the figures of `simplerobust.plots`."""

from simplerobust.viewers.cavg import CavgModelViewer, CavgSelectionViewer
from simplerobust.viewers.refine3d import FlexDominantViewer

__all__ = ["CavgModelViewer", "CavgSelectionViewer", "FlexDominantViewer"]
