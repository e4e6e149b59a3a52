"""Print the manual's timings, one process at a time."""

import subprocess
import sys
from collections.abc import Callable
from importlib import import_module
from pathlib import Path

from benchmarks.common import CHECKOUT, parse

_FUNCTIONS = {
    "relion-reconstruct-128": "versus_relion.reconstruct_128",
    "relion-reconstruct-256": "versus_relion.reconstruct_256",
    "relion-dominant": "versus_relion.dominant_state",
    "relion-refine": "versus_relion.refinement",
    "start": "start.start",
    "particles": "scale.particles",
    "box": "scale.box",
    # These come last: they make this process large, and a child's peak memory starts from its parent's.
    "kernels": "kernels.kernels",
    "interfaces": "interfaces.interfaces",
}
_SCRIPTS = {"star": "large_inputs", "classes": "classes", "protocol": "scipion_overhead"}


def _function(name: str) -> Callable[[Path, int], None]:
    module, function = name.split(".")
    return getattr(import_module(f"benchmarks.{module}"), function)


if __name__ == "__main__":
    parts = _FUNCTIONS | _SCRIPTS
    arguments = parse(__doc__, parts)
    for part in arguments.parts:
        if part in _SCRIPTS:
            subprocess.run([sys.executable, "-m", f"benchmarks.{_SCRIPTS[part]}"], cwd=CHECKOUT, check=True)
        else:
            _function(_FUNCTIONS[part])(arguments.work, arguments.seed)
