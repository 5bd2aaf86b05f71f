"""Blocking work, off the event loop."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future


async def in_thread[**P, T](call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
    """As `asyncio.to_thread`, except that a slow call to AWS or a compiler does not hold up the exit."""
    future: Future[T] = Future()

    def work() -> None:
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(call(*args, **kwargs))
            except Exception as error:
                future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return await asyncio.wrap_future(future)
