"""Whether a request still holds its room, read from Kubernetes alone."""

import asyncio
from enum import Enum, auto

from cachetools import TTLCache

from ..kube.client import Client
from ..kube.errors import Refused
from ..schemas.api.kinds import PROVISIONING_REQUESTS
from ..schemas.api.provisioningrequest import ProvisioningRequest, trim_request
from ..schemas.cluster import Request
from ..schemas.requests import RequestRules
from ..streams.codecs import now_ms

_FRESH_SECONDS = 1


class Hold(Enum):
    AWAITED = auto()  # Not provisioned yet.
    BOOKED = auto()
    OVER = auto()


class Holds:
    def __init__(self, api: Client, rules: RequestRules) -> None:
        self._api, self._rules, self._reading = api, rules, asyncio.Lock()
        self._known: TTLCache[str, Request | None] = TTLCache(10_000, _FRESH_SECONDS)

    async def of(self, request: str) -> Hold:
        """`request` is a key, or a ticket."""
        key = "/".join(request.split("/")[:2])
        found = await self._read(key)
        if found is None or found.closed or request not in (key, found.ticket):
            return Hold.OVER
        if not found.provisioned:
            return Hold.AWAITED
        return Hold.BOOKED if now_ms() < found.answered_at + 1000 * self._rules.booking_seconds else Hold.OVER

    async def _read(self, key: str) -> Request | None:
        async with self._reading:  # A gang's nodes all ask at once.
            try:
                return self._known[key]
            except KeyError:
                pass
            try:
                found = await self._api.find(PROVISIONING_REQUESTS, key, ProvisioningRequest)
            except Refused, ValueError:  # We may not read it, or it is no name: then nothing stays shut for it.
                found = None
            self._known[key] = request = trim_request(found) if found else None
            return request
