"""One read-only view of a cluster's history, which is either its topics or an export."""

import asyncio
import re
from collections import defaultdict
from collections.abc import AsyncIterator, Collection, Iterable, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import NamedTuple

from ..schemas.catalog import Catalog
from ..schemas.events import Decision, Launch, Window
from ..schemas.settings import Bus
from . import topics
from .codecs import now_ms
from .log import existing_epoch
from .reader import Entry, entries_of
from .span import END, EVERYTHING, SHADOW_SUFFIX, Span
from .store import Store, kafka_store
lazy from .checkpoints import oldest_catalog
lazy from .export import read_export

__all__ = ["END", "EVERYTHING", "Source", "Span", "Stored", "decoded", "in_order", "opened"]

Needles = str | Collection[str]  # A record is wanted if its bytes hold any of them.

_FOLLOW_SECONDS = 0.1
_MARKER_LAG_MS = 5000  # Within this, a transaction that shows in one topic shows in all.


class Stored(NamedTuple):
    window: Window
    entries: list[Entry]  # Its decisions in order. Fewer than it made, if some have been deleted.

    @property
    def decisions(self) -> list[Decision]:
        return [each.value for each in self.entries]

    @property
    def is_whole(self) -> bool:
        return len(self.entries) == self.window.decisions


class Source:
    """An export also holds the windows that lead up to its `span`, which is what its author asked for."""

    def __init__(self, store: Store, name: str, epoch: str, *, is_live: bool, span: Span = EVERYTHING) -> None:
        self.store, self.name, self.epoch, self.is_live, self.span = store, name, epoch, is_live, span

    @property
    def is_dry_run(self) -> bool:
        return self.name.endswith(SHADOW_SUFFIX)

    async def records(
        self, topic: str, since: int = 0, until: int = END, *, keys: Collection[str] = (), containing: Needles = ()
    ) -> AsyncIterator[list[Entry]]:
        """The readable records of any topic, a partition at a time. Those of pods, nodes and resources are Changes.

        `keys` and `containing` rule records out by their bytes, which is much quicker than decoding them.
        An export begins with a record of each object that already existed, at an offset below zero.
        """
        wanted = {each.encode() for each in keys}
        needles = [each.encode() for each in ([containing] if isinstance(containing, str) else containing)]
        search = re.compile(b"|".join(map(re.escape, needles))).search
        for partition, offsets in (await self.store.extents(topic, since)).items():
            async for batch in self.store.fetch(topic, partition, offsets):
                if batch[0].timestamp > until + _MARKER_LAG_MS:
                    break
                if wanted:
                    batch = [each for each in batch if each.key in wanted]
                if len(needles) == 1:
                    batch = [each for each in batch if needles[0] in (each.value or b"")]
                elif needles:
                    batch = [each for each in batch if search(each.value or b"")]
                entries = entries_of(topic, partition, batch)
                if entries := [each for each in entries if not each.error and since <= each.at <= until]:
                    yield entries

    async def all(
        self, topic: str, since: int = 0, until: int = END, *, keys: Collection[str] = (), containing: Needles = ()
    ) -> list[Entry]:
        batches = self.records(topic, since, until, keys=keys, containing=containing)
        return [each async for batch in batches for each in batch]

    async def follow(self, names: Iterable[str], since: int = 0) -> AsyncIterator[list[Entry]]:
        """The readable records of these topics as they come, each batch from one partition.

        An empty batch says that all there is has been read. An export ends after the first.
        """
        positions: dict[tuple[str, int], int] = {}
        names = list(names)
        while True:
            for topic in names:
                for partition, offsets in (await self.store.extents(topic, since)).items():
                    start = max(offsets.start, positions.get((topic, partition), offsets.start))
                    positions[topic, partition] = offsets.stop
                    async for batch in self.store.fetch(topic, partition, range(start, offsets.stop)):
                        if entries := [each for each in entries_of(topic, partition, batch) if not each.error]:
                            yield entries
            yield []
            if not self.is_live:
                return
            await asyncio.sleep(_FOLLOW_SECONDS)

    async def decisions(self, since: int = 0, until: int = END, *, containing: Needles = ()) -> list[Decision]:
        """Each once, in the order that they were made."""
        return in_order(await self.all(topics.DECISIONS, since, until, containing=containing))

    async def launches(self, since: int = 0, until: int = END, *, containing: Needles = ()) -> list[Launch]:
        entries = await self.all(topics.LAUNCHES, since, until, containing=containing)
        return sorted((each.value for each in entries), key=lambda each: each.at)

    async def catalog(self, at: int = END) -> Catalog | None:
        """The one in force at that time, or else the earliest that is left."""
        kept = (await self.store.extents(topics.CATALOG))[0]
        after = (await self.store.extents(topics.CATALOG, at + 1))[0].start
        # The record just before nearly always serves, and they are large.
        for offsets in (range(max(kept.start, after - 1), after), range(kept.start, after)):
            if found := await self._catalogs(offsets):
                return found[-1]
        return await oldest_catalog(self.store) or next(iter(await self._catalogs(kept)), None)

    async def _catalogs(self, offsets: range) -> list[Catalog]:
        batches = decoded(self.store, topics.CATALOG, 0, offsets)
        return [each.value async for batch in batches for each in batch if not each.error]

    async def window_entries(self, span: Span = EVERYTHING) -> list[Entry]:
        """The windows of this epoch, without their decisions. One that was repeated in the topic comes once."""
        found: list[Entry] = []
        async for batch in self.records(topics.WINDOWS, span.since, span.until):
            for entry in batch:
                cut = entry.value.cut
                is_new = not found or cut.number > found[-1].value.cut.number
                if cut.epoch == self.epoch and is_new and span.holds(entry.value):
                    found.append(entry)
        return found

    async def windows(self, span: Span = EVERYTHING) -> AsyncIterator[Stored]:
        """The windows committed so far, each with its decisions."""
        async for stored in self.with_decisions([each.value for each in await self.window_entries(span)]):
            yield stored

    async def with_decisions(self, windows: Sequence[Window]) -> AsyncIterator[Stored]:
        if not windows:
            return
        gathered = await _Gathered.open(self, min(each.cut.at for each in windows))
        for window in windows:
            stored = await gathered.take(window)
            while not stored.is_whole and self.is_live and abs(now_ms() - window.cut.at) < _MARKER_LAG_MS:
                await asyncio.sleep(_FOLLOW_SECONDS)
                gathered = await _Gathered.open(self, window.cut.at)
                stored = await gathered.take(window)
            yield stored


