"""One function per job: settings in, a run folder out. This is the Python API.

Each function takes its settings class and an optional `Progress`, and returns the contents of
``summary.json``. The functions load on first use, so that reading the settings stays instant.
"""

from importlib import import_module
from typing import Any

from simplerobust.core.progress import Progress
from simplerobust.errors import FallbackError, InputError
from simplerobust.jobs.settings import JOBS, DemoSettings, DominantSettings, ReconstructSettings, RefineSettings

__all__ = [
    "DemoSettings",
    "DominantSettings",
    "FallbackError",
    "InputError",
    "Progress",
    "ReconstructSettings",
    "RefineSettings",
]


def __getattr__(name: str) -> Any:
    if name in JOBS:
        return getattr(import_module(f"{__name__}.{name}_job"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
