"""Gathers waiting pods into windows, and decides each one."""

import logging
import time
from collections import Counter
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import asynccontextmanager

from msgspec.structs import replace

from ..planner.solve import VERSION, warm_up
from ..schemas.catalog import Offering
from ..schemas.cluster import Node, Pod
from ..schemas.events import Cut, Decision
from ..schemas.settings import Brake
from ..streams import topics
from ..streams.bridge import Agent
from ..streams.codecs import now_ms
from ..streams.decide import decide_in_time
from ..streams.deciding import Seat, seated
from ..streams.reader import Entry
from ..streams.state import State
from ..streams.threads import in_thread
from ..streams.windows import WindowTimer
from . import metrics
from .brakes import seen_paused
from .pacing import Pacing
from .runtime import Runtime

log = logging.getLogger(__name__)

_REVIEW_SECONDS = 0.5
_HANDOVER_SECONDS = 0.25
_DOUBT_SECONDS = 15


class Scheduler(Agent[tuple[Seat, list[Entry]]]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._settings = runtime, runtime.settings
        self._timer = WindowTimer(runtime.settings.batching)
        self._arrivals = 0
        self._review_at = 0.0
        self._urgent = False
        self._paused = ""
        self._complain_at = 0.0
        self._pacing = Pacing(runtime.settings.policy.calm_seconds)
        self._closed_at = 0.0

    @asynccontextmanager
    async def term(self) -> AsyncIterator[None]:
        await in_thread(warm_up)
        async with self._runtime.lease("scheduler"):
            try:
                yield
            finally:
                metrics.scheduler_sees()

    async def batches(self) -> AsyncGenerator[tuple[Seat, list[Entry]]]:
        async with seated(self._runtime.log) as seat:
            log.info("deciding from window %d on", seat.state.ledger.window + 1)
            self._complain_at = time.monotonic() + _DOUBT_SECONDS
            while True:
                left = self._timer.closes_at - time.monotonic()
                yield seat, await seat.poll(min(left, _REVIEW_SECONDS) if left > 0 else 0.05)

    async def handle(self, batch: tuple[Seat, list[Entry]]) -> None:
        (seat, entries), now = batch, time.monotonic()
        state = seat.state
        changes = (each.value for each in entries if each.topic == topics.PODS and not each.error)
        self._timer.note([each.record for each in changes if each.record], state.seen.all(Pod), now)
        await seat.fold(entries)
        if state.arrivals != self._arrivals if self._timer.is_open else state.pending:
            self._timer.arrive(now)
        self._arrivals = state.arrivals
        self._paused = await seen_paused(self._runtime, Brake.LAUNCHES)
        released = any(each.topic == topics.CAPACITY for each in entries)
        if released or now >= self._review_at:
            await self._review(state, released)
        metrics.batch_read("scheduler", (each.at for each in entries))
        nodes, parked = len(state.seen.all(Node)), len(state.parked)
        metrics.scheduler_sees(synced=not seat.doubt(), nodes=nodes, waiting=len(state.pending), parked=parked)
        if doubt := seat.doubt():
            if now >= self._complain_at:
                log.warning("deciding nothing: %s", doubt)
                self._complain_at = now + 4 * _DOUBT_SECONDS
            await self._keep_house(seat)
            return
        self._complain_at = now + _DOUBT_SECONDS
        if self._urgent or time.monotonic() >= self._timer.closes_at or self._only_successors(state):
            await self._close_window(seat)
        elif not self._timer.is_open:
            await self._keep_house(seat)
        if not state.pending and self._pacing.is_due and not seat.doubt():
            await self._look_around(seat)

    async def _keep_house(self, seat: Seat) -> None:
        """Work that the next window, or the next scheduler, would otherwise find piled up."""
        await seat.checkpoint_if_due()
        await in_thread(seat.state.cluster().resolve, self._settings.policy)

    def _only_successors(self, state: State) -> bool:
        """Their places are known, so there is nothing to gain by gathering them."""
        if not state.pending or time.monotonic() < self._closed_at + _HANDOVER_SECONDS:
            return False
        return all(state.moves.expects(state.seen.all(Pod)[key]) for key in state.pending)

    async def _look_around(self, seat: Seat) -> None:
        """Only while no pod waits, so none is delayed by more than one search."""
        cut = self._cut(seat.state, await self._unavailable(seat.state))
        may_disrupt = not cut.dry_run and not await seen_paused(self._runtime, Brake.DISRUPTION)
        refill, search = await in_thread(self._pacing.look, seat.state, cut, may_disrupt)
        if refill or search:
            started = time.monotonic()
            decisions = await self._decide(seat, replace(cut, refill=refill, search=search), started)
            self._pacing.searched(time.monotonic() - started, found=bool(decisions))

    async def _review(self, state: State, released: bool) -> None:
        """Time alone can call for a window: a promise lapses, a back-off or booking ends, or an offering comes back."""
        last = state.ledger.last_cut
        awaited = state.ledger.parked and last and last.unavailable
        cut = self._cut(state, await self._unavailable(state) if awaited else ())
        started = time.monotonic()
        review = state.review(cut)
        self._review_at = started + max(_REVIEW_SECONDS, 20 * (time.monotonic() - started))
        self._urgent |= (released and bool(review.failures)) or bool(review.moves.deleted or review.moves.ready)
        if any(review) and not self._timer.is_open:
            self._timer.arrive(started)

    async def _close_window(self, seat: Seat) -> None:
        state = seat.state
        cut = self._cut(state, await self._unavailable(state))
        opened = self._timer.opened_at or time.monotonic()
        self._timer.close()
        self._urgent = False
        if state.pending or any(state.review(cut)):
            await self._decide(seat, cut, opened)

    async def _decide(self, seat: Seat, cut: Cut, opened: float) -> list[Decision]:
        state, started = seat.state, time.perf_counter()
        cut, decisions = await in_thread(decide_in_time, state, cut, self._settings.check_batching.timebox_seconds)
        seconds, pods = time.perf_counter() - started, len(state.pending)
        await seat.commit(cut, decisions, pods, seconds)
        made = ", ".join(f"{count} {kind}" for kind, count in Counter(each.type for each in decisions).items())
        summary = f"{pods} pods in {seconds * 1000:.0f} ms: {made or 'nothing to do'}"
        log.info("window %d: %s", cut.number, summary, extra={"window": cut.number})
        metrics.window_decided(decisions, seconds, time.monotonic() - opened)
        await seat.checkpoint_if_due()
        self._closed_at = time.monotonic()
        return decisions

    async def _unavailable(self, state: State) -> tuple[Offering, ...]:
        if self._paused:
            return (Offering("*", "*", "*"),)
        cached = await self._runtime.unavailable.read()
        return tuple(sorted(state.sold_out(now_ms(), cached_too=cached is None).union(cached or ())))

    def _cut(self, state: State, unavailable: tuple[Offering, ...]) -> Cut:
        ledger, settings = state.ledger, self._settings
        return Cut(
            epoch=ledger.epoch,
            number=ledger.window + 1,
            at=max(now_ms(), ledger.at + 1),
            offsets=dict(sorted(ledger.offsets.items())),
            policy=settings.policy,
            promise_ms=int(settings.promise_seconds * 1000),
            unavailable=unavailable,
            planner=VERSION,
            dry_run=settings.dry_run,
            paused=self._paused,
            request_rules=settings.request_rules,
            checks=settings.check_batching.size,
        )
