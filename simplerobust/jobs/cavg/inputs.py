"""A class job's input: the classes, with what the user and the particles add to their files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from simplerobust.formats.cavg.classes import ClassSet, read_classes
from simplerobust.formats.cavg.metadata import read_metadata
from simplerobust.formats.cavg.models import MODEL_FILE
from simplerobust.jobs.cavg.settings import ClassSettings
from simplerobust.jobs.output import refuse_inputs_in
from simplerobust.jobs.run import Run
lazy from simplerobust.formats.cavg.members import Members


@contextmanager
def noting(run: Run) -> Iterator[list[str]]:
    """A list for a reader's notes, which then become the run's."""
    notes: list[str] = []
    yield notes
    for note in notes:
        run.note(note)


def refuse_model_in(output: Path, model: str) -> None:
    refuse_inputs_in(output, [Path(model), Path(model) / MODEL_FILE])


def _settle_lengths(classes: ClassSet, settings: ClassSettings, notes: list[str]) -> None:
    stated = classes.pixel_size if 0.05 <= (classes.pixel_size or 0) <= 100 else None
    if settings.pixel_size and stated and abs(settings.pixel_size / stated - 1) > 1e-3:
        notes.append(f"The pixel size is {settings.pixel_size:g} Å as given, although the files say {stated:g} Å.")
    if not settings.pixel_size and stated == 1 and len(classes.files) == 1:
        notes.append("The header says 1 Å per pixel, which may be a default: check it, or give --pixel-size.")
    classes.pixel_size = settings.pixel_size or stated
    classes.mask_diameter = settings.mask_diameter or classes.mask_diameter


def load_classes(settings: ClassSettings, notes: list[str]) -> tuple[ClassSet, Members | None]:
    classes, members = read_classes(settings.classes, settings.data_folder, notes), None
    refuse_inputs_in(settings.output, classes.files)
    refuse_model_in(settings.output, settings.model)
    _settle_lengths(classes, settings, notes)
    if settings.metadata:
        given = read_metadata(settings.metadata, classes.numbers, notes)
        classes.values |= given
        classes.counted |= "pop" in given
    if particles := settings.particles or classes.particles:
        refuse_inputs_in(settings.output, [particles])
        members = Members.read(particles, classes, notes)
        classes.values["pop"], classes.counted = members.populations(len(classes.numbers)), True
    if "pop" in classes.values and not (classes.values["pop"] > 0).any():
        notes.append("No class has a population above 0, so the populations count as unknown.")
        del classes.values["pop"]
    return classes, members
