"""Prints ``launcher/settings.json``, from which Scipion builds its forms without starting the engine."""

import json
from dataclasses import MISSING
from typing import Any

from simplerobust.jobs import ALL_JOBS
from simplerobust.jobs.compute.settings import ComputeSettings
from simplerobust.jobs.declaration import Declared, Setting
from simplerobust.jobs.settings import FlexSettings

_GROUPS: dict[str, type[Declared]] = {**ALL_JOBS, "flex": FlexSettings, "compute": ComputeSettings}


def _described(setting: Setting) -> dict[str, Any]:
    required = setting.default is MISSING
    return {
        "name": setting.name,
        "kind": setting.kind.__name__,
        "required": required,
        "default": None if required else setting.default,
        "flag": setting.flag,
        "help": setting.help + (f" Allowed: {setting.allowed}." if setting.limits else ""),
        "unit": setting.unit,
        "choices": setting.choices,
        "only_with": setting.only_with,
    }


def description() -> str:
    """One line for each setting."""
    groups = [
        f'"{name}": [\n' + ",\n".join(json.dumps(_described(each)) for each in kind.declarations()) + "\n]"
        for name, kind in _GROUPS.items()
        if name != "demo"
    ]
    return "{\n" + ",\n".join(groups) + "\n}\n"


if __name__ == "__main__":
    print(description(), end="")
