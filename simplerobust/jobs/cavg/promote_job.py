"""cavg promote: a model file becomes a named preset."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from simplerobust.core.cavg.linear import LinearModel
from simplerobust.core.progress import Progress
from simplerobust.errors import InputError
from simplerobust.formats.atomic import replacing
from simplerobust.formats.cavg import catalogue
from simplerobust.formats.cavg.models import MODEL_FILE, model_text, model_weights, read_model
from simplerobust.formats.cavg.promotion import FORTRAN, PATCH, fortran_lines, patch_lines
from simplerobust.formats.cavg.text import write_lines
from simplerobust.jobs.cavg.inputs import noting, refuse_model_in
from simplerobust.jobs.cavg.settings import CavgPromoteSettings
from simplerobust.jobs.run import running
from simplerobust.plots.cavg.report import write_promote_page


def _target(settings: CavgPromoteSettings) -> Path:
    """Names that differ only in case are one name, as they are to `--model` and to some file systems."""
    name, folder = settings.name, catalogue.promoted_folder()
    if name.casefold() in map(str.casefold, catalogue.built_in_names()):
        raise InputError(f"{name} is a built-in preset, which cannot be replaced: choose another --name.")
    earlier = [path for other, path in catalogue.preset_files(folder).items() if other.casefold() == name.casefold()]
    if earlier and not settings.replace:
        raise InputError(f"This preset exists, as {earlier[0]}: choose another --name, or pass --replace.")
    return earlier[0] if earlier else folder / f"{name}.txt"


def cavg_promote(settings: CavgPromoteSettings, progress: Progress | None = None) -> dict[str, Any]:
    target = _target(settings)
    refuse_model_in(settings.output, str(settings.model))
    with running("cavg promote", settings, progress, write_promote_page) as run:
        with noting(run) as notes:
            source = settings.model / MODEL_FILE if settings.model.is_dir() else settings.model
            model = replace(read_model(source, notes), name=target.stem)
        text = model_text(model)
        write_lines(run.staging / PATCH, patch_lines(model.name, text))
        verdict = [f"Installed the preset {model.name}: use it with --model {model.name}.", f"Its file is {target}."]
        verdict.append(f"To make it a built-in, run git apply {PATCH} in a checkout of simplerobust.")
        if settings.fortran:
            if not isinstance(model, LinearModel):
                raise InputError(f"{source} is a general model, which SIMPLE cannot run: leave out --fortran.")
            write_lines(run.staging / FORTRAN, fortran_lines(model))
            verdict.append(f"{FORTRAN} adds it to SIMPLE.")
        if target.exists():
            (run.staging / "replaced_model.txt").write_bytes(target.read_bytes())
            run.note("The preset that it replaces is kept as replaced_model.txt in the output folder.")
        target.parent.mkdir(parents=True, exist_ok=True)
        with replacing(target) as file:
            file.write(text.encode())
        run.summary |= {"name": model.name, "installed": target, "weights": model_weights(model), "verdict": verdict}
    return run.summary
