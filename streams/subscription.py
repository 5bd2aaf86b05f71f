"""The decision stream for other programs. Imports neither Faust, boto3 nor the planner."""

import asyncio
import logging
import os
import threading
from collections import deque
from collections.abc import AsyncIterator, Coroutine, Iterator
from contextlib import suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, ConsumerRecord, TopicPartition
from aiokafka.errors import CommitFailedError, IllegalStateError

from ..schemas.base import InputError, OperationError
from ..schemas.events import AnyDecision
from ..schemas.settings import Bus
from . import topics
from .connection import client_options, security_from_environment
from .errors import calling, close

log = logging.getLogger(__name__)

_decode = msgspec.json.Decoder(AnyDecision).decode
_BATCH_RECORDS = 200


def subscribe(
    cluster: str = "",
    *,
    kafka: str = "",
    group: str = "",
    from_start: bool | None = None,
    prefix: str = "",
    idle_seconds: float | None = None,
    **options: Any,
) -> Subscription:
    """A cluster's decisions as typed events, to loop over with `for` or `async for`.

    `cluster`, `kafka` and `prefix` default to CLUSTER_NAME, HEADRACE_KAFKA and HEADRACE_TOPIC_PREFIX. The members of
    a `group` share the events, and go on where the group stopped. An event counts as handled once the loop asks for
    the next, so it may come twice; its `id` tells. A new group begins with the oldest event and a lone reader with the
    next one, unless `from_start` says otherwise. With `idle_seconds` the loop ends after that long without an event.
    TLS and logins are read from the HEADRACE_KAFKA_* variables. `options` go to AIOKafkaConsumer.
    """
    prefix = prefix or ("" if cluster else os.environ.get("HEADRACE_TOPIC_PREFIX", ""))
    cluster, kafka = cluster or os.environ.get("CLUSTER_NAME", ""), kafka or os.environ.get("HEADRACE_KAFKA", "")
    if not (prefix or cluster) or not kafka:
        raise InputError("subscribe needs a cluster and kafka: pass them, or set CLUSTER_NAME and HEADRACE_KAFKA")
    begins_at_start = bool(group) if from_start is None else from_start
    options = {"auto_offset_reset": "earliest" if begins_at_start else "latest", "group_id": group or None} | options
    bus = Bus(kafka, prefix or f"headrace.{cluster}", security=security_from_environment())
    return Subscription(bus, idle_seconds, options)


class Subscription:
    """Each loop over it makes its own connection, and closes it at the end."""

    def __init__(self, bus: Bus, idle_seconds: float | None, options: dict[str, Any]) -> None:
        self._settings = bus, idle_seconds, options

    async def __aiter__(self) -> AsyncIterator[AnyDecision]:
        connection = _Connection(*self._settings)
        try:
            await connection.open()
            while await connection.fill():
                for event in connection.drain():
                    yield event
        finally:
            await connection.close()

    def __iter__(self) -> Iterator[AnyDecision]:
        # The client has a thread of its own, so that a slow handler does not cost the group its heartbeats.
        loop = asyncio.new_event_loop()
        thread = threading.Thread(target=loop.run_forever, name="headrace-subscription", daemon=True)
        thread.start()

        def wait[T](call: Coroutine[Any, Any, T], seconds: float | None = None) -> T:
            future = asyncio.run_coroutine_threadsafe(call, loop)
            try:
                return future.result(seconds)
            finally:
                future.cancel()

        connection = _Connection(*self._settings)
        try:
            wait(connection.open())
            while wait(connection.fill()):
                yield from connection.drain()
        finally:
            with suppress(TimeoutError):  # The thread is already gone if the interpreter is exiting.
                wait(connection.close(), 10)
                loop.call_soon_threadsafe(loop.stop)
                thread.join()
                loop.close()


class _Connection:
    def __init__(self, bus: Bus, idle_seconds: float | None, options: dict[str, Any]) -> None:
        self._bus, self._idle_seconds, self._options = bus, idle_seconds, options
        self._consumer: Any = None
        self._fetched: deque[ConsumerRecord] = deque()
        self._handled: dict[TopicPartition, int] = {}

    async def open(self) -> None:
        topic = f"{self._bus.prefix}.{topics.DECISIONS}"
        self._consumer = AIOKafkaConsumer(
            enable_auto_commit=False,
            isolation_level="read_committed",
            **client_options(self._bus) | self._options,
        )
        async with calling(self._bus):
            await self._consumer.start()
            present = await self._consumer.topics()
        if topic not in present:  # Subscribing might create it, with the wrong settings.
            raise OperationError(f"Kafka at {self._bus.brokers} has no topic {topic}; check the cluster's name")
        self._consumer.subscribe([topic])

    async def fill(self) -> bool:
        """False once the stream has been idle for long enough."""
        await self._commit()
        while True:
            joined = bool(self._consumer.assignment())
            milliseconds = 1000 * (1 if self._idle_seconds is None else self._idle_seconds)
            batches = await self._consumer.getmany(timeout_ms=milliseconds, max_records=_BATCH_RECORDS)
            self._fetched.extend(each for batch in batches.values() for each in batch)
            if batches or (joined and self._idle_seconds is not None):
                return bool(batches)

    def drain(self) -> Iterator[AnyDecision]:
        while self._fetched:
            record = self._fetched.popleft()
            try:
                event = _decode(record.value or b"")
            except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
                log.info("skipping offset %d, which a later release may have written: %s", record.offset, error)
            else:
                yield event
            self._handled[TopicPartition(record.topic, record.partition)] = record.offset + 1

    async def close(self) -> None:
        if self._consumer:
            await close(self._commit())
            await close(self._consumer.stop())

    async def _commit(self) -> None:
        """After a rebalance the new owner repeats what was not committed."""
        owned = {place: offset for place, offset in self._handled.items() if place in self._consumer.assignment()}
        self._handled = {}
        if owned and self._options["group_id"]:
            with suppress(CommitFailedError, IllegalStateError):
                await self._consumer.commit(owned)
