"""Print settings.rst from the declarations in the code. `make docs` saves it."""

import sys
from dataclasses import MISSING

from simplerobust.jobs import ALL_JOBS
from simplerobust.jobs.declaration import Setting

HEAD = """\
.. Written by `make docs` from the settings classes in simplerobust/jobs.

Settings
========

In Python a setting is the option's name with underscores, such as ``mask_diameter``.
A switch that is on by default is turned off with ``--no-`` before its name.
"""


def default(setting: Setting) -> str:
    if setting.default is MISSING:
        return "required"
    if isinstance(setting.default, bool):
        return "on" if setting.default else "off"
    return "" if setting.default is None else f"``{setting.default}``"


def table(title: str, settings: dict[Setting, list[str]]) -> str:
    rows = [["Option", "Commands", "Default", "Allowed", "Meaning"]]
    for setting, jobs in settings.items():
        meaning = setting.help + (f" Only with ``{setting.condition}``." if setting.only_with else "")
        commands = "all" if len(jobs) == len(ALL_JOBS) else ", ".join(jobs)
        rows.append([f"``{setting.flag}``", commands, default(setting), setting.allowed, meaning])
    lines = [f"   {' ' if column else '*'} - {cell}".rstrip() for row in rows for column, cell in enumerate(row)]
    return f"\n{title}\n{'-' * len(title)}\n\n.. list-table::\n   :header-rows: 1\n\n" + "\n".join(lines) + "\n"


def main() -> None:
    used: dict[Setting, list[str]] = {}
    for job in sorted(ALL_JOBS, key=lambda name: name == "demo"):
        for setting in ALL_JOBS[job].declarations():
            used.setdefault(setting, []).append(job.replace("_", " "))
    text = HEAD
    for title, advanced in (("Common", False), ("Advanced", True)):
        text += table(title, {setting: jobs for setting, jobs in used.items() if setting.advanced == advanced})
    sys.stdout.buffer.write(text.encode())


if __name__ == "__main__":
    main()
