"""What a process of the program does: a user's command, or a request of the Scipion plugin."""

import atexit
import codecs
import gc
import sys
from typing import Any
lazy import unicodedata

from simplerobust import __version__
lazy from simplerobust.cli.app import main
lazy from simplerobust.cli.scipion.serving import serve


def _plain(error: Any) -> tuple[bytes, int]:
    """For a terminal that lacks a sign: Å becomes A."""
    letters = unicodedata.normalize("NFKD", error.object[error.start : error.end])
    return "".join(sign for sign in letters if not unicodedata.combining(sign)).encode("ascii", "replace"), error.end


def start(arguments: list[str]) -> None:
    gc.set_threshold(50_000)  # spares searching the libraries' objects for garbage, now and at exit
    atexit.register(gc.freeze)
    match arguments:
        case ["--version", *_]:  # Scipion asks before each launch, so the options are not even built
            print(f"simplerobust {__version__}")
        case ["--serve-scipion"]:
            serve()
        case _:
            codecs.register_error("plain", _plain)
            for stream in (sys.stdout, sys.stderr):
                stream.reconfigure(errors="plain")  # type: ignore[union-attr]
            main(arguments)
