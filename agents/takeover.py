"""Standing by while Karpenter runs."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Any

from ..schemas.settings import Role
from ..streams.bridge import Agent
from .runtime import Runtime

_ONLOOKERS = (Role.WATCHER, Role.CATALOG, Role.ICE)  # They change nothing that Karpenter manages.


def make_agent(role: Role, make: Callable[[Runtime], Agent[Any]], runtime: Runtime) -> Agent[Any]:
    """The agent, held back for as long as Karpenter runs unless its role only looks on."""
    return make(runtime) if role in _ONLOOKERS else _Deferring(make(runtime), runtime)


class _Deferring[T](Agent[T]):
    def __init__(self, agent: Agent[T], runtime: Runtime) -> None:
        self._agent, self._runtime = agent, runtime

    @asynccontextmanager
    async def term(self) -> AsyncIterator[None]:
        async with self._runtime.karpenter.absent(), self._agent.term():
            yield

    def batches(self) -> AsyncGenerator[T]:
        return self._agent.batches()

    async def handle(self, batch: T) -> None:
        await self._agent.handle(batch)
