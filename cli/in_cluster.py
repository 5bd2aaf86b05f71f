"""One step against the current cluster, from a command that is not async."""

import asyncio
from collections.abc import Awaitable, Callable

from ..kube.client import Client, connect


def in_cluster[T](step: Callable[[Client], Awaitable[T]]) -> T:
    async def run() -> T:
        async with connect() as api:
            return await step(api.lane(16, attempts=3))

    return asyncio.run(run())
