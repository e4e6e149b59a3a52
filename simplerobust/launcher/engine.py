"""Running the engine. `simplerobust.cli.scipion` is the other end."""

from __future__ import annotations

import json
import os
import subprocess
import sys
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any, Callable

import pwem
import pyworkflow

from simplerobust import __version__
from simplerobust.errors import InputError

_CURE = (
    "Run `scipion3 installb simplerobust`, or set SIMPLEROBUST_HOME to a Python 3.15 environment that holds "
    f"simplerobust {__version__}."
)


def environment() -> dict[str, str]:
    """This process's, without Scipion's Python and libraries. Other library paths stay: the engine may need them."""
    variables = dict(os.environ)
    for name in ("PYTHONPATH", "PYTHONHOME", "MPLBACKEND"):
        variables.pop(name, None)
    config = pyworkflow.Config
    own = {Path(folder).resolve() for folder in (config.SCIPION_HOME, config.SCIPION_SOFTWARE, pwem.Config.EM_ROOT)}
    own |= {Path(sys.prefix).resolve()} - {Path("/usr"), Path("/usr/local")}
    folders = [folder for folder in variables.pop("LD_LIBRARY_PATH", "").split(os.pathsep) if folder]
    if others := [folder for folder in folders if own.isdisjoint((Path(folder).resolve() / "_").parents)]:
        variables["LD_LIBRARY_PATH"] = os.pathsep.join(others)
    return variables


@lru_cache(maxsize=None)
def _version(program: Path, installed: int) -> str:
    """Scipion asks once for each protocol in its menus, so the answer is kept until the program is installed anew."""
    try:
        answer = subprocess.run([program, "--version"], env=environment(), capture_output=True, errors="replace")
    except OSError as error:
        raise InputError(f"The simplerobust engine {program} does not start ({error.strerror}). {_CURE}") from error
    if answer.returncode or not answer.stdout.startswith("simplerobust "):
        cause = ["no version", *answer.stderr.strip().splitlines()][-1]
        raise InputError(f"The simplerobust engine {program} does not start ({cause}). {_CURE}")
    return answer.stdout.split()[1]


class Engine:
    def __init__(self, home: Path) -> None:
        self.program = home / "bin/simplerobust"

    def require(self) -> None:
        if not self.program.is_file():
            raise InputError(f"The simplerobust engine is not installed: there is no {self.program}. {_CURE}")
        if (version := _version(self.program, self.program.stat().st_mtime_ns)) != __version__:
            raise InputError(
                f"The simplerobust engine {self.program} is version {version}, but the plugin is {__version__}. {_CURE}"
            )

    def ask(self, name: str, log: Callable[[str], None] = print, /, **arguments: Any) -> Any:
        """The result of one of `simplerobust.cli.scipion.requests`. The engine ends when this process does."""
        self.require()
        request, last = json.dumps({"name": name, "arguments": arguments}, default=str), {}
        engine: Any = subprocess.Popen(
            [self.program, "--serve-scipion"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=environment()
        )
        with suppress(BrokenPipeError), engine:
            engine.stdin.write(request.encode() + b"\n")
            engine.stdin.flush()
            for last in map(json.loads, engine.stdout):
                if "log" in last:
                    log(last["log"])
            engine.wait()
        if "result" in last:
            return last["result"]
        if "error" in last:
            raise InputError(last["error"])
        if engine.returncode < 0:
            raise InputError(
                f"The simplerobust engine was killed by signal {-engine.returncode}, as happens when memory or a "
                "queue's time runs out. Continue takes a refinement on from its last checkpoint."
            )
        raise InputError("The simplerobust engine failed: the cause is in the error log (run.stderr) or the terminal.")
