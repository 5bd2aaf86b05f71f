"""Finishes the launches that someone began, and keeps the catalogue fresh for all launches."""

import time
from collections.abc import AsyncGenerator

from ..schemas import names
from ..streams.bridge import Agent, ticks
from .fleets import Fleets
from .runtime import Runtime, attempt
from .views import awaits_launch, seconds_since

_FIRST_REFRESH_SECONDS, _REFRESH_SECONDS = 10, 120
_ABANDONED_SECONDS = 5  # Until then, a claim is left to the launcher that created it.


class Recovery(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._fleets = Fleets(runtime)
        self._refresh_at = time.monotonic() + _FIRST_REFRESH_SECONDS

    def batches(self) -> AsyncGenerator[None]:
        return ticks(2)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        abandoned = {
            each.metadata.name: each
            for each in await runtime.claims()
            if awaits_launch(each)
            and names.ORDER_ANNOTATION in each.metadata.annotations
            and each.metadata.name not in runtime.launching
            and seconds_since(each.metadata.creation_timestamp) > _ABANDONED_SECONDS
        }
        with runtime.busy_with(abandoned):
            await self._fleets.launch(abandoned.values())
        if time.monotonic() >= self._refresh_at:
            self._refresh_at = time.monotonic() + _REFRESH_SECONDS
            await attempt("fetch the catalogue", runtime.catalog())
