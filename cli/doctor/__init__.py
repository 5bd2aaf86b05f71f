"""`headrace doctor`: check every connection and permission, and say how to mend each."""

from typing import Annotated
lazy import asyncio

import typer

from ...schemas.base import OperationError
from ...schemas.settings import Role, Settings
from ..flags import with_groups
from ..logs import LogLevel, set_up_logging
from ..settings import SETTINGS
lazy from .checkup import check_up


@with_groups
def doctor(
    settings: Annotated[Settings, SETTINGS],
    agents: Annotated[list[Role] | None, typer.Argument(help="Check what these need.", show_default="all")] = None,
    launch: Annotated[
        bool, typer.Option("--launch", help="Have the workers launch and remove one small node. EC2 bills for it.")
    ] = False,
    pool: Annotated[str, typer.Option(help="The NodePool to launch in.", show_default="the first that is ready")] = "",
) -> None:
    """Check connections and permissions, with the settings and credentials that `run` would have here."""
    set_up_logging(LogLevel.ERROR)
    if failures := asyncio.run(check_up(settings, list(dict.fromkeys(agents or Role)), launch, pool)):
        raise OperationError(f"{failures} of the checks failed")
