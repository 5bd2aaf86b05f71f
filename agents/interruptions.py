"""Drains the nodes that EC2 is about to take or that have failed, and shuns the offerings that it is taking back."""

import logging
from collections.abc import AsyncGenerator, Iterable

from ..cloud.interruptions import Cause, Interruption, Message
from ..cloud.records import instance_id_of
from ..schemas import names
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.base import OperationError
from ..schemas.catalog import Offering
from ..schemas.events import Launch
from ..streams.bridge import Agent, ticks, together
from ..streams.codecs import now_ms
from . import metrics
from .doom import announce, doom
from .runtime import Runtime, attempt

log = logging.getLogger(__name__)

_WORDS = {
    Cause.SPOT: ("SpotInterruption", "EC2 is reclaiming the spot instance"),
    Cause.RESERVATION: ("ReservationInterruption", "EC2 is reclaiming the reservation of the instance"),
    Cause.MAINTENANCE: ("ScheduledMaintenance", "EC2 has scheduled maintenance for the instance"),
    Cause.STATE: ("InstanceStateChange", "EC2 reports the end of the instance"),
    Cause.UNHEALTHY: ("InstanceUnhealthy", "a status check keeps failing for the instance"),
    Cause.REBALANCE: ("RebalanceRecommendation", "EC2 may soon reclaim the spot instance"),
}


class Interruptions(Agent[None]):
    """A message is deleted only once it has been acted on."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._queue = runtime, runtime.settings.interruption_queue
        self._responder = _Responder(runtime)

    def batches(self) -> AsyncGenerator[None]:
        return ticks(0 if self._queue else 3600)  # The call itself waits for messages.

    async def handle(self, _: None) -> None:
        if not self._queue:
            return
        runtime = self._runtime
        messages = await runtime.aws(runtime.cloud.receive_interruptions, self._queue)
        claims = await self._responder.claims() if messages else {}
        handled = await together(*(attempt("handle an interruption", self._handle(each, claims)) for each in messages))
        done = [each for each in handled if each]
        await runtime.aws(runtime.cloud.delete_interruptions, self._queue, done)
        metrics.MESSAGES_DELETED.inc(len(done))

    async def _handle(self, message: Message, claims: dict[str, NodeClaim]) -> Message:
        metrics.message_received(message)
        await self._responder.respond(message.interruptions, claims)
        return message


class StatusChecks(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._responder = runtime, _Responder(runtime)

    def batches(self) -> AsyncGenerator[None]:
        return ticks(self._runtime.settings.sweep_seconds / 2)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        if claims := await self._responder.claims():
            for each in await attempt("read status checks", runtime.aws(runtime.cloud.poll_instance_status)) or ():
                await attempt(f"drain instance {each.instance_id}", self._responder.respond([each], claims))


class Reports(Agent[None]):
    """Tells Kafka of the offerings that were marked, when it is there. No drain waits for this."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._failing = runtime, False

    def batches(self) -> AsyncGenerator[None]:
        return ticks(0.5)

    async def handle(self, _: None) -> None:
        try:
            await self._runtime.launches.flush()
            self._failing = False
        except OperationError as error:
            if not self._failing:
                log.warning("interruptions will be published later: %s", error)
            self._failing = True


class _Responder:
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(10)

    async def claims(self) -> dict[str, NodeClaim]:
        claims = await self._runtime.claims()
        return {instance_id_of(each.status.provider_id): each for each in claims if each.status.provider_id}

    async def respond(self, interruptions: Iterable[Interruption], claims: dict[str, NodeClaim]) -> None:
        """The queue hears of the whole account, so an instance that no claim holds is none of our business."""
        for each in interruptions:
            if (claim := claims.get(each.instance_id)) is None:
                continue
            reason, words = _WORDS[each.cause]
            message = f"{words} {each.instance_id}" + (f" ({each.detail})" if each.detail else "")
            if offering := _reclaimed(each.cause, claim):
                await self._shun(offering, reason, message)  # First, so that the replacement avoids it.
            if each.drains:
                await doom(self._api, claim, reason, message, forced=each.forced)
            else:
                await announce(self._api, claim, reason, message)

    async def _shun(self, offering: Offering, reason: str, message: str) -> None:
        runtime, at = self._runtime, now_ms()
        runtime.launches.postpone(Launch(at, reason=reason, message=message, sold_out=(offering,)))
        await runtime.unavailable.mark([offering], at + int(runtime.settings.unavailable_seconds * 1000))


def _reclaimed(cause: Cause, claim: NodeClaim) -> Offering | None:
    labels = claim.metadata.labels
    if cause == Cause.RESERVATION and names.RESERVATION_ID in labels:
        return Offering(names.RESERVED, labels[names.RESERVATION_ID], "*")
    if cause == Cause.SPOT and labels.get(names.CAPACITY_TYPE) == names.SPOT:
        instance_type, zone = labels.get(names.INSTANCE_TYPE), labels.get(names.ZONE)
        return Offering(names.SPOT, instance_type, zone) if instance_type and zone else None
    return None
