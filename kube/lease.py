"""Leader election on a Lease, by the rules of client-go.

    async with leading(api, "kube-system/headrace-scheduler"):  # Waits for its turn.
        await decide_for_ever()  # Cancelled, and LeaseLost raised, if the lease cannot be kept.

A frozen leader learns of its loss only on waking, so writes that must never overlap need a fence as well.
"""

import asyncio
import logging
import secrets
import socket
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import NamedTuple

from ..schemas.base import OperationError
from .client import Client
from .errors import AlreadyExists, Conflict, KubeError, Unreachable
from .resources import LEASES, Json

log = logging.getLogger(__name__)


class LeaseLost(OperationError):
    """Someone else leads now, or soon will."""


class Timing(NamedTuple):
    duration_seconds: int = 15  # Others take over after seeing no renewal for this long.
    give_up_seconds: float = 10  # The leader stops after failing to renew for this long.
    retry_seconds: float = 1


class _Candidate:
    def __init__(self, api: Client, key: str, identity: str, timing: Timing) -> None:
        self._api, self._key, self._identity, self._timing = api, key, identity, timing
        self._clock = asyncio.get_running_loop().time
        # Expiry is judged by how long we have seen the lease unchanged, since clocks differ between hosts.
        self._seen: Json = {}
        self._seen_at = 0.0

    async def acquire(self) -> float:
        """Wait for the lease. Returns the time at which the winning try began."""
        while True:
            started = self._clock()
            try:
                if await self._try_to_hold():
                    return started
            except Conflict, AlreadyExists:
                pass
            except Unreachable as error:
                log.warning("cannot ask for the lease %s: %s", self._key, error)
            await asyncio.sleep(self._timing.retry_seconds)

    async def keep(self, term: asyncio.Timeout) -> None:
        """Put off the end of `term` with each renewal, and end it at once if the lease is someone else's."""
        while True:
            await asyncio.sleep(self._timing.retry_seconds)
            started = self._clock()
            try:
                async with asyncio.timeout(self._timing.give_up_seconds / 2):
                    held = await self._try_to_hold()
            except (KubeError, TimeoutError) as error:
                log.warning("cannot renew the lease %s: %s", self._key, str(error) or "no answer")
                continue
            if term.expired():
                return
            term.reschedule(started + self._timing.give_up_seconds if held else started)

    async def release(self) -> None:
        def vacate(lease: Json) -> Json | None:
            return {"spec": {"holderIdentity": None}} if lease["spec"].get("holderIdentity") == self._identity else None

        with suppress(KubeError, TimeoutError):  # It then runs out by itself.
            async with asyncio.timeout(3):
                await self._api.modify(LEASES, self._key, vacate)

    async def _try_to_hold(self) -> bool:
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {"holderIdentity": self._identity, "leaseDurationSeconds": self._timing.duration_seconds}
        spec["renewTime"] = now
        lease = await self._api.find(LEASES, self._key)
        if lease is None:
            # A leader whose lease was deleted under it is given time to notice and write it again.
            if self._held_by_another():
                return False
            namespace, _, name = self._key.partition("/")
            metadata = {"namespace": namespace, "name": name}
            await self._api.create(LEASES, {"metadata": metadata, "spec": {**spec, "acquireTime": now}})
            return True
        if (present := lease.get("spec", {})) != self._seen:
            if present.get("holderIdentity") not in (None, "", self._identity, self._seen.get("holderIdentity")):
                log.info("the lease %s is held by %s", self._key, present["holderIdentity"])
            self._seen, self._seen_at = present, self._clock()
        if self._held_by_another():
            return False
        if present.get("holderIdentity") != self._identity:
            spec |= {"acquireTime": now, "leaseTransitions": present.get("leaseTransitions", 0) + 1}
        guard = {"resourceVersion": lease["metadata"]["resourceVersion"]}
        self._seen = (await self._api.patch(LEASES, self._key, {"metadata": guard, "spec": spec}))["spec"]
        return True

    def _held_by_another(self) -> bool:
        runs_out = self._seen_at + self._seen.get("leaseDurationSeconds", self._timing.duration_seconds)
        return self._seen.get("holderIdentity") not in (None, "", self._identity) and self._clock() < runs_out


@asynccontextmanager
async def leading(api: Client, key: str, identity: str = "", timing: Timing = Timing()) -> AsyncIterator[None]:  # noqa: B008
    """Hold the Lease NAMESPACE/NAME for the block. The event loop must stay free enough to renew it."""
    identity = identity or f"{socket.gethostname()}_{secrets.token_hex(4)}"
    candidate = _Candidate(api.lane(1, attempts=1), key, identity, timing)
    term = asyncio.timeout_at(await candidate.acquire() + timing.give_up_seconds)
    log.info("holding the lease %s as %s", key, identity)
    renewal = asyncio.create_task(candidate.keep(term))
    try:
        async with term:
            yield
    except TimeoutError:
        if term.expired():
            raise LeaseLost(f"lost the lease {key}") from None
        raise
    finally:
        renewal.cancel()
        await asyncio.wait([renewal])
        await candidate.release()
