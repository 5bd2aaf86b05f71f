"""Settings declared once, as flags and variables, for every command that takes them.

A command's parameter annotated with a Group is replaced by the group's flags, and receives what they make.
"""

import functools
import inspect
import math
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Annotated, Any, get_args

import msgspec
import typer

_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_DURATION_PART = r"(\d{1,6}(?:\.\d+)?)(ms|s|m|h|d)"
_UNSET: Any = object()

# What follows the first path of `-f`, as when a shell expands `-f *.yaml`.
MoreFiles = Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="PATH", readable=False)]


class Flag:
    """Named after its variable: in lower case, with hyphens, and without HEADRACE_.

    `convert` turns the flag's value into the field's. `options` go to Typer.
    """

    def __init__(
        self,
        variable: str,
        help: str,
        kind: Any = _UNSET,
        default: Any = _UNSET,
        convert: Callable[[Any], Any] = lambda value: value,
        **options: Any,
    ) -> None:
        self.variable, self.name = variable, variable.removeprefix("HEADRACE_").lower()
        self.kind, self.default, self.convert = kind, default, convert
        self.options = options | {"help": help, "envvar": variable}

    def parameter(self) -> inspect.Parameter:
        checks = {"callback": _finite} if self.kind is float else {}
        annotation = Annotated[self.kind, typer.Option(**checks | self.options)]  # type: ignore[name-defined]
        return inspect.Parameter(self.name, inspect.Parameter.KEYWORD_ONLY, default=self.default, annotation=annotation)


class Group:
    """Calls `make` with its members' values. If that is a Struct, flags take their type and default from its fields."""

    def __init__(self, make: Callable[..., Any], panel: str, **members: Flag | Group) -> None:
        self.make, self.members = make, members
        is_struct = isinstance(make, type) and issubclass(make, msgspec.Struct)
        fields = {each.name: each for each in msgspec.structs.fields(make)} if is_struct else {}  # type: ignore[arg-type]
        for name, member in members.items():
            if isinstance(member, Flag):
                member.options.setdefault("rich_help_panel", panel)
                member.kind = fields[name].type if member.kind is _UNSET else member.kind
                member.default = fields[name].default if member.default is _UNSET else member.default

    def only(self, *names: str) -> Group:
        return Group(self.make, "", **{name: self.members[name] for name in names})

    def flags(self) -> Iterator[Flag]:
        for member in self.members.values():
            yield from [member] if isinstance(member, Flag) else member.flags()

    def build(self, values: dict[str, Any]) -> Any:
        return self.make(
            **{
                name: member.convert(values[member.name]) if isinstance(member, Flag) else member.build(values)
                for name, member in self.members.items()
            }
        )


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    parameters = inspect.signature(command).parameters
    groups = {
        name: each for name, p in parameters.items() for each in get_args(p.annotation) if isinstance(each, Group)
    }
    own = {name: each for name, each in parameters.items() if name not in groups}
    added = {flag.name: flag.parameter() for group in groups.values() for flag in group.flags()}

    @functools.wraps(command)
    def expanded(**values: Any) -> None:
        command(**{name: values[name] for name in own}, **{name: each.build(values) for name, each in groups.items()})

    expanded.__signature__ = inspect.Signature([*own.values(), *added.values()])  # type: ignore[attr-defined]
    expanded.__annotations__ = {name: each.annotation for name, each in (own | added).items()}
    return expanded


def duration(variable: str, help: str, **options: Any) -> Flag:
    """In seconds."""
    return Flag(variable, help, parser=parse_duration, metavar="DURATION", **options)


def parse_duration(text: str | float) -> float:
    """Seconds, from a duration as Karpenter writes it."""
    if not isinstance(text, str):
        return text
    if not re.fullmatch(f"({_DURATION_PART})+", text):
        raise typer.BadParameter(f"{text!r} is not a duration such as 500ms, 10s or 1h30m")
    if not (seconds := sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_DURATION_PART, text))):
        raise typer.BadParameter("must be longer than zero")
    return seconds


def comma_separated(text: str) -> tuple[str, ...]:
    return tuple(sorted({each.strip() for each in text.split(",")} - {""}))


def _finite(value: float) -> float:
    if not math.isfinite(value):
        raise typer.BadParameter("must be a number")
    return value
