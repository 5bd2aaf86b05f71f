"""A local copy of one kind of object, kept up to date by a watch."""

import asyncio
import logging
from collections.abc import Callable
from contextlib import aclosing

from .watch import Watch

log = logging.getLogger(__name__)


class Mirror[T]:
    """Run `run` as a task, await `synced.wait()`, then read `objects` by key.

    `on_change(key, old, new)` is called after each change; None stands for absent. It must not block.
    An object that cannot be decoded is logged, and keeps its last readable state.
    """

    def __init__(self, watch: Watch[T], on_change: Callable[[str, T | None, T | None], None] | None = None) -> None:
        self.watch = watch
        self.objects: dict[str, T] = {}
        self.synced = asyncio.Event()
        self._on_change = on_change

    async def run(self) -> None:
        async with aclosing(self.watch.__aiter__()) as batches:
            async for batch in batches:
                for event in batch.events:
                    if event.error and not event.deleted:
                        log.warning("cannot read %s %s: %s", self.watch.resource.kind, event.key, event.error)
                    else:
                        self._set(event.key, None if event.deleted else event.object)
                if batch.listed is not None:
                    for key in self.objects.keys() - batch.listed:
                        self._set(key, None)
                    self.synced.set()

    def _set(self, key: str, new: T | None) -> None:
        old = self.objects.get(key)
        if new is None:
            self.objects.pop(key, None)
        else:
            self.objects[key] = new
        if self._on_change and old != new:
            self._on_change(key, old, new)
