"""The default model: is a class as good as the best of its set, and good at all? See docs/general_model.rst."""

from simplerobust.core.cavg.general.adaptation import Adaptation, adapt
from simplerobust.core.cavg.general.features import FEATURES, Measurements, measure
from simplerobust.core.cavg.general.model import GeneralModel, Verdict

__all__ = ["FEATURES", "Adaptation", "GeneralModel", "Measurements", "Verdict", "adapt", "measure"]
