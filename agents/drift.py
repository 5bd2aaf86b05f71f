"""Keeps each claim's Drifted condition. The scheduler decides what to do about it."""

import asyncio
import logging
import time
from collections.abc import AsyncGenerator, Collection

import msgspec

from ..cloud.records import Instance, instance_id_of
from ..kube.conditions import Condition, merged_conditions
from ..kube.resources import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS, Json
from ..schemas import names
from ..schemas.api.drift import drift_from_spec, drift_from_status, hashes, missing_stamps
from ..schemas.api.ec2nodeclass import EC2NodeClass
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.api.nodeclass import trim_node_class
from ..schemas.api.nodepool import NodePool, trim_node_pool
from ..streams.bridge import Agent, ticks, together
from .runtime import Runtime, attempt
from .views import condition_of, seconds_since

log = logging.getLogger(__name__)

_TYPE_GRACE_SECONDS = 3600


class Drift(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()
        self._wake = asyncio.Event()
        self._instances: dict[str, Instance] = {}
        self._list_at = 0.0

    def batches(self) -> AsyncGenerator[None]:
        return ticks(10, self._wake)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        pools = await runtime.mirror(NODE_POOLS, NodePool, self._wake)
        classes = await runtime.mirror(NODE_CLASSES, EC2NodeClass, self._wake)
        claims = [
            each
            for each in await runtime.claims()
            if each.status.provider_id and not each.metadata.deletion_timestamp and names.ZONE in each.metadata.labels
        ]
        if not claims:
            return
        if time.monotonic() >= self._list_at:
            self._list_at = time.monotonic() + runtime.settings.sweep_seconds
            if (listed := await attempt("list instances", runtime.aws(runtime.cloud.instances))) is not None:
                self._instances = {each.id: each for each in listed}
        catalog = await attempt("read the catalogue", runtime.catalog())
        types = {each.name for each in catalog.types} if catalog else set()
        steps = []
        for name, pool in pools.items():
            if (record := trim_node_pool(pool)) is None or record.invalid:
                continue
            node_class = classes.get(record.node_class)
            if node_class and trim_node_class(node_class).not_ready:
                node_class = None
            current = hashes(pool, node_class)
            for claim in (each for each in claims if each.metadata.labels.get(names.NODE_POOL) == name):
                reason, stamps = self._why(claim, pool, node_class, current, types), missing_stamps(claim, current)
                if stamps or reason != _reason_of(claim):
                    steps.append(attempt(f"mark NodeClaim {claim.metadata.name}", self._write(claim, reason, stamps)))
        await together(*steps)

    def _why(
        self,
        claim: NodeClaim,
        pool: NodePool,
        node_class: EC2NodeClass | None,
        current: dict[str, str],
        types: Collection[str],
    ) -> str:
        if reason := drift_from_spec(claim, pool, current):
            return reason
        if node_class is None:  # Nothing can be told now.
            return _reason_of(claim)
        instance = self._instances.get(instance_id_of(claim.status.provider_id))
        network = (instance.subnet_id, instance.security_groups) if instance else ("", ())
        is_old = seconds_since(claim.metadata.creation_timestamp) > _TYPE_GRACE_SECONDS
        is_withdrawn = is_old and types and claim.metadata.labels.get(names.INSTANCE_TYPE) not in types
        return drift_from_status(claim, node_class, *network) or ("InstanceTypeNotFound" if is_withdrawn else "")

    async def _write(self, claim: NodeClaim, reason: str, stamps: dict[str, str]) -> None:
        name = claim.metadata.name

        def change(obj: Json) -> Json | None:
            if obj["metadata"]["uid"] != claim.metadata.uid or _reason_of(msgspec.convert(obj, NodeClaim)) == reason:
                return None
            conditions = merged_conditions(obj, [Condition("Drifted", True, reason)])
            return {"status": {"conditions": [each for each in conditions if reason or each["type"] != "Drifted"]}}

        if stamps:
            guard = {"resourceVersion": claim.metadata.resource_version}
            await self._api.patch(NODE_CLAIMS, name, {"metadata": {"annotations": stamps, **guard}})
        if reason != _reason_of(claim):
            await self._api.modify(NODE_CLAIMS, name, change, subresource="status")
            log.info("NodeClaim %s %s", name, f"has drifted: {reason}" if reason else "is no longer drifted")


def _reason_of(claim: NodeClaim) -> str:
    condition = condition_of(claim, "Drifted")
    return condition.reason or "Drifted" if condition and condition.status == "True" else ""
