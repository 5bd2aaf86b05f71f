"""Marks what EC2 had no capacity for, and only then releases the claims, so that their next plan avoids it."""

from collections.abc import AsyncGenerator

from ..schemas.events import Launch, Release
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume
from ..streams.codecs import Message, encode, now_ms
from .runtime import Runtime

_OLD_NEWS_MS = 180_000


class Ice(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.LAUNCHES, "ice")

    async def handle(self, batch: Consumed) -> None:
        releases = [await self._release(each) for each in batch.records if each.failed or each.sold_out]
        await batch.writer.write(Message(topics.CAPACITY, "release", encode(each)) for each in releases if each)

    async def _release(self, launch: Launch) -> Release | None:
        until = launch.at + int(self._runtime.settings.unavailable_seconds * 1000)
        if now_ms() > max(until, launch.at + _OLD_NEWS_MS):
            return None
        cached = bool(launch.sold_out) and await self._runtime.unavailable.mark(launch.sold_out, until)
        return Release(launch.at, launch.failed, launch.reason, launch.message, launch.sold_out, until, cached)
