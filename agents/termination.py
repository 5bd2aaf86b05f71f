"""Terminates the instances of drained nodes, and releases the finalizers once they are gone."""

import logging
import time
from collections.abc import AsyncGenerator, Collection
from contextlib import suppress

import msgspec

from ..cloud.errors import Refused
from ..kube.conditions import Condition, set_conditions
from ..kube.errors import NotFound
from ..kube.resources import NODE_CLAIMS, NODES, Json, Resource
from ..schemas import names
from ..schemas.api.meta import FullMetadata
from ..schemas.api.nodeclaim import NodeClaim
from ..streams.bridge import Agent, ticks, together
from . import metrics
from .doom import Doomed, announce, doomed, live_node
from .runtime import Runtime, attempt
from .views import SETTLING_SECONDS, bars_its_order, has_open_token, seconds_in

log = logging.getLogger(__name__)

_REFUSED_SECONDS = 30
_ALIVE = ("pending", "running", "stopping")


class Termination(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(8)
        self._terminating: set[str] = set()  # EC2 has been seen to know these, and has been told.
        self._refused_until: dict[str, float] = {}

    def batches(self) -> AsyncGenerator[None]:
        return ticks(1)

    async def handle(self, _: None) -> None:
        await together(
            *(
                attempt(f"release NodeClaim {each.metadata.name}", self._release_unlaunched(each))
                for each in await self._runtime.claims()
                if _has_nothing_to_end(each)
            )
        )
        found = await doomed(self._runtime)
        self._terminating &= found.keys()
        self._refused_until = {key: at for key, at in self._refused_until.items() if at > time.monotonic()}
        ready = await self._ready({key: each for key, each in found.items() if key not in self._refused_until})
        if ready:
            await attempt("terminate instances", self._terminate({key: found[key] for key in ready}))

    async def _ready(self, found: dict[str, Doomed]) -> set[str]:
        """Those that are drained, or have nothing to drain."""
        runtime = self._runtime
        ready = found.keys() & (runtime.drained | self._terminating)
        rest = {key: each for key, each in found.items() if key not in ready}
        for key, (claim, node) in rest.items():
            if claim and not node and await attempt("look for a Node", self._has_no_node(claim)):
                ready.add(key)
        if silent := {key for key, (_, node) in rest.items() if node and not node.ready}:
            # Nobody is left to stop the pods of an instance that is off, so its drain would never end.
            listed = await attempt("list instances", runtime.aws(runtime.cloud.instances_by_id, silent))
            if listed is not None:
                ready |= silent - {each.id for each in listed if each.state in _ALIVE}
        return ready

    async def _has_no_node(self, claim: NodeClaim) -> bool:
        return await live_node(self._api, claim) is None

    async def _terminate(self, batch: dict[str, Doomed]) -> None:
        runtime = self._runtime
        try:
            left: Collection[str] = await runtime.aws(runtime.cloud.terminate, batch)
        except Refused as error:
            await self._refused(batch, error)
            return
        await together(
            *(
                attempt(f"see instance {key} out", self._wait(key, each) if key in left else self._finish(key, each))
                for key, each in batch.items()
            )
        )

    async def _refused(self, batch: dict[str, Doomed], error: Refused) -> None:
        """One instance with termination protection must not keep the finalizers of the others."""
        if len(batch) > 1:
            for key, each in batch.items():
                await self._terminate({key: each})
            return
        [(key, (claim, _))] = batch.items()
        self._refused_until[key] = time.monotonic() + _REFUSED_SECONDS
        log.warning("cannot terminate instance %s: %s", key, error)
        if claim:
            await announce(self._api, claim, "FailedTerminating", str(error), warning=True)

    async def _wait(self, instance_id: str, objects: Doomed) -> None:
        self._terminating.add(instance_id)
        if claim := objects.claim:
            condition, known = Condition("InstanceTerminating", True), msgspec.to_builtins(claim)
            await set_conditions(self._api, NODE_CLAIMS, claim.metadata.name, condition, known=known)

    async def _finish(self, instance_id: str, objects: Doomed) -> None:
        claim, node = objects
        age = seconds_in(claim, "Launched") if claim and not node else None
        if age is not None and age < SETTLING_SECONDS and instance_id not in self._terminating:
            return  # Another process launched it, and EC2 may not list it yet.
        if node:
            with suppress(NotFound):
                await self._api.delete(NODES, node.metadata.name, uid=node.metadata.uid)
                await self._release(NODES, node.metadata)
        if claim and bars_its_order(claim):
            return
        if claim:
            await self._release(NODE_CLAIMS, claim.metadata)
            metrics.terminated(claim, had_node=bool(node or claim.status.node_name))
        log.info("instance %s is gone", instance_id)

    async def _release_unlaunched(self, claim: NodeClaim) -> None:
        live = await self._api.get(NODE_CLAIMS, claim.metadata.name, NodeClaim)
        if _has_nothing_to_end(live):
            await self._release(NODE_CLAIMS, live.metadata)

    async def _release(self, resource: Resource, metadata: FullMetadata) -> None:
        def release(obj: Json) -> Json | None:
            finalizers = obj["metadata"].get("finalizers", [])
            if obj["metadata"]["uid"] != metadata.uid or names.TERMINATION_FINALIZER not in finalizers:
                return None
            return {"metadata": {"finalizers": [each for each in finalizers if each != names.TERMINATION_FINALIZER]}}

        await self._api.modify(resource, metadata.name, release)


def _has_nothing_to_end(claim: NodeClaim) -> bool:
    is_needed = claim.status.provider_id or has_open_token(claim) or bars_its_order(claim)
    return bool(claim.metadata.deletion_timestamp) and not is_needed
