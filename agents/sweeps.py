"""Collects the instances and claims that have lost each other."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Sequence
from datetime import UTC, datetime

from ..cloud.records import Instance, instance_id_of
from ..kube.resources import NODE_CLAIMS, NODES
from ..schemas import names
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.settings import Brake
from ..streams.bridge import Agent, ticks, together
from .brakes import paused
from .doom import doom, drains_when_deleted
from .runtime import Runtime, attempt
from .views import SETTLING_SECONDS, LiveNode, awaits_launch, has_open_token, seconds_in

log = logging.getLogger(__name__)

# What a crash or a takeover left behind is soon old enough to judge, so the first sweeps come quickly.
_EARLY_SWEEPS, _EARLY_SECONDS = 12, 10


class Sweeps(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()

    async def batches(self) -> AsyncGenerator[None]:
        seconds = self._runtime.settings.sweep_seconds
        for _ in range(_EARLY_SWEEPS):
            await asyncio.sleep(min(_EARLY_SECONDS, seconds))
            yield
        async for _tick in ticks(seconds):
            yield

    async def handle(self, _: None) -> None:
        await attempt("sweep", self._sweep())

    async def _sweep(self) -> None:
        """Instances are listed first, so the claim of any of them already exists. A failed listing removes nothing."""
        runtime, started = self._runtime, time.monotonic()
        instances = await runtime.aws(runtime.cloud.instances)
        claims = await self._api.list(NODE_CLAIMS, NodeClaim)
        orphans, alive = _orphans(instances, claims), {each.id for each in instances}
        lost = [
            each
            for each in claims
            if each.spec.node_class_ref.is_ec2
            and each.status.provider_id
            and instance_id_of(each.status.provider_id) not in alive
            and not each.metadata.deletion_timestamp
            and (seconds_in(each, "Launched") or 0) > SETTLING_SECONDS + time.monotonic() - started
        ]
        if not (orphans or lost):
            return
        await runtime.require_own_cluster()
        nodes = {instance_id_of(each.spec.provider_id): each for each in await self._api.list(NODES, LiveNode)}
        if await runtime.karpenter.may_be_running() or await paused(self._api, Brake.SWEEPS):
            return
        await attempt(
            "remove instances that have no NodeClaim", self._collect({key: nodes.get(key) for key in orphans})
        )
        ready = {key for key, each in nodes.items() if each.ready}
        await together(
            *(
                attempt("delete a NodeClaim", doom(self._api, each, "InstanceGone", "its instance is gone"))
                for each in lost
                if instance_id_of(each.status.provider_id) not in ready
            )
        )

    async def _collect(self, orphans: dict[str, LiveNode | None]) -> None:
        """One that has registered may be running pods, so it is drained as any deleted Node is."""
        for key, node in orphans.items():
            if node and not node.metadata.deletion_timestamp:
                log.warning("deleting Node %s: its instance %s has no NodeClaim", node.metadata.name, key)
                await attempt("delete a Node", self._api.delete(NODES, node.metadata.name, uid=node.metadata.uid))
        if bare := [key for key, node in orphans.items() if not (node and drains_when_deleted(node))]:
            log.warning("terminating instances that have no NodeClaim: %s", ", ".join(bare))
            await self._runtime.aws(self._runtime.cloud.terminate, bare)


def _orphans(instances: Sequence[Instance], claims: Sequence[NodeClaim]) -> list[str]:
    claimed = {instance_id_of(each.status.provider_id) for each in claims}
    requests = {each.metadata.annotations[names.FLEET_ANNOTATION] for each in claims if has_open_token(each)}
    # Karpenter's instances carry no token, so any of a pool's could belong to a claim that is still being launched.
    unsettled_pools = {
        each.metadata.labels.get(names.NODE_POOL, "")
        for each in claims
        if awaits_launch(each) and names.ORDER_ANNOTATION not in each.metadata.annotations
    }

    def may_be_claimed(instance: Instance) -> bool:
        if instance.token:
            return any(instance.token in text for text in requests)
        tags = dict(instance.tags)
        return names.NODE_CLASS not in tags or tags.get(names.NODE_POOL) in unsettled_pools

    return [
        each.id
        for each in instances
        if each.id not in claimed
        and each.state != "shutting-down"
        and (datetime.now(UTC) - each.launched_at).total_seconds() > SETTLING_SECONDS
        and not may_be_claimed(each)
    ]
