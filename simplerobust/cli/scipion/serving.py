"""One request a process.

A line of JSON on the standard input names the request and gives its arguments. Lines of JSON on the standard output
answer it: any number of `log`, then one `result` or `error`.
"""

import json
import os
import signal
import sys
import threading
from collections.abc import Callable
from typing import Any

from simplerobust.cli.failures import EXPECTED, explained
from simplerobust.cli.scipion import requests
from simplerobust.core.progress import Progress


class _Log(Progress):
    def __init__(self, reply: Callable[..., None]) -> None:
        self._reply = reply

    def stage(self, name: str, total: int | None = None) -> None:
        self._reply(log=f"{name} ...")

    def note(self, text: str) -> None:
        self._reply(log=text)


def _stop_with_the_caller() -> None:
    """Its end of the pipe closes however it ends."""
    os.read(0, 1)
    os.kill(os.getpid(), signal.SIGINT)


def serve() -> None:
    request, replies = json.loads(sys.stdin.buffer.readline()), os.dup(1)
    os.dup2(2, 1)  # so that nothing a library prints is taken for an answer

    def reply(**message: Any) -> None:
        with open(replies, "w", encoding="ascii", closefd=False) as pipe:
            pipe.write(json.dumps(message) + "\n")

    signal.signal(signal.SIGINT, signal.default_int_handler)  # a job in the background starts out deaf to it
    threading.Thread(target=_stop_with_the_caller, daemon=True).start()
    name, arguments = request["name"], request["arguments"]
    if name == "run":
        arguments["progress"] = _Log(reply)
    try:
        reply(result=getattr(requests, name)(**arguments))
    except EXPECTED as error:
        reply(error=explained(error))
