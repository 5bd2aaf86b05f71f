"""The entry point. Command modules import their heavy dependencies lazily, so that each command pays for its own."""

import gc
import sys
from typing import Annotated, NoReturn
lazy from importlib.metadata import version

import typer

from ..schemas.base import InputError, OperationError
from . import brakes, catalog, cleanup, decisions, demo, doctor, explain, export, plan, replay, run, sandbox
from .console.command import console
from .help import Command, Commands
from .text import printable

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 120},
)
for command in (
    *(demo.demo, plan.plan, run.run),
    *(decisions.decisions, replay.replay, explain.explain, export.export, console),
    *(doctor.doctor, brakes.pause, brakes.resume, cleanup.cleanup),
):
    app.command(cls=Command)(command)
app.add_typer(catalog.app, name="catalog")
app.add_typer(sandbox.app, name="sandbox")


def _print_version(wanted: bool) -> None:
    if wanted:
        print(f"headrace {version('headrace')}")
        raise typer.Exit


@app.callback()
def headrace(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    """A node autoscaler for Kubernetes on AWS that packs by price and can replay every decision."""


def spare_the_collector() -> None:
    """Records hold no cycles, and looking for some as often as usual takes two fifths of the time to fold them."""
    gc.set_threshold(100_000)


def main() -> None:
    spare_the_collector()
    try:
        app()
    except InputError as error:
        _end(printable(str(error)), 2)
    except (OperationError, OSError) as error:  # Such as a full disk under the output.
        _end(str(error), 1)


def _end(message: str, status: int) -> NoReturn:
    print(f"headrace: {message}", file=sys.stderr)
    sys.exit(status)
