"""What the plugin may ask. Arguments and results are plain JSON, and `settings` are the keywords of a job's."""

from pathlib import Path
from typing import Any

from simplerobust import jobs
from simplerobust.errors import ChangedError, InputError
lazy from simplerobust.cli.scipion.preview import write_preview
lazy from simplerobust.core.imaging.symmetry import point_group
lazy from simplerobust.formats.cavg.models import load_model
lazy from simplerobust.formats.scipion.classes import overruled, write_classes
lazy from simplerobust.formats.scipion.images import write_volume
lazy from simplerobust.formats.scipion.particles import write_particles
lazy from simplerobust.formats.scipion.results import write_results
lazy from simplerobust.plots import viewing

type Json = dict[str, Any]


def check(job: str, settings: Json, classes: Json | None = None) -> None:
    """Refuse what can be told from a form, before its inputs are converted."""
    checked = jobs.ALL_JOBS[job](**settings)
    if "symmetry" in settings:
        point_group(settings["symmetry"])
    if "model" in settings:
        load_model(settings["model"])
    if classes is not None:
        overruled(settings, classes)
    if isinstance(checked, jobs.CavgPromoteSettings) and checked.name in presets() and not checked.replace:
        raise InputError(f"There is a preset {checked.name} already: choose another --name, or set --replace.")


def run(
    job: str, settings: Json, progress: jobs.Progress, *, particles: Json | None = None, volumes: Json | None = None,
    classes: Json | None = None,
) -> None:  # fmt: skip
    """Convert the sets to the files that `settings` name, and run the job: a 3D one from its checkpoint if it can."""
    check(job, settings, classes)
    work = getattr(jobs, job)
    declared: Any = jobs.ALL_JOBS[job]
    if classes is not None:
        settings = settings | overruled(settings, classes) | write_classes(Path(settings["classes"]), classes)
    if particles is None:
        work(declared(**settings, overwrite=True), progress)
        return
    for name, volume in (volumes or {}).items():
        write_volume(Path(settings[name]), name, **volume)
    write_particles(Path(settings["particles"]), particles)
    try:
        work(declared(**settings, resume=True), progress)
    except ChangedError as change:
        progress.note(f"Starting afresh. {change}")
        work(declared(**settings, overwrite=True), progress)
    write_results(Path(particles["results"]), Path(settings["output"]), particles["pixel_size"])


def presets() -> list[str]:
    return jobs.preset_names()


def preview(path: str, **source: Json) -> None:
    write_preview(Path(path), **source)


def views(folder: str) -> Json:
    return {"tables": viewing.tables(Path(folder)), "figures": list(viewing.figures(Path(folder)))}


def figure(folder: str, title: str, path: str) -> None:
    drawn = viewing.figures(Path(folder))[title]()
    drawn.savefig(path, dpi=max(drawn.dpi, 150), pil_kwargs={"compress_level": 1})
