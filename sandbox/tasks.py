"""Background work that lasts as long as a block does."""

import asyncio
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager
from typing import Any


class Tasks:
    def __init__(self, group: asyncio.TaskGroup) -> None:
        self._group = group
        self._running: set[asyncio.Task[Any]] = set()

    def start[T](self, work: Coroutine[Any, Any, T]) -> asyncio.Task[T]:
        try:
            task = self._group.create_task(work)
        except RuntimeError:  # The block is ending, while callbacks and other tasks still ask for more.
            task = asyncio.create_task(work)
            task.cancel()
        self._running.add(task)
        task.add_done_callback(self._running.discard)
        return task


@asynccontextmanager
async def background() -> AsyncIterator[Tasks]:
    """The tasks are cancelled when the block ends. If one fails, the block is cancelled and raises its error."""
    try:
        async with asyncio.TaskGroup() as group:
            yield Tasks(group)
            raise _Finished
    except BaseExceptionGroup as failures:
        for failure in failures.exceptions:
            if not isinstance(failure, _Finished):
                raise failure from failure.__cause__


class _Finished(Exception):
    """Makes a task group cancel what is left."""
