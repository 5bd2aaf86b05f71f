"""Watches the cluster, and publishes the trimmed objects that have changed."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import AbstractAsyncContextManager, aclosing
from typing import Any

from aiolimiter import AsyncLimiter

from ..kube.watch import Event, Watch
from ..schemas.api.kinds import KINDS, Kind
from ..schemas.base import InputError
from ..streams.bridge import Agent, ticks
from ..streams.codecs import Change, Message, topic_of
from ..streams.published import Published, publishing
from ..streams.writer import dead_letter
from .runtime import Runtime
from .shadow import shown_to_shadow

_HEARTBEAT_SECONDS = 2
_WRITES_A_SECOND = 10  # A transaction costs the brokers and every reader more than its records do.


class Watcher(Agent[Published]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._watches = {kind: Watch(runtime.api, kind, kind.struct, optional=kind.optional) for kind in KINDS}
        # The latest of each object, so that a slow broker costs memory by the object and not by the event.
        self._changes: dict[tuple[type, str], Change] = {}
        self._listed: dict[type, frozenset[str]] = {}
        self._letters: dict[tuple[str, str], Message] = {}
        self._changed = asyncio.Event()
        self._vouch_at = 0.0

    def term(self) -> AbstractAsyncContextManager[None]:
        return self._runtime.lease("watcher")

    async def batches(self) -> AsyncGenerator[Published]:
        async with publishing(self._runtime.log) as published:
            tasks = [asyncio.create_task(self._follow(kind)) for kind in KINDS]
            pace = AsyncLimiter(_WRITES_A_SECOND, 1)
            try:
                async for _ in ticks(0.25, self._changed):
                    await pace.acquire()
                    for task in filter(asyncio.Task.done, tasks):
                        task.result()
                    yield published
            finally:
                for task in tasks:
                    task.cancel()
                await asyncio.gather(*tasks, return_exceptions=True)

    async def handle(self, published: Published) -> None:
        live = all(watch.current for watch in self._watches.values())
        changes, letters, listed = self._changes, self._letters, self._listed
        self._changes, self._letters, self._listed = {}, {}, {}
        for kind, keys in listed.items():
            for key in published.keys(kind) - keys:
                changes.setdefault((kind, key), Change(kind, key, None))
        await published.publish(changes.values(), letters.values())
        if live and time.monotonic() >= self._vouch_at:
            await published.vouch()
            self._vouch_at = time.monotonic() + _HEARTBEAT_SECONDS

    async def _follow(self, kind: Kind) -> None:
        async with aclosing(self._watches[kind].__aiter__()) as batches:
            async for batch in batches:
                for event in batch.events:
                    self._note(kind, event)
                if (listed := batch.listed) is not None:
                    self._listed[kind.record] = listed
                    for key in [key for record, key in self._changes if record is kind.record and key not in listed]:
                        self._changes[kind.record, key] = Change(kind.record, key, None)
                self._changed.set()

    def _note(self, kind: Kind, event: Event[Any]) -> None:
        """An object that cannot be read keeps its last readable state."""
        try:
            if event.error and not event.deleted:
                raise InputError(event.error)
            record = None if event.deleted else kind.trim(event.object)
        except InputError as error:
            name = f"{kind.kind}/{event.key}"
            self._letters[name, str(error)] = dead_letter(topic_of(kind.record), name, str(error)[:200])
        else:
            record = shown_to_shadow(record) if self._runtime.settings.dry_run else record
            self._changes[kind.record, event.key] = Change(kind.record, event.key, record)
