"""Lets the pods that consume a provisioned request onto the nodes that are kept shut for it."""

import asyncio
from collections.abc import AsyncGenerator

from ..schemas import names
from ..streams.bridge import Agent, ticks, together
from .holds import Hold, Holds
from .runtime import Runtime, attempt
from .steering import add_toleration
from .views import UnboundPod

_PAUSE_SECONDS = 0.2  # Between passes, so that a burst of pods shares one.
# For any claim: a gang may have thousands, and a booking may also lie on nodes that are shut for others.
_TOLERATION = {"key": names.STEERING_TAINT, "operator": "Exists", "effect": "NoSchedule"}


class Usher(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api, self._wake = runtime, runtime.api.lane(12), asyncio.Event()
        self._holds = Holds(self._api, runtime.settings.request_rules)
        self._tried: set[str] = set()  # By uid. The watch may be behind our patch, and a refusal would only repeat.

    def batches(self) -> AsyncGenerator[None]:
        return ticks(0.5, self._wake)

    async def handle(self, _: None) -> None:
        if not self._runtime.settings.steering:
            return
        waiting = [pod for pod in (await self._runtime.unbound_pods(self._wake)).values() if pod.awaits_usher]
        self._tried &= {pod.metadata.uid for pod in waiting}
        waiting = [pod for pod in waiting if pod.metadata.uid not in self._tried]
        if waiting and any(node.steered for node in (await self._runtime.nodes()).values()):
            await together(*(attempt(f"steer {pod.metadata.key}", self._let_in(pod)) for pod in waiting))
        await asyncio.sleep(_PAUSE_SECONDS)

    async def _let_in(self, pod: UnboundPod) -> None:
        if await self._holds.of(pod.request) is Hold.BOOKED:
            await add_toleration(self._api, pod, _TOLERATION)
            self._tried.add(pod.metadata.uid)
