"""One command for each job."""

import inspect
import sys
from collections.abc import Callable
from dataclasses import MISSING
from typing import Annotated, Any, NoReturn

import typer

from simplerobust import jobs
from simplerobust.cli.failures import EXPECTED, explained
from simplerobust.jobs import ALL_JOBS
from simplerobust.jobs.declaration import Setting
lazy from simplerobust.cli.display import Display


def _parameter(setting: Setting) -> inspect.Parameter:
    text = setting.help + (f" Allowed: {setting.allowed}." if setting.allowed else "")
    if setting.positional:
        info = typer.Argument(help=text, metavar=setting.flag + "..." * setting.many)
    else:
        panel = None if not setting.advanced else f"With {setting.condition}" if setting.only_with else "Advanced"
        flag = f"{setting.flag}/--no-{setting.flag[2:]}" if setting.default is True else setting.flag
        info = typer.Option(flag, help=text, rich_help_panel=panel)
    kind: Any = list[setting.kind] if setting.many else setting.kind  # type: ignore[name-defined]
    kind = kind | None if setting.default is None else kind
    default = inspect.Parameter.empty if setting.default is MISSING else setting.default
    return inspect.Parameter(
        setting.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=Annotated[kind, info]
    )


def _command(name: str) -> Callable[..., None]:
    def run(**values: Any) -> None:
        settings = ALL_JOBS[name](**values)
        with Display() as display:
            summary = getattr(jobs, name)(settings, display)
        display.result(summary)

    parameters = [_parameter(setting) for setting in ALL_JOBS[name].declarations()]
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def _root(version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False) -> None:
    """Refine cryo-EM particles to their dominant conformation."""


def _fail(message: str, code: int) -> NoReturn:
    print("Error:", *message.splitlines(), file=sys.stderr)
    sys.exit(code)


def main(arguments: list[str]) -> None:
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, callback=_root)
    groups = {"": app, "cavg": typer.Typer(help="Select good 2D class averages.")}
    app.add_typer(groups["cavg"], name="cavg")
    # Building a command's options takes time, so the others are left out when one is named.
    named = {name: kind for name, kind in ALL_JOBS.items() if name.split("_") in (arguments[:1], arguments[:2])}
    for name, settings in (named or ALL_JOBS).items():
        group, _, command = name.rpartition("_")
        groups[group].command(command, help=settings.__doc__)(_command(name))
    try:
        code = app([*arguments, *["--help"] * (" ".join(arguments) in groups)], "simplerobust", standalone_mode=False)
    except typer.TyperException as error:
        _fail(error.format_message(), 2)
    except EXPECTED as error:
        _fail(explained(error), 2 if isinstance(error, jobs.InputError) else 1)
    if code:
        sys.exit(code)
