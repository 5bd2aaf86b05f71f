"""Gives each planned pod a toleration for the taint that keeps its node's room for it."""

import logging
from collections.abc import AsyncGenerator

import tenacity

from ..kube.client import Client
from ..kube.errors import NotFound, Refused
from ..kube.resources import NODE_CLAIMS, PODS
from ..schemas import names
from ..schemas.events import ClaimOrdered, PodsPlaced
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume, together
from ..streams.codecs import now_ms
from .runtime import Runtime, attempt
from .views import UnboundPod

log = logging.getLogger(__name__)

_OLD_NEWS_MS = 300_000


class Steering(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(12)

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.DECISIONS, "steering")

    async def handle(self, batch: Consumed) -> None:
        if not self._runtime.settings.steering:
            return
        nodes, planned = await self._runtime.nodes(), {}
        for each in sorted(batch.records, key=lambda each: each.window):
            if now_ms() - each.at > _OLD_NEWS_MS:
                continue
            if isinstance(each, ClaimOrdered):
                planned.update(dict.fromkeys(each.claim.pods, each.claim.name))
            elif isinstance(each, PodsPlaced) and each.claim:
                node = nodes.get(each.node)
                if each.move or node is None or node.steered or node.has_taint(names.UNREGISTERED_TAINT):
                    planned.update(dict.fromkeys(each.pods, each.claim))
        unbound = await self._runtime.unbound_pods()
        refusals = await together(*(self._tolerate(key, unbound.get(key), claim) for key, claim in planned.items()))
        refused = {claim: why for claim, why in zip(planned.values(), refusals, strict=True) if why}
        await together(*(attempt(f"unsteer {claim}", self._give_up(claim, why)) for claim, why in refused.items()))

    async def _tolerate(self, key: str, pod: UnboundPod | None, claim: str) -> str:
        """Returns why the patch was refused, if it was."""
        pod = pod or await self._api.find(PODS, key, UnboundPod)
        if pod is None or pod.spec.node_name or pod.steered_to == claim:
            return ""
        toleration = {"key": names.STEERING_TAINT, "operator": "Equal", "value": claim, "effect": "NoSchedule"}
        return await add_toleration(self._api, pod, toleration)

    @tenacity.retry(  # The launcher may not have created the claim yet.
        retry=tenacity.retry_if_exception_type(NotFound),
        wait=tenacity.wait_fixed(0.25),
        stop=tenacity.stop_after_delay(3),
        reraise=True,
    )
    async def _give_up(self, claim: str, why: str) -> None:
        await self._api.patch(NODE_CLAIMS, claim, {"metadata": {"annotations": {names.STEERED_ANNOTATION: "false"}}})
        log.warning("leaving %s open to any pod: %s", claim, why)


async def add_toleration(api: Client, pod: UnboundPod, toleration: dict[str, str]) -> str:
    """Returns why the patch was refused, if it was."""
    path, value = ("/spec/tolerations/-", toleration) if pod.spec.tolerations else ("/spec/tolerations", [toleration])
    try:
        await api.patch(PODS, pod.metadata.key, [{"op": "add", "path": path, "value": value}], "json")
    except NotFound:
        pass
    except Refused as error:
        return str(error)
    return ""
