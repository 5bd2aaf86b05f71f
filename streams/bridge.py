"""The one bridge between sources of work and Faust agents.

Faust's own consumer commits past an event whose agent raised, so it is not used. A source yields a batch, the bridge
hands it to the Faust agent over a channel, and the source resumes, and commits, only once the agent has finished.
After a failure the source is opened afresh, so whatever was not committed comes again.
"""

import asyncio
import logging
import time
from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, Callable, Coroutine, Mapping
from contextlib import AbstractAsyncContextManager, aclosing, nullcontext, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import faust
from aiokafka.errors import KafkaError
from faust.app.base import BootStrategy
from faust.contrib.asgi import faust_app_running

from ..schemas.base import InputError, OperationError
from .errors import Fatal
from .log import Log
from .reader import PATIENT_MS, PROMPT_MS, reading
from .writer import Writer, dead_letters, writing

log = logging.getLogger(__name__)

_CRASH_LIMIT = 5
_CLEAN_UP_SECONDS = 1
_HEALTHY_SECONDS = 60  # Running this long forgives earlier failures.


class Agent[T](ABC):
    """Made anew after every failure, so it holds nothing that it cannot rebuild."""

    def term(self) -> AbstractAsyncContextManager[None]:
        """Held while it works. A lease, for the agents of which only one may run."""
        return nullcontext()

    @abstractmethod
    def batches(self) -> AsyncGenerator[T]: ...

    @abstractmethod
    async def handle(self, batch: T) -> None: ...


class Consumed(NamedTuple):
    records: list[Any]
    writer: Writer


async def consume(shared: Log, topic: str, group: str, *, is_urgent: bool = True) -> AsyncGenerator[Consumed]:
    """The decoded records of a topic, committed for the group when the next batch is asked for."""
    epoch, wait = shared.epoch, PROMPT_MS if is_urgent else PATIENT_MS
    async with reading(shared.bus, topic, group, fetch_wait_ms=wait) as reader, writing(shared.bus) as writer:
        while True:
            entries = await reader.poll(1)
            shared.require(epoch)
            if entries:
                await writer.write(dead_letters(entries))
                yield Consumed([each.value for each in entries if not each.error], writer)
                await reader.commit()


async def ticks(seconds: float, sooner: asyncio.Event | None = None) -> AsyncGenerator[None]:
    """A source for agents that work from what Kubernetes or AWS holds now."""
    sooner = sooner or asyncio.Event()
    while True:
        sooner.clear()
        yield
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await sooner.wait()


async def together[T](*work: Coroutine[Any, Any, T]) -> list[T]:
    """As `gather`, but the first failure cancels the rest, and is raised once they have ended."""
    try:
        async with asyncio.TaskGroup() as group:
            tasks = [group.create_task(each) for each in work]
    except ExceptionGroup as failures:
        raise failures.exceptions[0] from None
    return [task.result() for task in tasks]


async def run_agents(agents: Mapping[str, Callable[[], Agent[Any]]]) -> None:
    """Until cancelled, or until one of them fails for good."""
    asyncio.get_running_loop().set_exception_handler(_report_stray)
    app = _App("headrace", web_enabled=False, store="memory://")
    channels = {name: _wire(app, name) for name in agents}
    async with faust_app_running(app, stop_timeout=5):
        app.flow_control.resume()
        await together(*(_supervise(name, make, channels[name]) for name, make in agents.items()))


def _report_stray(loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
    """aiokafka sets one failure on many futures. Whoever awaited the first has reported it."""
    if not isinstance(context.get("exception"), KafkaError):
        loop.default_exception_handler(context)


class _WithoutKafka(BootStrategy):
    enable_kafka = False


class _App(faust.App):
    BootStrategy = _WithoutKafka
    logger = logging.getLogger("faust.app")

    def _create_directories(self) -> None:
        """There are no tables, and the working folder may be read-only or the user's own."""


@dataclass
class _Delivery:
    agent: Agent[Any]
    batch: Any
    started: asyncio.Future[asyncio.Task[None]]


def _wire(app: faust.App, name: str) -> Any:
    channel = app.channel(maxsize=1)

    async def work(deliveries: faust.StreamT[_Delivery]) -> None:
        async for delivery in deliveries:
            if not delivery.started.cancelled():
                # A task of its own, so that the source can stop it, and hears of its failure.
                handling = asyncio.create_task(delivery.agent.handle(delivery.batch))
                delivery.started.set_result(handling)
                await asyncio.wait([handling])

    app.agent(channel, name=name)(work)
    return channel


async def _pump(agent: Agent[Any], channel: Any) -> None:
    async with agent.term(), aclosing(agent.batches()) as batches:
        async for batch in batches:
            delivery = _Delivery(agent, batch, asyncio.get_running_loop().create_future())
            try:
                await channel.put(delivery)
                handling = await delivery.started
                await asyncio.wait([handling])  # Awaiting the task itself would let it swallow our cancellation.
                handling.result()
            finally:  # A handler must never outlive its source or its lease.
                if not delivery.started.cancel() and not delivery.started.cancelled():
                    await _end(delivery.started.result())


async def _end(task: asyncio.Task[None]) -> None:
    """Cancels until it takes, since a library that the handler calls may swallow a cancellation."""
    while task.cancel():
        await asyncio.wait([task], timeout=_CLEAN_UP_SECONDS)
    if not task.cancelled():
        task.exception()  # It has been raised already, or no longer matters.


async def _supervise(name: str, make: Callable[[], Agent[Any]], channel: Any) -> None:
    """Outages are waited out. A fault of our own gets a few more tries, and then ends the process."""
    failures = crashes = 0
    while True:
        started, error = time.monotonic(), None
        try:
            await _pump(make(), channel)
        except (Fatal, InputError) as fatal:
            raise Fatal(f"{name}: {fatal}") from fatal
        except Exception as caught:
            error = caught
        if time.monotonic() - started > _HEALTHY_SECONDS:
            failures = crashes = 0
        if isinstance(error, OperationError):
            log.warning("%s will start again: %s", name, error)
        else:
            log.error("%s crashed", name, exc_info=error)
            if (crashes := crashes + 1) >= _CRASH_LIMIT:
                raise Fatal(f"{name} crashed {crashes} times in a row: {error!r}")
        await asyncio.sleep(min(0.1 * 2**failures, 5))
        failures = min(failures + 1, 10)
