"""Follows the agents of one process, and serves its probes and metrics.

The servers share the agents' event loop, so a loop that is blocked fails the probes too.
"""

import asyncio
import errno
import logging
import math
import time
from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager
from dataclasses import dataclass
from typing import Any

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from ..schemas.base import OperationError
from ..schemas.settings import Monitoring
from ..streams.bridge import Agent, Consumed
from ..streams.log import Log
from ..streams.threads import in_thread
from . import metrics

log = logging.getLogger(__name__)

Handler = Callable[[web.Request], Awaitable[web.Response]]
_METRICS_PORT, _PROBE_PORT = 8080, 8081
_UNREADY_SECONDS = 10  # Longer than the wait between an agent's tries.


@dataclass
class _Pulse:
    busy_since: float = math.inf
    failed_at: float = -math.inf

    def busy_seconds(self) -> float:
        return max(time.monotonic() - self.busy_since, 0)


class Monitor:
    def __init__(self, settings: Monitoring, shared: Log) -> None:
        self._settings, self._log = settings, shared
        self._pulses: dict[str, _Pulse] = {}

    def follow(self, agents: Mapping[str, Callable[[], Agent[Any]]]) -> dict[str, Callable[[], Agent[Any]]]:
        return {name: self._followed(name, make) for name, make in agents.items()}

    def stuck(self) -> list[str]:
        """Standing by and waiting for records are not being stuck, and neither is failing through an outage."""
        busy = {name: each.busy_seconds() for name, each in self._pulses.items()}
        return [f"{n} has spent {s:.0f} s on one batch" for n, s in busy.items() if s > self._settings.stuck_seconds]

    def unready(self) -> list[str]:
        """One that stands by is ready, or a rolling update could never replace the leader."""
        recently = time.monotonic() - _UNREADY_SECONDS
        failing = [f"{name} is failing" for name, each in self._pulses.items() if each.failed_at > recently]
        return failing + ["Kafka does not answer"] * self._log.failing + self.stuck()

    async def serve(self) -> None:
        """Until cancelled."""
        each = self._settings
        probes = {"/healthz": _probe(self.stuck), "/readyz": _probe(self.unready)}
        async with AsyncExitStack() as stack:
            listeners = [
                _listening(each.address, each.metrics_port, _METRICS_PORT, "METRICS_PORT", {"/metrics": _metrics}),
                _listening(each.address, each.probe_port, _PROBE_PORT, "HEALTH_PROBE_PORT", probes),
            ]
            log.info("metrics on port %d, probes on port %d", *[await stack.enter_async_context(x) for x in listeners])
            await asyncio.Event().wait()

    def _followed(self, name: str, make: Callable[[], Agent[Any]]) -> Callable[[], Agent[Any]]:
        pulse = self._pulses[name] = _Pulse()
        metrics.AGENT_BUSY.labels(name).set_function(pulse.busy_seconds)
        metrics.AGENT_WORKING.labels(name)
        metrics.AGENT_FAILURES.labels(name)
        return lambda: _Followed(name, make(), pulse)


class _Followed(Agent[Any]):
    def __init__(self, name: str, agent: Agent[Any], pulse: _Pulse) -> None:
        self._name, self._agent, self._pulse = name, agent, pulse

    @asynccontextmanager
    async def term(self) -> AsyncIterator[None]:
        try:
            async with self._agent.term():
                with metrics.AGENT_WORKING.labels(self._name).track_inprogress():
                    yield
        except Exception:
            self._pulse.failed_at = time.monotonic()
            metrics.AGENT_FAILURES.labels(self._name).inc()
            raise

    def batches(self) -> AsyncGenerator[Any]:
        return self._agent.batches()

    async def handle(self, batch: Any) -> None:
        if isinstance(batch, Consumed):
            metrics.batch_read(self._name, (each.at for each in batch.records))
        self._pulse.busy_since = time.monotonic()
        try:
            await self._agent.handle(batch)
        finally:
            self._pulse.busy_since = math.inf


def _probe(problems: Callable[[], list[str]]) -> Handler:
    async def answer(_: web.Request) -> web.Response:
        found = problems()
        return web.Response(status=503 if found else 200, text="\n".join(found or ["ok"]) + "\n")

    return answer


async def _metrics(_: web.Request) -> web.Response:
    return web.Response(body=await in_thread(generate_latest), headers={"Content-Type": CONTENT_TYPE_LATEST})


@asynccontextmanager
async def _listening(
    address: str, port: int | None, usual: int, variable: str, routes: Mapping[str, Handler]
) -> AsyncIterator[int]:
    app = web.Application()
    app.add_routes(web.get(path, handler) for path, handler in routes.items())
    runner = web.AppRunner(app, access_log=None, shutdown_timeout=1)
    await runner.setup()
    try:
        for candidate in (usual, 0) if port is None else (port,):
            try:
                await web.TCPSite(runner, address or "127.0.0.1", candidate).start()
                break
            except OSError as error:
                if port is not None or not candidate or error.errno != errno.EADDRINUSE:
                    problem = f"cannot listen on {address} port {candidate}: {error.strerror}"
                    raise OperationError(f"{problem}; check {variable} and HEADRACE_BIND_ADDRESS") from error
        yield runner.addresses[0][1]
    finally:
        await runner.cleanup()
