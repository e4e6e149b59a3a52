"""One function per job: settings in, a run folder out. This is the Python API.

Each function takes its settings class and an optional `Progress`, and returns the contents of
``summary.json``. The functions load on first use, so that reading the settings stays instant.
"""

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
lazy from simplerobust.jobs.cavg.analyze_job import cavg_analyze
lazy from simplerobust.jobs.cavg.apply_job import cavg_apply
lazy from simplerobust.jobs.cavg.learn_job import cavg_learn
lazy from simplerobust.jobs.cavg.promote_job import cavg_promote
lazy from simplerobust.jobs.demo_job import demo
lazy from simplerobust.jobs.dominant_job import dominant
lazy from simplerobust.jobs.reconstruct_job import reconstruct
lazy from simplerobust.jobs.refine_job import refine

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
    "cavg_analyze",
    "cavg_apply",
    "cavg_learn",
    "cavg_promote",
    "demo",
    "dominant",
    "preset_names",
    "reconstruct",
    "refine",
]
