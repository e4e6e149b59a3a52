"""The engine's settings, from the description that `make docs` has it write."""

from __future__ import annotations

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any


@dataclass(frozen=True)
class Setting:
    name: str
    kind: str  # the name of its type
    required: bool
    default: Any
    flag: str
    help: str
    unit: str
    choices: list[str]
    only_with: tuple[str, object] | None  # another setting's name and value


_DESCRIBED = json.loads(Path(__file__).with_name("settings.json").read_text(encoding="utf-8"))


def declarations(group: str) -> list[Setting]:
    """`group` is a job's name, or "flex" or "compute" for what several jobs share."""
    return [Setting(**each) for each in _DESCRIBED[group]]
