"""One function per job: settings in, a run folder out. This is the Python API.

Each function takes its settings class and an optional `Progress`, and returns the contents of
``summary.json``. The functions load on first use, so that reading the settings stays instant.
"""

from importlib import import_module
from typing import Any

from simplerobust.core.progress import Progress
from simplerobust.errors import ChangedError, FallbackError, InputError
from simplerobust.formats.cavg.catalogue import preset_names
from simplerobust.jobs.cavg.settings import (
    CLASS_JOBS,
    CavgAnalyzeSettings,
    CavgApplySettings,
    CavgLearnSettings,
    CavgPromoteSettings,
)
from simplerobust.jobs.settings import JOBS, DemoSettings, DominantSettings, ReconstructSettings, RefineSettings

ALL_JOBS = JOBS | CLASS_JOBS

__all__ = [
    "ALL_JOBS",
    "CavgAnalyzeSettings",
    "CavgApplySettings",
    "CavgLearnSettings",
    "CavgPromoteSettings",
    "ChangedError",
    "DemoSettings",
    "DominantSettings",
    "FallbackError",
    "InputError",
    "Progress",
    "ReconstructSettings",
    "RefineSettings",
    "preset_names",
]


def __getattr__(name: str) -> Any:
    if name in ALL_JOBS:
        return getattr(import_module(f"{__name__}.{name.replace('_', '.')}_job"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
