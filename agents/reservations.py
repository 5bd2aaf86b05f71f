"""Follows nodes to the end of their capacity reservations."""

import logging
from collections.abc import AsyncGenerator

from ..cloud.records import instance_id_of
from ..kube.resources import NODE_CLAIMS, NODE_CLASSES, NODES
from ..schemas import names
from ..schemas.api.ec2nodeclass import EC2NodeClass
from ..schemas.api.nodeclaim import NodeClaim
from ..streams.bridge import Agent, ticks, together
from .doom import doom
from .node_claims import RESERVATION_KEYS
from .runtime import Runtime, attempt

log = logging.getLogger(__name__)

_RELABELLED = {"metadata": {"labels": {names.CAPACITY_TYPE: names.ON_DEMAND, **dict.fromkeys(RESERVATION_KEYS)}}}


class Reservations(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()

    def batches(self) -> AsyncGenerator[None]:
        return ticks(self._runtime.settings.sweep_seconds / 2)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        reserved = {
            instance_id_of(claim.status.provider_id): claim
            for claim in await runtime.claims()
            if claim.status.provider_id
            and claim.metadata.labels.get(names.CAPACITY_TYPE) == names.RESERVED
            and not claim.metadata.deletion_timestamp
        }
        if not reserved:
            return
        classes = (await runtime.mirror(NODE_CLASSES, EC2NodeClass)).values()
        expiring = {each.id for c in classes for each in c.status.capacity_reservations if each.state == "expiring"}
        instances = await attempt("list reserved instances", runtime.aws(runtime.cloud.instances_by_id, [*reserved]))
        steps = [self._relabel(reserved[each.id]) for each in instances or () if not each.reservation_id]
        steps += [self._vacate(c) for c in reserved.values() if c.metadata.labels.get(names.RESERVATION_ID) in expiring]
        await together(*(attempt("follow a reservation", step) for step in steps))

    async def _relabel(self, claim: NodeClaim) -> None:
        """The Node first, since the claim's label is what brings us back here."""
        if claim.status.node_name:
            await attempt("relabel a Node", self._api.patch(NODES, claim.status.node_name, _RELABELLED))
        await self._api.patch(NODE_CLAIMS, claim.metadata.name, _RELABELLED)
        log.info("%s has left its reservation, and is now on-demand", claim.metadata.name)

    async def _vacate(self, claim: NodeClaim) -> None:
        await doom(self._api, claim, "CapacityBlockExpiring", "its capacity block is about to end")
