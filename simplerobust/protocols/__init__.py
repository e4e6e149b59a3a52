"""Scipion protocols: a form to settings, and Scipion's sets to and from the engine."""

from simplerobust.protocols.cavg_analyze import CavgQualityAnalyze
from simplerobust.protocols.cavg_apply import CavgQualityApply
from simplerobust.protocols.cavg_learn import CavgQualityLearn
from simplerobust.protocols.cavg_promote import CavgQualityPromote
from simplerobust.protocols.refine3d import FlexDominantRefine3D

__all__ = ["CavgQualityAnalyze", "CavgQualityApply", "CavgQualityLearn", "CavgQualityPromote", "FlexDominantRefine3D"]
