"""The scheduler's side of the log: the state, whether it can be trusted, and writing windows and checkpoints."""

import time
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from ..schemas.events import Cut, Decision, Heartbeat, Window
from . import checkpoints, topics
from .codecs import Message, decision_message, encode, now_ms
from .history import restore
from .log import Log
from .reader import Entry, Reader, reading
from .state import State
from .threads import in_thread
from .writer import Writer, dead_letters, writing

_FRESH_MS = 10_000
_CHECKPOINT_RECORDS = 20_000
_CHECKPOINT_WINDOWS = 50
_CHECKPOINT_SECONDS = 3600


class Seat:
    def __init__(self, shared: Log, state: State, reader: Reader, writer: Writer) -> None:
        self.state = state
        self._log, self._reader, self._writer = shared, reader, writer
        self._heartbeat: Heartbeat | None = None
        self._checkpoint = -1
        self._checkpoint_at = 0.0
        self._records = self._windows = 0  # Since the checkpoint.

    async def poll(self, seconds: float) -> list[Entry]:
        entries = await self._reader.poll(seconds)
        self._log.require(self.state.ledger.epoch)
        return entries

    async def fold(self, entries: Sequence[Entry]) -> None:
        inputs = [each for each in entries if each.topic != topics.HEARTBEATS]
        self.state.apply(inputs)
        self._records += len(inputs)
        for each in entries if len(inputs) < len(entries) else ():
            if each.topic == topics.HEARTBEATS and not each.error and each.value.epoch == self.state.ledger.epoch:
                self._heartbeat = each.value
        await self._writer.write(dead_letters(entries))

    def doubt(self) -> str:
        """Why nothing may be decided now. An empty topic looks fully read, so only the watcher's word will do."""
        heartbeat, ledger = self._heartbeat, self.state.ledger
        if heartbeat is None or now_ms() - heartbeat.at > _FRESH_MS:
            return "the watcher has not vouched for the cluster lately"
        for topic in topics.WATCHED:
            if ledger.offsets[topic] < heartbeat.offsets.get(topic, 0):
                return "the scheduler is behind the watcher"
            if heartbeat.since.get(topic, 0) < ledger.base[topic]:
                return "records were deleted, and the watcher has not written them again"
        return "" if self.state.catalog else "there is no catalogue yet"

    async def commit(self, cut: Cut, decisions: Sequence[Decision], pods: int, solve_seconds: float) -> None:
        window = Window(cut, self._checkpoint, len(decisions), pods, round(solve_seconds, 6))
        messages = [decision_message(each, self._log.bus.prefix) for each in decisions]
        await self._writer.write([*messages, Message(topics.WINDOWS, str(cut.number), encode(window), cut.at)])
        self.state.record(decisions)
        self._windows += 1

    async def checkpoint_if_due(self) -> None:
        """One costs about as much as folding a record for each object, so it waits for three times that many."""
        if (
            self._checkpoint < 0
            or self._records >= max(_CHECKPOINT_RECORDS, 3 * len(self.state.seen))
            or self._windows >= max(_CHECKPOINT_WINDOWS, len(self.state.seen) // 200)
            or time.monotonic() - self._checkpoint_at >= _CHECKPOINT_SECONDS
        ):
            self._checkpoint = (await self._writer.write(await in_thread(checkpoints.dump, self.state, now_ms())))[0]
            self._checkpoint_at, self._records, self._windows = time.monotonic(), 0, 0


@asynccontextmanager
async def seated(shared: Log) -> AsyncIterator[Seat]:
    """Fences the previous scheduler, and only then reads, so that none of its decisions can be missed."""
    epoch = shared.epoch
    async with writing(shared.bus, fence="scheduler") as writer, reading(shared.bus) as reader:
        heartbeat = await reader.last(topics.HEARTBEATS)
        first = heartbeat.offset if heartbeat else (await reader.starts([topics.HEARTBEATS]))[topics.HEARTBEATS]
        state = await restore(shared.bus, epoch, reader, writer)
        reader.seek({**state.ledger.offsets, topics.HEARTBEATS: first})
        seat = Seat(shared, state, reader, writer)
        await seat.checkpoint_if_due()
        yield seat
