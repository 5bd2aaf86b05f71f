"""Names each instance after its Node. Claims share a launch call, so it cannot carry tags that differ by claim."""

from collections.abc import AsyncGenerator

from ..cloud.records import instance_id_of
from ..kube.resources import NODE_CLAIMS, NODE_CLASSES
from ..schemas import names
from ..schemas.api.ec2nodeclass import EC2NodeClass
from ..schemas.api.nodeclaim import NodeClaim
from ..streams.bridge import Agent, ticks, together
from .runtime import Runtime, attempt

_TAGGED = names.AWS + "tagged"
_SECONDS, _AT_A_TIME = 5, 10  # Well inside EC2's limit, which other tools in the account share.


class Tagging(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()
        self._tries: dict[str, int] = {}

    def batches(self) -> AsyncGenerator[None]:
        return ticks(_SECONDS)

    async def handle(self, _: None) -> None:
        due = [
            each
            for each in await self._runtime.claims()
            if each.status.node_name
            and _TAGGED not in each.metadata.annotations
            and not each.metadata.deletion_timestamp
        ]
        self._tries = {each.metadata.uid: self._tries.get(each.metadata.uid, 0) for each in due}
        due.sort(key=lambda each: self._tries[each.metadata.uid])
        await together(
            *(attempt(f"tag the instance of {each.metadata.name}", self._tag(each)) for each in due[:_AT_A_TIME])
        )

    async def _tag(self, claim: NodeClaim) -> None:
        runtime = self._runtime
        self._tries[claim.metadata.uid] += 1
        node_class = (await runtime.mirror(NODE_CLASSES, EC2NodeClass)).get(claim.spec.node_class_ref.name)
        tags = {"karpenter.sh/nodeclaim": claim.metadata.name}
        if not (node_class and "Name" in node_class.spec.tags):
            tags["Name"] = claim.status.node_name
        await runtime.aws(runtime.cloud.tag, instance_id_of(claim.status.provider_id), tags)
        await self._api.patch(NODE_CLAIMS, claim.metadata.name, {"metadata": {"annotations": {_TAGGED: "true"}}})
