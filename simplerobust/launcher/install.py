"""Makes the engine's environment in the working folder, for `scipion3 installb`.

The engine is built from the very files of this plugin, so the two always match.
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path

from simplerobust import __version__

PYTHON = "3.15"
_DISTRIBUTION = "scipion-em-simplerobust"
_PROJECT = """
[build-system]
requires = ["setuptools"]
build-backend = "setuptools.build_meta"
[project]
name = "{name}"
version = "{version}"
dependencies = {dependencies}
scripts = {{simplerobust = "simplerobust.__main__:main"}}
[tool.setuptools]
packages.find.include = ["simplerobust*"]
package-data."*" = ["*"]
"""


def _dependencies() -> list[str]:
    """What setup.py asks for on the engine's Python, clusters included."""
    listed = [line.partition(";") for line in metadata.requires(_DISTRIBUTION) or []]
    return [name.strip() for name, _, marker in listed if PYTHON in marker and "dev" not in marker]


def _has_venv(python: str | None) -> bool:
    """A version manager's stand-in is on the PATH even where that Python is not, and Debian's may lack pip."""
    return bool(python) and not subprocess.run([str(python), "-c", "import ensurepip"], capture_output=True).returncode


def _python(home: Path) -> Path:
    if _has_venv(python := shutil.which(f"python{PYTHON}")):
        return Path(str(python))
    managers = ("micromamba", "mamba", "conda", os.environ.get("MAMBA_EXE", ""), os.environ.get("CONDA_EXE", ""))
    if (conda := next(filter(None, map(shutil.which, managers)), None)) is None:
        sys.exit(f"The simplerobust engine needs python{PYTHON}, conda, mamba or micromamba on the PATH.")
    shutil.rmtree(prefix := home / "python", ignore_errors=True)
    channel = "--override-channels", "--channel", "conda-forge"
    subprocess.run([conda, "create", "--yes", "--prefix", prefix, *channel, f"python={PYTHON}"], check=True)
    return prefix / "bin/python"


def install(home: Path) -> None:
    subprocess.run([_python(home), "-m", "venv", home], check=True)
    with tempfile.TemporaryDirectory() as folder:
        source, ignored = Path(folder), shutil.ignore_patterns("__pycache__")
        shutil.copytree(Path(__file__).parents[1], source / "simplerobust", ignore=ignored)
        project = _PROJECT.format(name=_DISTRIBUTION, version=__version__, dependencies=json.dumps(_dependencies()))
        (source / "pyproject.toml").write_text(project, encoding="utf-8")
        subprocess.run([home / "bin/python", "-m", "pip", "install", source], check=True)


if __name__ == "__main__":
    for name in ("PYTHONPATH", "PYTHONHOME"):
        os.environ.pop(name, None)
    try:
        install(Path.cwd())
    except subprocess.CalledProcessError as error:
        sys.exit(f"The simplerobust engine could not be installed: {Path(error.cmd[0]).name} failed, as it says above.")
