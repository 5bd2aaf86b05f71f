"""Empties the nodes that are being deleted. It needs only Kubernetes, so a slow AWS delays no eviction."""

import math
import time
from collections.abc import AsyncGenerator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from ..kube import errors
from ..kube.conditions import Condition, set_conditions
from ..kube.resources import NODE_CLAIMS, NODES, PODS, VOLUME_ATTACHMENTS, VOLUME_CLAIMS, Json, object_path
from ..schemas.api.draining import DISRUPTED, BoundPod, Step, deadline_of, next_step
from ..schemas.api.meta import Api
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.api.storage import PersistentVolumeClaim
from ..schemas.api.times import timestamp_of
from ..schemas.names import DEADLINE_ANNOTATION, DO_NOT_DISRUPT
from ..streams.bridge import Agent, ticks, together
from .doom import announce, doomed
from .gates import disruption_patch
from .runtime import Runtime, attempt
from .views import LiveNode

_NO_LOAD_BALANCERS = "node.kubernetes.io/exclude-from-external-load-balancers"
_SHORTEST_SECONDS = 5  # A binding that kube-scheduler began before the taint has landed by then.
_SLOWEST_SECONDS = 10
_MESSAGE_LIMIT = 1000


class _Source(Api):
    persistent_volume_name: str = ""


class _AttachmentSpec(Api):
    node_name: str
    source: _Source


class _Attachment(Api):
    spec: _AttachmentSpec


@dataclass
class _Progress:
    """A drain that is getting nowhere is looked at less and less often."""

    deadline: float
    began: float = field(default_factory=time.time)
    moved: float = field(default_factory=time.time)
    due: float = 0
    remaining: int = 0
    obstacle: str = ""


