"""Tells pods why they get no node, and pools why a launch failed, in events that `kubectl describe` shows."""

from collections.abc import AsyncGenerator

from cachetools import TTLCache

from ..kube.events import post_event
from ..kube.resources import NODE_POOLS, PODS
from ..schemas.api.nodepool import NodePool
from ..schemas.events import ClaimFailed, PodsDelayed, PodsUnschedulable
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume, together
from ..streams.codecs import now_ms
from .runtime import Runtime

_PODS_PER_DECISION = 100  # Replicas share a reason, and events are stored in etcd.
_MUTE_SECONDS = 300


class PodEvents(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(4)
        self._said: TTLCache[tuple[str, str], bool] = TTLCache(50_000, _MUTE_SECONDS)

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.DECISIONS, "events", is_urgent=False)

    async def handle(self, batch: Consumed) -> None:
        for each in batch.records:
            if now_ms() - each.at >= 1000 * _MUTE_SECONDS:
                continue
            if isinstance(each, ClaimFailed):
                await self._tell_pool(each)
            elif isinstance(each, PodsUnschedulable):
                await together(*(self._tell(key, each) for key in each.pods[:_PODS_PER_DECISION]))

    async def _tell_pool(self, failure: ClaimFailed) -> None:
        """The claim itself is soon gone, if it ever existed."""
        pool = (await self._runtime.mirror(NODE_POOLS, NodePool)).get(failure.node_pool)
        if pool is None or (pool.metadata.uid, failure.reason) in self._said:
            return
        self._said[pool.metadata.uid, failure.reason] = True
        message, uid = f"NodeClaim {failure.claim}: {failure.message}", pool.metadata.uid
        await post_event(self._api, NODE_POOLS, failure.node_pool, failure.reason, message, uid=uid, warning=True)

    async def _tell(self, key: str, decision: PodsUnschedulable) -> None:
        pod = (await self._runtime.unbound_pods()).get(key)
        if pod is None or (pod.metadata.uid, decision.reason) in self._said:
            return
        self._said[pod.metadata.uid, decision.reason] = True
        reason = "LaunchBackOff" if isinstance(decision, PodsDelayed) else "FailedScheduling"
        await post_event(self._api, PODS, key, reason, decision.reason, uid=pod.metadata.uid, warning=True)
