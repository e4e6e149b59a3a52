"""Checkpoints: nested dicts and lists of arrays and plain values, as an uncompressed ``.npz`` file.

The member ``tree`` is JSON, in which ``{"@array": name}`` stands for another member.
"""

import json
import zipfile
from pathlib import Path
from typing import Any

import numpy as np

from simplerobust.errors import InputError
from simplerobust.formats.atomic import replacing

FORMAT_VERSION = 1
_ARRAY = "@array"


def write_checkpoint(path: Path, content: dict[str, Any]) -> None:
    """Tuples come back as lists and paths as text; all else comes back as it was."""
    arrays: dict[str, Any] = {}

    def set_aside(value: Any) -> Any:
        if isinstance(value, Path):
            return str(value)
        name = str(len(arrays))
        arrays[name] = value
        return {_ARRAY: name}

    tree = json.dumps({"format_version": FORMAT_VERSION, "content": content}, default=set_aside)
    with replacing(path) as file, zipfile.ZipFile(file, "w") as archive:
        archive.writestr("tree", tree)
        for name, array in arrays.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.lib.format.write_array(member, np.asarray(array), allow_pickle=False)


def read_checkpoint(path: Path) -> dict[str, Any]:
    def filled(node: dict[str, Any]) -> Any:
        if _ARRAY not in node:
            return node
        with archive.open(f"{node[_ARRAY]}.npy") as member:
            array = np.lib.format.read_array(member)
        return array if array.ndim else array[()]

    with path.open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                # Checked first, so that no damaged size can ask for memory.
                size = path.stat().st_size
                if any(m.compress_type or m.compress_size > size for m in archive.infolist()) or archive.testzip():
                    raise ValueError("a checksum does not match")
                version = json.loads(archive.read("tree"))["format_version"]
                if version == FORMAT_VERSION:
                    return json.loads(archive.read("tree"), object_hook=filled)["content"]
        except (zipfile.BadZipFile, ValueError, LookupError, TypeError, EOFError, OSError, RuntimeError) as error:
            raise InputError(f"{path} is damaged, or is not a checkpoint: start again with --overwrite.") from error
    raise InputError(f"{path} has checkpoint format {version!r}, from a later simplerobust: resume with that release.")