class Draining(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(8)
        self._evictions = runtime.api.lane(16, attempts=1)  # A 429 is a disruption budget, and a later pass asks again.
        self._progress: dict[str, _Progress] = {}

    def batches(self) -> AsyncGenerator[None]:
        return ticks(0.5)

    async def handle(self, _: None) -> None:
        found, drained = await doomed(self._runtime), self._runtime.drained
        drained.intersection_update(found)
        self._progress = {key: each for key, each in self._progress.items() if key in found}
        steps = []
        for key, (claim, node) in found.items():
            if node and key not in drained:
                deadline = deadline_of(claim) if claim else math.inf
                progress = self._progress.setdefault(key, _Progress(deadline))
                if time.time() >= progress.due or deadline != progress.deadline:
                    progress.deadline, progress.due = deadline, time.time() + _SLOWEST_SECONDS  # Should it fail.
                    steps.append(attempt(f"drain Node {node.metadata.name}", self._advance(key, claim, node, progress)))
        await together(*steps)

    async def _advance(self, instance_id: str, claim: NodeClaim | None, node: LiveNode, progress: _Progress) -> None:
        name, deadline = node.metadata.name, progress.deadline
        if await self._mark(claim, node, deadline):
            progress.began = time.time()
        pods = await self._api.list(PODS, BoundPod, fields=f"spec.nodeName={name}")
        now = time.time()
        step = next_step(pods, now, deadline)
        obstacle = await self._take(step)
        if len(step.remaining) != progress.remaining:
            progress.remaining, progress.moved = len(step.remaining), now
        wakes = (now + min((now - progress.moved) / 5, _SLOWEST_SECONDS), step.next_deletion, deadline)
        progress.due = min(each for each in wakes if each >= now)
        if step.remaining or now < min(progress.began + _SHORTEST_SECONDS, deadline):
            await self._report(claim, Condition("Drained", None, "Draining", obstacle))
            if claim and obstacle and obstacle != progress.obstacle:
                await announce(self._api, claim, "FailedDraining", obstacle, warning=True)
            progress.obstacle = obstacle
            return
        if not (volumes := await self._attached(name, pods)):
            detached = Condition("VolumesDetached", True)
        elif now < deadline:
            detached = Condition("VolumesDetached", None, "AwaitingVolumeDetachment", volumes)
        else:
            detached = Condition("VolumesDetached", False, "TerminationGracePeriodElapsed", volumes)
        await self._report(claim, Condition("Drained", True), detached)
        if detached.status is not None:
            self._runtime.drained.add(instance_id)

    async def _mark(self, claim: NodeClaim | None, node: LiveNode, deadline: float) -> bool:
        """Record the deadline, and shut the node. Returns whether it was open."""
        if claim and deadline < math.inf and DEADLINE_ANNOTATION not in claim.metadata.annotations:
            annotations = {DEADLINE_ANNOTATION: timestamp_of(deadline)}
            # Guarded, so that it cannot replace an earlier deadline that has just been set.
            metadata = {"annotations": annotations, "resourceVersion": claim.metadata.resource_version}
            with suppress(errors.Conflict):
                await self._api.patch(NODE_CLAIMS, claim.metadata.name, {"metadata": metadata})
        if _is_shut(node):
            return False

        def shut(obj: Json) -> Json | None:
            live = msgspec.convert(obj, LiveNode)
            if live.metadata.uid != node.metadata.uid:
                raise errors.NotFound(f"Node {node.metadata.name} has been replaced")
            patch = disruption_patch(live, is_leaving=True)
            patch["spec"]["unschedulable"] = True
            patch["metadata"]["labels"] = {_NO_LOAD_BALANCERS: "karpenter"}
            return None if _is_shut(live) else patch

        await self._api.modify(NODES, node.metadata.name, shut)
        return True

    async def _take(self, step: Step) -> str:
        """Returns the first thing that stands in the way, if any does."""
        refusals = await together(
            *(self._evict(each) for each in step.evict), *(self._delete(*each) for each in step.delete)
        )
        protections = [f"pod {each.metadata.key} has {DO_NOT_DISRUPT}" for each in step.protected]
        return next(filter(None, protections + refusals), "")[:_MESSAGE_LIMIT]

    async def _evict(self, pod: BoundPod) -> str:
        metadata = pod.metadata
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": metadata.name, "namespace": metadata.namespace},
            "deleteOptions": {"preconditions": {"uid": metadata.uid}},
        }
        try:
            with suppress(errors.NotFound, errors.Conflict):
                await self._evictions.request("POST", object_path(PODS, metadata.key, "eviction"), eviction)
        except errors.KubeError as error:
            return f"cannot evict pod {metadata.key}: {error}"
        return ""

    async def _delete(self, pod: BoundPod, grace_seconds: int) -> str:
        try:
            with suppress(errors.Conflict):
                await self._evictions.delete(PODS, pod.metadata.key, uid=pod.metadata.uid, grace_seconds=grace_seconds)
        except errors.KubeError as error:
            return f"cannot delete pod {pod.metadata.key}: {error}"
        return ""

    async def _attached(self, node: str, pods: Iterable[BoundPod]) -> str:
        """The volumes that should detach and have not. Those of pods that go down with the node never will."""
        attachments = (await self._runtime.mirror(VOLUME_ATTACHMENTS, _Attachment)).values()
        volumes = {each.spec.source.persistent_volume_name for each in attachments if each.spec.node_name == node}
        for key in [key for pod in pods if volumes and not pod.finished for key in pod.volume_claims]:
            if held := await self._api.find(VOLUME_CLAIMS, key, PersistentVolumeClaim):
                volumes.discard(held.spec.volume_name)
        return ", ".join(sorted(volumes - {""}))[:_MESSAGE_LIMIT]

    async def _report(self, claim: NodeClaim | None, *conditions: Condition) -> None:
        if claim:
            await set_conditions(
                self._api, NODE_CLAIMS, claim.metadata.name, *conditions, known=msgspec.to_builtins(claim)
            )


def _is_shut(node: LiveNode) -> bool:
    return node.has_taint(DISRUPTED.key) and _NO_LOAD_BALANCERS in node.metadata.labels and not node.steered
