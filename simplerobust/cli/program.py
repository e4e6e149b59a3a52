"""What a process of the program does: a user's command, or a request of the Scipion plugin."""

import atexit
import gc
import sys

from simplerobust import __version__
lazy from simplerobust.cli.app import main
lazy from simplerobust.cli.scipion.serving import serve


def start(arguments: list[str]) -> None:
    gc.set_threshold(50_000)  # spares searching the libraries' objects for garbage, now and at exit
    atexit.register(gc.freeze)
    match arguments:
        case ["--version", *_]:  # Scipion asks before each launch, so the options are not even built
            print(f"simplerobust {__version__}")
        case ["--serve-scipion"]:
            serve()
        case _:
            for stream in (sys.stdout, sys.stderr):  # a terminal may lack the sign for ångström
                stream.reconfigure(errors="replace")  # type: ignore[union-attr]
            main(arguments)
