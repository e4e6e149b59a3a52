"""Model files and presets. A linear model is in SIMPLE's format, and a general one is JSON."""

import difflib
import os
import re
from dataclasses import asdict, fields, replace
from pathlib import Path
from typing import Any

from simplerobust.core.cavg.features import FEATURES
from simplerobust.core.cavg.general import GeneralModel
from simplerobust.core.cavg.general.terms import WEIGHTS
from simplerobust.core.cavg.linear import CONTEXTS, LinearModel
from simplerobust.core.cavg.rules import TIERS, RuleModel
from simplerobust.errors import InputError
from simplerobust.formats.cavg import catalogue
from simplerobust.formats.cavg.text import finite, flag, key, pairs, plain, read_lines

Model = GeneralModel | LinearModel | RuleModel
MODEL_FILE = "model.txt"
_VERSION = 5


def _weights(text: str) -> tuple[float, ...]:
    # Beside another separator, a comma between digits is a decimal mark.
    text = text.strip("[]() ")
    words = re.split(r"[\s;|]+" if re.search(r"[;|\t]", text) else r"[\s,]+", text)
    if len(words) != len(FEATURES):
        raise ValueError(f"{len(FEATURES)} numbers with decimal points, not {len(words)}")
    return tuple(map(finite, words))


def _context(text: str) -> str:
    if text.casefold() not in CONTEXTS:
        raise ValueError(" or ".join(CONTEXTS))
    return text.casefold()


def _version(text: str) -> float:
    if finite(text) > _VERSION:
        raise ValueError(f"{_VERSION} or lower: later versions are another kind of model")
    return _VERSION


def _fraction(text: str) -> float:
    if not 0 <= finite(text) <= 1:
        raise ValueError("between 0 and 1")
    return finite(text)


def _preset(text: str) -> LinearModel:
    if text.casefold() not in catalogue.SIMPLE_PRESETS:
        raise ValueError(" or ".join(catalogue.SIMPLE_PRESETS))
    return LinearModel(**_values(path := catalogue.BUILT_IN_FOLDER / f"{text.casefold()}.txt", read_lines(path)))


_BY_TYPE: dict[object, Any] = {float: finite, bool: flag}
_READERS = {each.name: _BY_TYPE.get(each.type, plain) for each in fields(LinearModel)}
_READERS |= {"feature_weights": _weights, "context": _context, "min_accept_frac": _fraction}
_READERS |= {"feature_policy": lambda text: plain(text.casefold()), "model_version": _version, "preset": _preset}


def _values(path: Path, lines: list[str]) -> dict[str, Any]:
    values: dict[str, Any] = {}
    for at, line in enumerate(lines, 1):
        line = line.partition("#")[0].replace('"', "").strip().lstrip(",;\t")
        parts = re.split("=" if "=" in line else r"[:,;|\t]| (?= *\S+$)| (?=[-+.\d])", line, maxsplit=1)
        name = key(parts[0].rstrip(",;")).replace("feature_family_set", "feature_policy")
        text = parts[-1].strip().strip(",;|:'").strip() if len(parts) > 1 else ""
        # A line without "=" is a title, unless it starts like a field.
        if name == "sep" or ("=" not in line and name not in _READERS and not ("_" in parts[0] and values)):
            continue
        if name not in _READERS:
            hint = "".join(f" Is it {near}?" for near in difflib.get_close_matches(name[:60], _READERS, 1))
            raise InputError(f"{path}, line {at}: {name[:60]!r} is not a key of a model file.{hint}")
        try:
            value = _READERS[name](text)
        except ValueError as error:
            raise InputError(f"{path}, line {at}: {name} is {text[:60]!r}, but must be {error}.") from None
        if values.setdefault(name, value) != value:
            raise InputError(f"{path}, line {at}: {name} is given twice, with different values.")
    values.pop("model_version", None)
    if not values:
        raise InputError(f"{path} is not a model file: it has no lines such as feature_weights=...")
    return values


def read_model(path: Path, notes: list[str] | None = None) -> GeneralModel | LinearModel:
    lines = read_lines(path)
    if any(line.lstrip().startswith("{") for line in lines):
        try:
            model = GeneralModel.from_json("\n".join(lines))
        except InputError as error:
            raise InputError(f"{path}: {' '.join(str(error).split())[:300]}") from None
        return replace(model, name=plain(model.name))
    values = _values(path, lines)
    base = values.pop("preset", None) or _preset(catalogue.CHUNK)
    if notes is not None and (missing := [name for name in asdict(base) if name not in values]):
        notes.append(f"{path.name} leaves out {', '.join(missing)}: taken from {base.name}.")
    return replace(base, **values)


def model_fields(model: LinearModel) -> dict[str, Any]:
    return asdict(model) | {"feature_weights": model.weights}


def model_weights(model: GeneralModel | LinearModel) -> dict[str, float]:
    if isinstance(model, GeneralModel):
        return dict(zip(WEIGHTS, model.weights, strict=True))
    return dict(zip(FEATURES, model.weights.tolist(), strict=True))


def model_text(model: GeneralModel | LinearModel) -> str:
    if isinstance(model, GeneralModel):
        return model.to_json().rstrip() + "\n"
    return "\n".join(["# model_cavgs_rejection model", *pairs({"model_version": _VERSION} | model_fields(model)), ""])


def load_model(name: str, notes: list[str] | None = None) -> Model:
    """A preset of this name, or else a model file or the folder of a `learn` run."""
    files = catalogue.preset_files(catalogue.promoted_folder()) | catalogue.preset_files(catalogue.BUILT_IN_FOLDER)
    preset = {each.casefold(): each for each in reversed(catalogue.preset_names())}.get(name.strip().casefold())
    path = Path(name).expanduser() if name.startswith("~/") else Path(name)
    if preset is None:
        if not (name and os.path.exists(path)):  # noqa: PTH110  # unlike Path's, it never raises
            raise InputError(
                f"--model {name[:200]} is neither a file nor a preset ({', '.join(catalogue.preset_names())})."
            )
        return read_model(path / MODEL_FILE if path.is_dir() else path, notes)
    if path.is_file():
        raise InputError(f"--model {name} is both a preset and a file here: write ./{name}, or rename the file.")
    if preset == catalogue.GENERAL:
        return GeneralModel.shipped()
    return TIERS.get(preset) or replace(read_model(files[preset], notes), name=preset)
