"""The class by which Scipion recognises this package, and installs and finds its engine."""

from __future__ import annotations

import shlex
import sys
from pathlib import Path
from typing import Any

import pwem

from simplerobust import __version__
from simplerobust.errors import InputError
from simplerobust.launcher.engine import Engine


class Plugin(pwem.Plugin):
    _homeVar = "SIMPLEROBUST_HOME"

    @classmethod
    def _defineVariables(cls) -> None:
        cls._defineEmVar(cls._homeVar, f"simplerobust-{__version__}", "The engine's Python 3.15 environment.")

    @classmethod
    def defineBinaries(cls, env: Any) -> None:
        # Scipion's conda may be known only to the command that activates it.
        command = f"{cls.getCondaActivationCmd()} {shlex.quote(sys.executable)} -m simplerobust.launcher.install"
        steps = [(command.strip(), "bin/simplerobust")]
        nothing = {"tar": "void.tgz", "url": "file:/dev/null"}  # or Scipion would download its empty archive
        env.addPackage("simplerobust", version=__version__, commands=steps, default=True, **nothing)

    @classmethod
    def getEngine(cls) -> Engine:
        return Engine(Path(cls.getHome()))

    @classmethod
    def validateInstallation(cls) -> list[str]:
        try:
            cls.getEngine().require()
        except InputError as error:
            return [str(error)]
        return []


Plugin.__module__ = "simplerobust"  # Scipion derives the package's path from this name.
