"""Which presets exist, and where their files lie. Listing them loads no numerical library."""

import os
import re
from pathlib import Path

GENERAL = "general"
CHUNK, POOL = SIMPLE_PRESETS = "chunk_default_v2", "pool_default_v2"
RULES = ("microchunk_pass1", "microchunk_pass2", "microchunk_ref", "microchunk_match")
BUILT_IN_FOLDER = Path(__file__).with_name("presets")
NAME = re.compile(r"[A-Za-z][A-Za-z0-9_-]{0,39}")


def promoted_folder() -> Path:
    settings = Path(os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config")
    return Path(os.environ.get("SIMPLEROBUST_MODELS") or settings / "simplerobust/models")


def preset_files(folder: Path) -> dict[str, Path]:
    return {path.stem: path for path in sorted(folder.glob("*.txt")) if NAME.fullmatch(path.stem)}


def built_in_names() -> list[str]:
    return [GENERAL, *preset_files(BUILT_IN_FOLDER), *RULES]


def preset_names() -> list[str]:
    """Every name that ``--model`` takes, the default first."""
    return list(dict.fromkeys([*built_in_names(), *preset_files(promoted_folder())]))
