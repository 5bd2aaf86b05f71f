"""`headrace console`: a read-only web page of a cluster's history."""

from contextlib import suppress
from typing import Annotated
lazy import asyncio

import typer

from ..flags import with_groups
from ..logs import set_up_logging
from ..source import SOURCE, Place
lazy from .server import serve


@with_groups
def console(
    place: Annotated[Place, SOURCE],
    port: Annotated[int, typer.Option(min=0, max=65535, help="On 127.0.0.1. 0 takes any that is free.")] = 8722,
) -> None:
    """Serve a read-only web page of windows, nodes, prices and explanations, until interrupted."""
    set_up_logging()
    with suppress(KeyboardInterrupt):
        asyncio.run(serve(place, port))
