"""How a setting is declared. Options, checks and the manual's table all derive from it."""

import numbers
import typing
from dataclasses import MISSING, dataclass, field, fields
from pathlib import Path
from typing import Any

from simplerobust.errors import InputError


@dataclass(frozen=True)
class Setting:
    name: str
    kind: type
    default: Any  # MISSING if the setting is required; None if it is worked out when left out
    many: bool  # a tuple of one or more values of `kind`
    help: str
    unit: str = ""
    limits: tuple[float, float] | None = None
    choices: tuple[str, ...] = ()
    positional: bool = False
    advanced: bool = False
    free_on_resume: bool = False  # it says where or how a run computes, not what
    only_with: tuple[str, object] | None = None  # another setting's name and value

    @property
    def flag(self) -> str:
        return self.name.upper() if self.positional else "--" + self.name.replace("_", "-")

    @property
    def allowed(self) -> str:
        if self.limits:
            return f"{self.limits[0]:.10g} to {self.limits[1]:.10g} {self.unit}".strip()
        return ", ".join(self.choices)

    @property
    def condition(self) -> str:
        if self.only_with is None:
            return ""
        name, value = self.only_with
        return f"--{name.replace('_', '-')}" + ("" if value is True else f" {value}")

    def checked(self, value: Any) -> Any:
        if value is None and self.default is None:
            return None
        if not self.many:
            return self._checked_one(value)
        values = value if isinstance(value, list | tuple) else [value]
        if not values:
            raise InputError(f"{self.flag} is empty.")
        return tuple(map(self._checked_one, values))

    def _checked_one(self, value: Any) -> Any:
        accepted = {Path: (str, Path), float: numbers.Real, int: numbers.Integral}.get(self.kind, self.kind)
        if not isinstance(value, accepted):  # type: ignore[arg-type]
            raise InputError(f"{self.flag} must be of type {self.kind.__name__}, not {value!r}.")
        value = self.kind(value)
        if (self.limits and not self.limits[0] <= value <= self.limits[1]) or (
            self.choices and value not in self.choices
        ):
            raise InputError(f"{self.flag} is {value}, but must be {'one of ' * bool(self.choices)}{self.allowed}.")
        return value


def setting(help: str, default: Any = MISSING, **details: Any) -> Any:
    """A dataclass field. `details` are the other attributes of `Setting`."""
    return field(default=default, metadata={"help": help, **details})


@dataclass(frozen=True, kw_only=True)
class Declared:
    """Settings that check themselves when they are made."""

    @classmethod
    def declarations(cls) -> list[Setting]:
        hints = typing.get_type_hints(cls)
        kinds = {name: (typing.get_args(hint) or [hint])[0] for name, hint in hints.items()}
        many = {name: typing.get_origin(hint) is tuple for name, hint in hints.items()}
        settings = [Setting(f.name, kinds[f.name], f.default, many[f.name], **f.metadata) for f in fields(cls)]
        return sorted(settings, key=lambda s: (not s.positional, s.default is not MISSING, s.advanced))

    def __post_init__(self) -> None:
        for declared in self.declarations():
            object.__setattr__(self, declared.name, declared.checked(getattr(self, declared.name)))
        for declared in self.declarations():
            changed = getattr(self, declared.name) != declared.default
            if changed and declared.only_with and getattr(self, declared.only_with[0]) != declared.only_with[1]:
                raise InputError(f"{declared.flag} applies only with {declared.condition}.")
