"""Going through the log again: to take over where another scheduler stopped, or to check what it decided."""

import asyncio
from bisect import bisect_left
from collections.abc import AsyncIterator, Callable, Sequence
from itertools import groupby
from typing import NamedTuple

from ..schemas.base import OperationError
from ..schemas.events import Decision, Offsets, Window
from ..schemas.settings import Bus
from . import checkpoints, topics
from .codecs import encode, iso_time, now_ms
from .decide import decide
from .errors import calling
from .reader import Entry, Reader, entries_of, reading
from .source import EVERYTHING, Source, Span, Stored
from .state import Ledger, State
from .store import Raw, kafka_store
from .writer import Writer, dead_letters


class Moment(NamedTuple):
    """A window about to be decided. `state` is None if what it takes is no longer there, and is reused afterwards."""

    stored: Stored
    state: State | None


class Replayed(NamedTuple):
    stored: Stored
    decisions: list[Decision] | None  # None if what it takes to decide again is no longer in the topics.

    @property
    def matches(self) -> bool:
        return [encode(each) for each in self.decisions or ()] == [each.raw for each in self.stored.entries]


async def restore(bus: Bus, epoch: str, inputs: Reader, writer: Writer) -> State:
    """The state at the end of the log, with `inputs` left reading on from there. The decisions are not made again."""
    await _await_commits(bus, inputs)
    state = await checkpoints.read_latest(inputs, epoch, now_ms() - topics.checkpoint_life_ms(bus))
    if state is None or not await _catch_up(bus, state):
        starts = await inputs.starts(topics.INPUTS)
        # Numbers must not come round again, even if the windows that bore them are gone. Offsets outrun them.
        number = (await inputs.ends([topics.WINDOWS]))[topics.WINDOWS]
        state = State(Ledger(epoch, starts, dict(starts), number))
    inputs.seek(state.ledger.offsets)
    async for batch in inputs.to_end():
        state.apply(batch)
        await writer.write(dead_letters(batch))
    return state


async def replay(source: Source, span: Span = EVERYTHING) -> AsyncIterator[Replayed]:
    """Decide windows again. Each is given the stored past, so one difference does not cause others."""
    async for stored, state in moments_in(source, span):
        yield Replayed(stored, decide(state, stored.window.cut) if state else None)


async def moments_in(source: Source, span: Span) -> AsyncIterator[Moment]:
    """Raises, and says what is left, if none of them can be replayed."""
    windows, found = await all_windows(source), False
    async for moment in moments(source, windows, lambda each: span.holds(each) and source.span.holds(each)):
        found |= moment.state is not None
        yield moment
    if not found and (windows or span != EVERYTHING):
        raise await _nothing_there(source, windows, span)


async def all_windows(source: Source) -> list[Window]:
    return [each.value for each in await source.window_entries()]


async def moments(source: Source, windows: Sequence[Window], wanted: Callable[[Window], bool]) -> AsyncIterator[Moment]:
    """Each wanted window, from its own checkpoint. The caller may decide it, and must not record the decisions."""
    for checkpoint, group in groupby(windows, key=lambda each: each.checkpoint):
        run = list(group)
        while run and not wanted(run[-1]):
            run.pop()
        if run:
            state = await checkpoints.stored_at(source.store, checkpoint)
            async for moment in _walk(source, state, run):
                if wanted(moment.stored.window):
                    yield moment


async def _walk(source: Source, state: State | None, run: Sequence[Window]) -> AsyncIterator[Moment]:
    inputs = await Inputs.after(source, state) if state else None
    async for stored in source.with_decisions(run):
        cut = stored.window.cut
        if not (state and inputs and stored.is_whole and cut.number == state.ledger.window + 1):
            state = None
            yield Moment(stored, None)
            continue
        await inputs.fold(state, cut.offsets)
        yield Moment(stored, state)
        if state.ledger.window != cut.number:
            state.settle(cut)
        state.record(stored.decisions)


class Inputs:
    """The input topics, read once from a checkpoint onwards and handed out a cut at a time."""

    def __init__(self, feeds: dict[str, AsyncIterator[Sequence[Raw]]]) -> None:
        self._feeds = feeds
        self._held: dict[str, Sequence[Raw]] = {}

    @classmethod
    async def after(cls, source: Source, state: State) -> Inputs | None:
        """None if some of the records that follow have been deleted."""
        feeds: dict[str, AsyncIterator[Sequence[Raw]]] = {}
        for topic in topics.INPUTS:
            start, kept = state.ledger.offsets[topic], (await source.store.extents(topic))[0]
            if not kept.start <= start <= kept.stop:
                return None
            feeds[topic] = source.store.fetch(topic, 0, range(start, kept.stop))
        return cls(feeds)

    async def fold(self, state: State, ends: Offsets) -> None:
        for topic, end in ends.items():
            while state.ledger.offsets[topic] < end and (batch := await self._next(topic, end)):
                state.apply(batch)

    async def _next(self, topic: str, end: int) -> list[Entry]:
        batch = self._held.get(topic) or await anext(self._feeds[topic], ())
        count = bisect_left(batch, end, key=lambda each: each.offset)
        self._held[topic] = batch[count:]
        return entries_of(topic, 0, batch[:count])


async def _nothing_there(source: Source, windows: Sequence[Window], span: Span) -> OperationError:
    asked = f"window {span.first}" if span.first == span.last else "that range"
    async for stored, state in moments(source, windows, source.span.holds):
        if state:
            oldest, newest = stored.window.cut, windows[-1].cut
            is_past = span.last < oldest.number or span.until < oldest.at or any(map(span.holds, windows))
            return OperationError(
                f"{source.name} {'no longer has what it takes to replay' if is_past else 'has nothing for'} {asked}; "
                f"the oldest window left is {oldest.number}, at {iso_time(oldest.at)}, "
                f"and the newest is {newest.number}, at {iso_time(newest.at)}"
            )
    if windows:
        return OperationError("no window can be replayed from the records that are left")
    return OperationError(f"{source.name} has no windows yet")


async def _await_commits(bus: Bus, committed: Reader) -> None:
    """A transaction shows a moment after it ends, and missing a window would order its nodes twice."""
    written = (topics.WINDOWS, topics.CHECKPOINTS)
    async with reading(bus, uncommitted=True) as everything:
        ends = await everything.ends(written)
    async with calling(bus):
        while any(end < ends[topic] for topic, end in (await committed.ends(written)).items()):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def _catch_up(bus: Bus, state: State) -> bool:
    """False if a window or a decision since the checkpoint is missing."""
    async with kafka_store(bus) as store:
        source = Source(store, bus.prefix, state.ledger.epoch, is_live=True)
        later = await source.window_entries(Span(first=state.ledger.window + 1, since=state.ledger.at))
        return all([each.state async for each in _walk(source, state, [each.value for each in later])])
