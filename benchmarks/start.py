"""What a user waits for before the work begins: the help, and the first run of an installation that is read-only."""

import os
import shutil
import sys
from pathlib import Path

from benchmarks.common import CHECKOUT, print_table, scenario, timed, unit


def start(work: Path, seed: int) -> None:
    seconds, folder, site = unit(work, seed), scenario(work, "two_state", seed), work / "read_only"
    shutil.rmtree(site, ignore_errors=True)
    shutil.copytree(CHECKOUT / "simplerobust", site / "simplerobust", ignore=shutil.ignore_patterns("__pycache__"))
    for package in site.rglob("__init__.py"):
        (package.parent / "__pycache__").touch()  # a file in the cache folder's place stops even root
    environment = os.environ | {"PYTHONPATH": str(site), "XDG_CACHE_HOME": str(site / "home")}
    refine = "refine", folder / "unaligned.star", "--reference", folder / "reference.mrc"
    refine += "--output", work / "first", "--overwrite"
    commands = {"--help": ("--help",), "refine, first run": refine, "refine, second run": refine}
    rows = [
        {"Command": name}
        | timed(sys.executable, "-m", "simplerobust", *command, cwd=site, env=environment).cells(seconds)
        for name, command in commands.items()
    ]
    print_table("A read-only installation.", rows)
