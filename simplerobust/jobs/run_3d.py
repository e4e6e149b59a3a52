"""What the 3D jobs' runs have in common."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from simplerobust.core.progress import Progress
from simplerobust.jobs.compute.start import started
from simplerobust.jobs.run import Run, running
from simplerobust.jobs.settings import DemoSettings, ReconstructSettings
from simplerobust.plots.concerns import concerns, is_trusted
from simplerobust.plots.methods import methods
from simplerobust.plots.report import write_report
from simplerobust.plots.verdict import verdict


@contextmanager
def running_3d(job: str, settings: ReconstructSettings | DemoSettings, progress: Progress | None) -> Iterator[Run]:
    with running(job, settings, progress, write_report, partial(started, settings, settings.output)) as run:
        yield run
        run.summary |= {"trusted": is_trusted(run.summary), "concerns": concerns(run.summary)}
        run.summary["verdict"] = verdict(run.summary)
        run.summary["methods"] = methods(run.summary)
