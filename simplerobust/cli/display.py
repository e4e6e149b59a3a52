"""Progress and results on the terminal, or as plain lines in a log."""

import re
import threading
from datetime import timedelta
from time import monotonic
from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from simplerobust.jobs import Progress
from simplerobust.summary import REPORT

_FIRST_LINE_SECONDS = 20  # into a stage, before a log shows its progress; later lines come ever more rarely
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


class Display(Progress):
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        name, left = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}"))
        self._bars = bars.Progress(
            bars.SpinnerColumn(), name, bars.BarColumn(), left, console=self._console, transient=True,
            disable=not self._console.is_terminal, refresh_per_second=4,
        )  # fmt: skip
        self._task = self._bars.add_task("Starting", total=None, left="")
        self._lock = threading.Lock()
        self._started = self._began = self._next_line = monotonic()

    def __enter__(self) -> Display:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def _print(self, text: str) -> None:
        self._console.print(_UNPRINTABLE.sub("?", text))

    def _log(self, text: str) -> None:
        if not self._console.is_terminal:
            self._print(f"[{timedelta(seconds=round(monotonic() - self._started))}] {text}")

    def stage(self, name: str, total: int | None = None) -> None:
        with self._lock:
            self._bars.remove_task(self._task)
            self._task = self._bars.add_task(name, total=total, left="")
            self._began = monotonic()
            self._next_line = self._began + _FIRST_LINE_SECONDS
            self._log(name)

    def advance(self, count: int) -> None:
        with self._lock:
            (task,), now = self._bars.tasks, monotonic()
            if not task.total or not count:
                return
            spent, share = now - self._began, min(0.99, (task.completed + count) / task.total)
            left = f"{share:.0%}, about {_roughly(spent * (1 / share - 1))} left"
            self._bars.update(self._task, completed=share * task.total, left=left)
            if now >= self._next_line:
                self._next_line = now + _FIRST_LINE_SECONDS + spent / 2
                self._log(f"{task.description}: {left}")

    def note(self, text: str) -> None:
        self._print(text)

    def result(self, summary: dict[str, Any]) -> None:
        self._print("\n".join(["", *summary["verdict"]]))
        if "table" in summary:
            header, *rows = summary["table"]
            table = Table(*header)
            for row in rows:
                table.add_row(*row)
            self._console.print(table)
        self._print(f"Report: {summary['settings']['output']}/{REPORT}")
