"""Form fields from the declarations of settings, and settings from a filled form."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable
from typing import Any

from pyworkflow.protocol import LEVEL_ADVANCED, LEVEL_NORMAL, Protocol, params

from simplerobust.errors import InputError
from simplerobust.launcher.declared import Setting

# Other labels are the settings' own names.
_LABELS = {
    "reference": "Reference map",
    "robust_rec": "Refine towards",
    "all_basins": "Make a 3D class of every state?",
    "mode_series": "Maps along each mode",
    "symmetry_expand": "Expand the symmetry?",
    "robust_rec_strict": "Fail instead of falling back?",
    "robust_rec_start": "First search after round",
    "robust_rec_period": "Rounds between searches",
    "robust_rec_terminal_raw": "Standard map from all particles?",
    "robust_rec_prior": "Weight of the last dominant map",
    "objfun_den": "Align against denoised images?",
    "objfun_den_w": "Weight of the denoised images",
    "k_nn": "Neighbours in the graph",
    "preimage_ndim": "Most slopes in the fit",
    "nspace": "Bins of viewing direction",
    "nang_nbrs": "Candidates of nearest view",
    "neigs": "Diffusion modes",
    "icm": "Choose the number of modes?",
    "lp": "Low-pass of the features",
    "bfactor": "Sharpening B-factor",
    "protein": "Protein's contrast",
    "memory": "Memory limit",
    "scratch": "Scratch folder",
    "scheduler": "Dask cluster",
    "workers": "Workers of the cluster",
    "worker_threads": "Cores of each SLURM job",
    "worker_memory": "Memory of each SLURM job",
    "slurm_options": "Options for sbatch",
    "model": "Preset or model file",
    "keep": "Classes to keep",
    "drop": "Classes to drop",
    "dataset_id": "Name in the tables",
    "name": "Name of the preset",
    "replace": "Replace a preset of this name?",
    "fortran": "Write Fortran for SIMPLE?",
}
_PARSERS: dict[str, Any] = {"Path": os.path.expanduser, "int": int, "float": float, "bool": bool, "str": str}


def field_name(setting: str) -> str:
    return "referenceVolume" if setting == "reference" else re.sub(r"_(.)", lambda match: match[1].upper(), setting)


def is_map(setting: Setting) -> bool:
    """Whether the field points to one of the project's volumes."""
    return setting.kind == "Path" and setting.name.endswith(("reference", "mask"))


def _label(setting: Setting) -> str:
    words = setting.name.replace("_", " ").capitalize() + "?" * (setting.kind == "bool")
    return _LABELS.get(setting.name, words) + (f" ({setting.unit})" if setting.unit else "")


def _field(setting: Setting) -> tuple[type, dict[str, Any]]:
    default = setting.default
    if is_map(setting):
        kind = "VolumeMask" if setting.name.endswith("mask") else "Volume"
        return params.PointerParam, {"pointerClass": kind, "allowsNull": not setting.required}
    if setting.choices:
        return params.EnumParam, {"choices": list(setting.choices), "default": setting.choices.index(default)}
    if setting.kind == "Path":
        return params.PathParam, {"default": default}
    # Scipion's numeric fields turn a slip of the keyboard into an empty value, which would mean "automatic".
    numbers = {} if default is None else {"int": params.IntParam, "float": params.FloatParam}
    kinds = {"bool": params.BooleanParam, **numbers}
    return kinds.get(setting.kind, params.StringParam), {"default": default}


class Fields:
    """The fields of one form that stand for settings."""

    def __init__(self, form: params.Form, settings: Iterable[Setting], left_out: Iterable[str]) -> None:
        self.form, skipped = form, set(left_out)
        self.settings = {setting.name: setting for setting in settings if setting.name not in skipped}
        self.unplaced = dict(self.settings)

    def add(self, where: Any, names: Iterable[str], advanced: bool = True) -> None:
        """Put those of `names` that have no place yet into a section or group."""
        for name in list(names):
            if setting := self.unplaced.pop(name, None):
                kind, details = _field(setting)
                text = self.reworded(setting.help)
                where.addParam(
                    field_name(name),
                    kind,
                    label=_label(setting),
                    help=text.replace("left out", "left empty") + f"\n\nOn the command line: {setting.flag}",
                    expertLevel=LEVEL_ADVANCED if advanced else LEVEL_NORMAL,
                    important=setting.required,
                    **details,
                )

    def add_group(self, label: str, names: Iterable[str], condition: str | None = None) -> None:
        if names := [name for name in names if name in self.unplaced]:
            self.add(self.form.addGroup(label, expertLevel=LEVEL_ADVANCED, condition=condition), names)

    def equals(self, name: str, value: object) -> str:
        """The condition that a setting has this value."""
        choices = self.settings[name].choices
        return f"{field_name(name)} == {choices.index(str(value)) if choices else value!r}"

    def restrict(self, conditions: dict[str, list[str]]) -> None:
        """Show each field only where its setting applies, and its `conditions` hold. Call this last."""
        for name, setting in self.settings.items():
            terms = list(conditions.get(name, []))
            while setting.only_with:
                terms.append(self.equals(*setting.only_with))
                setting = self.settings[setting.only_with[0]]
            if terms:
                field = self.form.getParam(field_name(name))
                field.condition.set(" and ".join(f"({term})" for term in terms))
                self.form.registerParam(field_name(name), field)  # again, now that all that it names exist

    def shown(self, protocol: Protocol) -> dict[str, Any]:
        """The values of the fields that apply and are not empty. A map is its pointer."""
        values = {}
        for name, setting in self.settings.items():
            field = getattr(protocol, field_name(name))
            value = field.get()
            value = value.strip() or None if isinstance(value, str) else value
            if value is not None and protocol.evalParamCondition(field_name(name)):
                values[name] = field if is_map(setting) else self._parsed(setting, value)
        return values

    @staticmethod
    def _parsed(setting: Setting, value: Any) -> Any:
        if setting.choices:
            return setting.choices[value]
        try:
            return _PARSERS[setting.kind](value)
        except ValueError as error:
            number = "a whole number" if setting.kind == "int" else "a number, with a point for decimals and no unit"
            raise InputError(f"{setting.flag} is '{value}', but must be empty or {number}.") from error

    def reworded(self, text: str) -> str:
        """A message of the command line, with the form's labels for its options."""
        labels = {setting.flag: f'"{_label(setting)}"' for setting in self.settings.values()}
        return re.sub(r"--[a-z][a-z-]*", lambda match: labels.get(match[0], match[0]), text)
