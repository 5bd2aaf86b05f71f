"""Publishes what EC2 sells and at what price, whenever that has changed."""

import logging
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from prometheus_client import REGISTRY

from ..cloud.gauges import CatalogGauges
from ..schemas.catalog import Catalog, Offering
from ..streams import topics
from ..streams.bridge import Agent, ticks
from ..streams.codecs import catalog_message
from ..streams.reader import reading
from ..streams.writer import writing
from .runtime import Runtime

log = logging.getLogger(__name__)

_CHECK_SECONDS = 5


class CatalogAgent(Agent[Catalog]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._known: Catalog | None = None
        self._unavailable: set[Offering] = set()

    @asynccontextmanager
    async def term(self) -> AsyncIterator[None]:
        gauges = CatalogGauges(lambda: self._known, lambda: self._unavailable)
        REGISTRY.register(gauges)
        try:
            yield
        finally:
            REGISTRY.unregister(gauges)

    async def batches(self) -> AsyncGenerator[Catalog]:
        """Compares with the topic only after a fetch or a loss, so that two replicas do not outbid each other."""
        runtime, epoch = self._runtime, self._runtime.log.epoch
        offset = -1
        async with reading(runtime.settings.bus) as reader:
            async for _ in ticks(_CHECK_SECONDS):
                runtime.log.require(epoch)
                self._unavailable = await runtime.unavailable.read() or set()
                starts, ends = await reader.starts([topics.CATALOG]), await reader.ends([topics.CATALOG])
                kept = starts[topics.CATALOG] <= offset < ends[topics.CATALOG]
                if kept and self._known is await runtime.catalog():
                    continue
                last = await reader.last(topics.CATALOG)
                known = self._known = await runtime.catalog(previous=last.value if last else None)
                if last is None or last.value != known:
                    yield known
                    last = await reader.last(topics.CATALOG)
                offset = last.offset if last else -1

    async def handle(self, catalog: Catalog) -> None:
        async with writing(self._runtime.settings.bus) as writer:
            await writer.write([catalog_message(catalog)])
        log.info("published %d instance types of %s", len(catalog.types), catalog.region)