class _Gathered:
    """Decisions from every partition, read only as far as the window that is asked for."""

    def __init__(self, epoch: str, feeds: dict[int, AsyncIterator[list[Entry]]]) -> None:
        self._epoch, self._feeds = epoch, feeds
        self._reached = dict.fromkeys(feeds, 0)
        self._ahead: dict[int, dict[int, Entry]] = defaultdict(dict)

    @classmethod
    async def open(cls, source: Source, since: int) -> _Gathered:
        extents = await source.store.extents(topics.DECISIONS, since)
        feeds = {number: decoded(source.store, topics.DECISIONS, number, each) for number, each in extents.items()}
        return cls(source.epoch, feeds)

    async def take(self, window: Window) -> Stored:
        number = window.cut.number
        found = self._ahead[number]
        for partition, feed in self._feeds.items():
            while len(found) < window.decisions and self._reached[partition] <= number:
                if (batch := await anext(feed, None)) is None:
                    self._reached[partition] = END
                for entry in batch or ():
                    if not entry.error and entry.value.id.startswith(self._epoch) and entry.value.window >= number:
                        self._reached[partition] = entry.value.window
                        self._ahead[entry.value.window].setdefault(entry.value.index, entry)
        del self._ahead[number]
        return Stored(window, [found[index] for index in range(window.decisions) if index in found])


async def decoded(store: Store, topic: str, partition: int, offsets: range) -> AsyncIterator[list[Entry]]:
    async for batch in store.fetch(topic, partition, offsets):
        yield entries_of(topic, partition, batch)


def in_order(entries: Iterable[Entry]) -> list[Decision]:
    unique = {each.value.id: each.value for each in entries}
    return sorted(unique.values(), key=lambda each: (each.at, each.index))


@asynccontextmanager
async def opened(place: Bus | Path) -> AsyncIterator[Source]:
    if isinstance(place, Path):
        yield read_export(place)
        return
    epoch = await existing_epoch(place)
    async with kafka_store(place) as store:
        yield Source(store, place.prefix, epoch, is_live=True)
