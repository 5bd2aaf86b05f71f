"""The topics as a whole: opening them, and knowing when they have been replaced."""

import asyncio
import logging
import secrets
from collections.abc import AsyncGenerator
from contextlib import aclosing
from typing import NamedTuple

import tenacity
from aiokafka import AIOKafkaConsumer, TopicPartition

from ..schemas.events import FORMAT, Epoch
from ..schemas.settings import Bus
from . import topics
from .admin import administering
from .codecs import Message, encode
from .connection import client_options
from .errors import BusError, Fatal, calling, running
from .reader import reading
from .writer import writing

log = logging.getLogger(__name__)

_CHECK_SECONDS = 3
_CREATOR_SECONDS = 5


class Log:
    """Shared by the agents of one process. `epoch` is empty until it has been opened."""

    def __init__(self, bus: Bus) -> None:
        self.bus = bus
        self.epoch = ""
        self.failing = False

    async def open(self) -> None:
        """Create whatever topics are missing, which begins a new epoch."""
        async with administering(self.bus) as admin:
            created = await admin.create_missing()
            await admin.check_partitions()
            await admin.check_settings()
        epoch = None if created else await _await_epoch(self.bus)
        if epoch is None:
            await self.begin_epoch()
        else:
            self.epoch = epoch

    async def begin_epoch(self) -> None:
        """If two processes do this at once the later one wins, and the other learns so from `keep`."""
        epoch = Epoch(secrets.token_hex(5))
        async with writing(self.bus) as writer:
            await writer.write([Message(topics.EPOCH, "epoch", encode(epoch))])
        log.info("the topics %s.* begin epoch %s", self.bus.prefix, epoch.id)
        self.epoch = epoch.id

    async def keep(self) -> None:
        """Notice, for ever, when topics are deleted or another process begins an epoch."""
        failures = 0
        while True:
            try:
                async with aclosing(_changes(self.bus)) as changes:
                    async for changed in changes:
                        if changed:
                            await self.open()
                        failures, self.failing = 0, False
            except BusError as error:
                # One is no outage: a broker ends a connection when it restarts, or when the login's time is up.
                if (failures := failures + 1) == 2:
                    log.warning("%s", error)
                self.failing = failures > 1
                await asyncio.sleep(_CHECK_SECONDS * self.failing)

    def require(self, epoch: str) -> None:
        if epoch != self.epoch:
            raise BusError("the topics were replaced")


async def existing_epoch(bus: Bus) -> str:
    """For readers, which create nothing."""
    async with administering(bus) as admin:
        epoch = None if await admin.missing() else await _read_epoch(bus)
    if epoch is None:
        raise Fatal(f"Kafka at {bus.brokers} has no topics {bus.prefix}.*; check CLUSTER_NAME, or start `headrace run`")
    return epoch


class Inspection(NamedTuple):
    hosts: list[str]  # Of the brokers.
    missing: list[str]
    replicas: int  # The fewest that any partition has, or 0.
    forbidden: list[str]  # What the ACLs deny.


async def inspect(bus: Bus) -> Inspection:
    """Changes nothing. Raises Fatal for topics that the workers would refuse."""
    async with administering(bus) as admin:
        if not (missing := await admin.missing()):
            await admin.check_partitions()
            await admin.check_settings()
            await _read_epoch(bus)
        replicas = [len(each["replicas"]) for found in (await admin.partitions()).values() for each in found]
        return Inspection(await admin.hosts(), missing, min(replicas, default=0), await admin.forbidden())


async def _read_epoch(bus: Bus) -> str | None:
    async with reading(bus) as reader:
        entry = await reader.last(topics.EPOCH)
    epoch: Epoch | None = entry.value if entry else None
    if epoch and epoch.format > FORMAT:
        raise Fatal(f"the topics {bus.prefix}.* have format {epoch.format}, and this release reads up to {FORMAT}")
    return epoch.id if epoch else None


@tenacity.retry(
    retry=tenacity.retry_if_result(lambda epoch: epoch is None),
    wait=tenacity.wait_fixed(0.25),
    stop=tenacity.stop_after_delay(_CREATOR_SECONDS),
    retry_error_callback=lambda _: None,
)
async def _await_epoch(bus: Bus) -> str | None:
    """Whoever has just created the topics is about to write one, and a second would restart its agents."""
    return await _read_epoch(bus)


async def _changes(bus: Bus) -> AsyncGenerator[bool]:
    """Every few seconds, whether a topic is missing or the epoch may have changed. The connections are kept."""
    consumer, place = AIOKafkaConsumer(**client_options(bus)), TopicPartition(f"{bus.prefix}.{topics.EPOCH}", 0)
    mark = None
    async with running(bus, consumer.start, consumer.stop), administering(bus) as admin:
        while True:
            before, mark = mark, None
            if await admin.check_settings():
                async with calling(bus):  # A topic that was made anew may end at the same offset.
                    mark = await consumer.offsets_for_times({place: 0}), await consumer.end_offsets([place])
            yield mark is None or mark != before
            await asyncio.sleep(_CHECK_SECONDS)
