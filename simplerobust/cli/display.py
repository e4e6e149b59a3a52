"""Progress and results on the terminal, or as plain lines in a log."""

import re
import sys
import threading
from datetime import timedelta
from time import monotonic
from typing import Any

lazy from rich import progress as bars
lazy from rich.console import Console
lazy from rich.table import Table

from simplerobust.jobs import Progress
from simplerobust.summary import REPORT

_FIRST_LINE_SECONDS = 20  # into a stage, before a log shows its progress; later lines come ever more rarely
_UNPRINTABLE = re.compile(r"[\x00-\x09\x0b-\x1f\x7f-\x9f\ud800-\udfff]")


def _roughly(seconds: float) -> str:
    if seconds < 100:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 6000 else f"{seconds / 3600:.1f} h"


def _bar() -> bars.Progress:
    """Only a terminal gets one, so a log is spared loading its library."""
    name, left = (bars.TextColumn(text, markup=False) for text in ("{task.description}", "{task.fields[left]}"))
    console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
    spinner = bars.SpinnerColumn("line" if console.options.ascii_only else "dots")
    bar = bars.Progress(spinner, name, bars.BarColumn(), left, console=console, transient=True, refresh_per_second=4)
    bar.add_task("Starting", total=None, left="")
    return bar


class Display(Progress):
    def __init__(self) -> None:
        self._bar, self._lock = _bar() if sys.stdout.isatty() else None, threading.Lock()
        self._name, self._total, self._done = "", 0, 0
        self._started = self._began = self._next_line = monotonic()

    def __enter__(self) -> Display:
        if self._bar:
            self._bar.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._bar:
            self._bar.stop()

    def _log(self, text: str) -> None:
        self.note(f"[{timedelta(seconds=round(monotonic() - self._started))}] {text}")

    def stage(self, name: str, total: int | None = None) -> None:
        with self._lock:
            self._name, self._total, self._done, self._began = name, total or 0, 0, monotonic()
            self._next_line = self._began + _FIRST_LINE_SECONDS
            if self._bar:
                self._bar.remove_task(self._bar.task_ids[0])
                self._bar.add_task(name, total=total, left="")
            else:
                self._log(name)

    def advance(self, count: int) -> None:
        with self._lock:
            if not self._total or not count:
                return
            self._done, now = self._done + count, monotonic()
            spent, share = now - self._began, min(0.99, self._done / self._total)
            left = f"{share:.0%}, about {_roughly(spent * (1 / share - 1))} left"
            if self._bar:
                self._bar.update(self._bar.task_ids[0], completed=share * self._total, left=left)
            elif now >= self._next_line:
                self._next_line = now + _FIRST_LINE_SECONDS + spent / 2
                self._log(f"{self._name}: {left}")

    def note(self, text: str) -> None:
        text = _UNPRINTABLE.sub("?", text)
        self._bar.console.print(text) if self._bar else print(text, flush=True)

    def result(self, summary: dict[str, Any]) -> None:
        self.note("\n".join(["", *summary["verdict"]]))
        if "table" in summary:
            header, *rows = summary["table"]
            table = Table(*header)
            for row in rows:
                table.add_row(*row)
            Console(markup=False, highlight=False, emoji=False).print(table)
        self.note(f"Report: {summary['settings']['output']}/{REPORT}")
