"""Refine cryo-EM particles to their dominant conformation."""

from typing import Any

__version__ = "0.2.0"
_logo = "icon.png"  # Scipion shows it on each form


def __getattr__(name: str) -> Any:
    # Scipion looks for `Plugin` here. Importing it on demand keeps pwem out of every other start-up.
    if name == "Plugin":
        from simplerobust.plugin import Plugin

        return Plugin
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
