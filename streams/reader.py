"""Reading topics: only committed records, decoded, and in batches."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager, suppress
from typing import Any

import msgspec
from aiokafka import AIOKafkaConsumer, TopicPartition
from aiokafka.errors import CommitFailedError

from ..schemas.events import Offsets
from ..schemas.settings import Bus
from .bare_records import leave_records_bare
from .codecs import Undecodable, decode
from .connection import client_options
from .errors import calling, running
from .store import Raw

# A partition whose last batch was unread when a fetch began waits for that to end. A short wait costs idle CPU.
PROMPT_MS, PATIENT_MS = 100, 500
_BATCH_RECORDS = 20_000


class Entry(msgspec.Struct, frozen=True, gc=False):
    """One record. If it could not be decoded, `value` is None and `error` says why."""

    topic: str
    partition: int
    offset: int
    at: int
    key: bytes | None
    raw: bytes | None
    value: Any
    error: str = ""


def entries_of(topic: str, partition: int, records: Iterable[Raw]) -> list[Entry]:
    entries = []
    for each in records:
        key, raw = each.key, each.value
        try:
            value, error = decode(topic, key, raw), ""
        except Undecodable as problem:
            value, error = None, str(problem)
        entries.append(Entry(topic, partition, each.offset, each.timestamp, key, raw, value, error))
    return entries


class Reader:
    def __init__(self, bus: Bus, consumer: AIOKafkaConsumer) -> None:
        self._bus, self._consumer = bus, consumer
        self._held: dict[TopicPartition, list[Entry]] = {}  # Fetched, but past where the caller wanted to stop.

    async def poll(self, seconds: float, *only: TopicPartition) -> list[Entry]:
        """Whatever has arrived, waiting up to `seconds` if nothing has."""
        if held := [each for partition in only or [*self._held] for each in self._held.pop(partition, ())]:
            return held
        async with calling(self._bus):
            batches = await self._consumer.getmany(*only, timeout_ms=seconds * 1000, max_records=_BATCH_RECORDS)
        entries: list[Entry] = []
        for place, records in batches.items():
            entries += entries_of(place.topic.removeprefix(f"{self._bus.prefix}."), place.partition, records)
        return entries

    async def commit(self) -> None:
        """Of everything polled so far. After a rebalance the new owner repeats the batch, which is harmless."""
        async with calling(self._bus):
            with suppress(CommitFailedError):
                await self._consumer.commit()

    async def starts(self, names: Iterable[str]) -> Offsets:
        return await self._bounds(names, self._consumer.beginning_offsets)

    async def ends(self, names: Iterable[str]) -> Offsets:
        return await self._bounds(names, self._consumer.end_offsets)

    def seek(self, offsets: Offsets) -> None:
        """Read these single-partition topics from here on, and no others."""
        self._assign({self._first_partition(topic): offset for topic, offset in offsets.items()})

    async def seek_time(self, topic: str, at: int) -> None:
        """Read every partition of this topic from its first record at or after `at`, and no other topic."""
        async with calling(self._bus):
            name = f"{self._bus.prefix}.{topic}"
            self._consumer.assign([self._first_partition(topic)])
            while not (numbers := self._consumer.partitions_for_topic(name)):  # noqa: ASYNC110
                await asyncio.sleep(0.01)
            partitions = [TopicPartition(name, number) for number in sorted(numbers)]
            ends = await self._consumer.end_offsets(partitions)
            found = await self._consumer.offsets_for_times(dict.fromkeys(partitions, max(at, 0)))
        self._assign({each: found[each].offset if found.get(each) else ends[each] for each in partitions})

    async def to_end(self) -> AsyncIterator[list[Entry]]:
        """Batches, up to what had been committed when this was called."""
        async with calling(self._bus):
            ends = await self._consumer.end_offsets(list(self._consumer.assignment()))
        async for batch in self._until(ends):
            yield batch

    async def up_to(self, offsets: Offsets) -> AsyncIterator[list[Entry]]:
        """Batches of exactly the records before these offsets."""
        async for batch in self._until({self._first_partition(topic): end for topic, end in offsets.items()}):
            yield batch

    async def last(self, topic: str, wanted: Callable[[Any], bool] = lambda _: True) -> Entry | None:
        """The last readable record whose value is wanted."""
        start, end = (await self.starts([topic]))[topic], (await self.ends([topic]))[topic]
        count = 4
        while end > start:
            first = max(start, end - count)
            self.seek({topic: first})
            found: list[Entry] = [each async for batch in self.up_to({topic: end}) for each in batch if not each.error]
            for candidate in found[::-1]:
                if wanted(candidate.value):
                    return candidate
            end, count = first, count * 4
        return None

    async def _until(self, ends: dict[TopicPartition, int]) -> AsyncIterator[list[Entry]]:
        for partition, end in ends.items():
            while batch := await self._before(partition, end):
                yield batch

    async def _before(self, partition: TopicPartition, end: int) -> list[Entry]:
        # Transaction markers take offsets too, so the position is what tells the end, and not the last record.
        async with calling(self._bus):
            while await self._consumer.position(partition) < end:
                entries = await self.poll(0.02, partition)
                if batch := self._hold_back(partition, entries, end):
                    return batch
        return self._hold_back(partition, self._held.pop(partition, []), end)

    def _hold_back(self, partition: TopicPartition, entries: list[Entry], end: int) -> list[Entry]:
        cut = bisect_left(entries, end, key=lambda each: each.offset)
        if cut < len(entries):
            self._held[partition] = entries[cut:]
        return entries[:cut]

    def _assign(self, offsets: dict[TopicPartition, int]) -> None:
        self._held.clear()
        if offsets.keys() != self._consumer.assignment():
            self._consumer.assign(list(offsets))
        for partition, offset in offsets.items():
            self._consumer.seek(partition, offset)

    async def _bounds(self, names: Iterable[str], ask: Any) -> Offsets:
        partitions = {topic: self._first_partition(topic) for topic in names}
        async with calling(self._bus):
            found = await ask(list(partitions.values()))
        return {topic: found[partition] for topic, partition in partitions.items()}

    def _first_partition(self, topic: str) -> TopicPartition:
        return TopicPartition(f"{self._bus.prefix}.{topic}", 0)


@asynccontextmanager
async def reading(
    bus: Bus, topic: str = "", group: str = "", *, uncommitted: bool = False, fetch_wait_ms: int = PROMPT_MS // 2
) -> AsyncIterator[Reader]:
    """With a `group`, share `topic` with its other members. Without, seek first; nothing is then written to Kafka.

    `uncommitted` is for asking where topics end, which for other readers lags a moment behind each commit.
    """
    consumer = AIOKafkaConsumer(
        *([f"{bus.prefix}.{topic}"] if group else []),
        **client_options(bus),
        group_id=f"{bus.prefix}.{group}" if group else None,
        enable_auto_commit=False,
        # Whoever builds state must hear of a gap. Effects can only go on with what is left.
        auto_offset_reset="earliest" if group else "none",
        isolation_level="read_uncommitted" if uncommitted else "read_committed",
        fetch_max_wait_ms=fetch_wait_ms,
        session_timeout_ms=10_000,
        heartbeat_interval_ms=1000,
    )
    async with running(bus, consumer.start, consumer.stop):
        leave_records_bare(consumer)
        yield Reader(bus, consumer)
