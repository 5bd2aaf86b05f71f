"""Reopens the nodes that were tainted for a move that nobody lived to make, Karpenter's among them."""

import logging
from collections.abc import AsyncGenerator

from ..kube.resources import NODE_CLAIMS, NODES, Json
from ..schemas import names
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.names import REASON_ANNOTATION
from ..streams.bridge import Agent, ticks, together
from .runtime import Runtime, attempt
from .views import LiveNode, move_of

log = logging.getLogger(__name__)


class Leftovers(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()

    def batches(self) -> AsyncGenerator[None]:
        return ticks(10)

    async def handle(self, _: None) -> None:
        nodes = await self._runtime.nodes_by_provider_id()
        await together(
            *(
                attempt(f"reopen Node {node.metadata.name}", self._reopen(claim.metadata.name, node))
                for claim in await self._runtime.claims()
                if (node := nodes.get(claim.status.provider_id)) and _is_left_over(claim, node)
            )
        )

    async def _reopen(self, claim: str, node: LiveNode) -> None:
        if not _is_left_over(await self._api.get(NODE_CLAIMS, claim, NodeClaim), node):
            return

        def forget(obj: Json) -> Json | None:
            conditions = obj.get("status", {}).get("conditions", [])
            kept = [each for each in conditions if each["type"] != "DisruptionReason"]
            return None if kept == conditions else {"status": {"conditions": kept}}

        await self._api.modify(NODE_CLAIMS, claim, forget, subresource="status")
        taints = [each for each in node.spec.taints if each["key"] != names.DISRUPTED_TAINT]
        guard = {"resourceVersion": node.metadata.resource_version}
        await self._api.patch(NODES, node.metadata.name, {"metadata": guard, "spec": {"taints": taints}})
        log.info("reopened Node %s, which nobody is removing", node.metadata.name)


def _is_left_over(claim: NodeClaim, node: LiveNode) -> bool:
    """headrace marks a Node as it taints it, or has recorded its reason on the claim."""
    leaving = claim.metadata.deletion_timestamp or node.metadata.deletion_timestamp
    return (
        node.has_taint(names.DISRUPTED_TAINT)
        and not (leaving or move_of(node.metadata))
        and REASON_ANNOTATION not in claim.metadata.annotations
    )
