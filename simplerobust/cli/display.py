"""Progress and results on the terminal, or as plain lines in a log."""

from __future__ import annotations

from typing import Any

from rich import progress as bars
from rich.console import Console
from rich.table import Table

from simplerobust.jobs import Progress
from simplerobust.plots.names import REPORT


class Display(Progress):
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, emoji=False, soft_wrap=True)
        columns = bars.SpinnerColumn(), bars.TextColumn("{task.description}"), bars.BarColumn()
        self._bars = bars.Progress(
            *columns, bars.TaskProgressColumn(), bars.TimeRemainingColumn(), console=self._console, transient=True,
            disable=not self._console.is_terminal, refresh_per_second=4,
        )  # fmt: skip
        self._task = self._bars.add_task("Starting", total=None)

    def __enter__(self) -> Display:
        self._bars.start()
        return self

    def __exit__(self, *error: object) -> None:
        if self._console.is_terminal:
            self._bars.stop()

    def stage(self, name: str, total: int | None = None) -> None:
        self._bars.remove_task(self._task)
        self._task = self._bars.add_task(name, total=total)
        if not self._console.is_terminal:
            self._console.print(f"{name} ...")

    def advance(self, count: int) -> None:
        self._bars.advance(self._task, count)

    def note(self, text: str) -> None:
        self._console.print(text)

    def result(self, summary: dict[str, Any]) -> None:
        self._console.print("", *summary["verdict"], sep="\n")
        if "table" in summary:
            header, *rows = summary["table"]
            table = Table(*header)
            for row in rows:
                table.add_row(*row)
            self._console.print(table)
        self._console.print(f"Report: {summary['settings']['output']}/{REPORT}")
