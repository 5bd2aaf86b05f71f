"""Says on each NodeOverlay whether it applies."""

import asyncio
from collections.abc import AsyncGenerator

import msgspec

from ..kube.conditions import Condition, set_conditions
from ..schemas.api.kinds import NODE_OVERLAYS
from ..schemas.api.nodeoverlay import NodeOverlay, trim_overlay
from ..schemas.base import InputError
from ..streams.bridge import Agent, ticks, together
from .runtime import Runtime, attempt


class Overlays(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api, self._wake = runtime, runtime.api.lane(), asyncio.Event()

    def batches(self) -> AsyncGenerator[None]:
        return ticks(60, self._wake)

    async def handle(self, _: None) -> None:
        overlays = await self._runtime.mirror(NODE_OVERLAYS, NodeOverlay, self._wake, optional=True)
        await together(*(attempt(f"update NodeOverlay {name}", self._report(each)) for name, each in overlays.items()))

    async def _report(self, overlay: NodeOverlay) -> None:
        valid = Condition("ValidationSucceeded", True)
        try:
            trim_overlay(overlay)
        except InputError as error:
            valid = Condition(valid.type, False, "RuntimeValidation", str(error))
        ready = valid._replace(type="Ready")
        if "NodeOverlay" not in self._runtime.settings.policy.feature_gates:
            ready = Condition("Ready", False, "FeatureGateClosed", "FEATURE_GATES has NodeOverlay=false")
        known = msgspec.to_builtins(overlay)
        await set_conditions(self._api, NODE_OVERLAYS, overlay.metadata.name, valid, ready, known=known)
