"""`headrace run`: the workers."""

from typing import Annotated
lazy import asyncio

import typer

from ..schemas.settings import Role, Settings
from .flags import with_groups
from .logs import LogFormat, LogLevel, set_up_logging
from .settings import SETTINGS
lazy from ..agents.shadow import as_shadow
lazy from ..agents.workers import run_until_signalled


@with_groups
def run(
    settings: Annotated[Settings, SETTINGS],
    agents: Annotated[list[Role] | None, typer.Argument(help="Which to run.", show_default="all")] = None,
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", envvar="HEADRACE_DRY_RUN", help="Publish what would be launched, and change nothing."
        ),
    ] = False,
    log_level: Annotated[LogLevel, typer.Option(envvar="LOG_LEVEL", case_sensitive=False)] = LogLevel.INFO,
    log_format: Annotated[LogFormat, typer.Option(envvar="HEADRACE_LOG_FORMAT", case_sensitive=False)] = LogFormat.TEXT,
) -> None:
    """Run the workers until interrupted: all of them, or those named."""
    set_up_logging(log_level, log_format)
    asyncio.run(run_until_signalled(as_shadow(settings) if dry_run else settings, list(dict.fromkeys(agents or ()))))
