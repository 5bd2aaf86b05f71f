"""Carries moves out: shuts their nodes, holds their destinations, deletes their claims, and undoes what is left."""

import logging
from collections import defaultdict
from collections.abc import AsyncGenerator

import msgspec

from ..kube.errors import NotFound
from ..kube.resources import NODE_CLAIMS, NODES, PODS, Json
from ..planner.protection import Protection, anchor, is_movable
from ..schemas import disruption as reasons
from ..schemas import names
from ..schemas.api.disruption import PodDisruptionBudget, trim_pod_budget
from ..schemas.api.draining import DISRUPTED
from ..schemas.api.kinds import POD_BUDGETS
from ..schemas.api.meta import is_true
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.api.pod import Pod, trim_pod
from ..schemas.api.times import timestamp_of
from ..schemas.base import InputError
from ..schemas.events import DisruptionBegun, DisruptionDecision, DisruptionEnded, DisruptionPlanned
from ..schemas.names import DO_NOT_DISRUPT, SCALE_DOWN_DISABLED
from ..schemas.settings import Brake
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume, together
from ..streams.codecs import now_ms
from .brakes import paused
from .doom import doom, live_node
from .gates import Gate, disruption_patch, gate_patch, may_hold
from .runtime import Runtime, attempt
from .views import LiveNode, move_of

log = logging.getLogger(__name__)

_HOLD_MS = 300_000  # A daemon that does not tolerate the taint cannot be replaced meanwhile.
_SLACK_MS = 60_000
_UNMARKED = dict.fromkeys((names.MOVE_ANNOTATION, names.MOVE_UNTIL_ANNOTATION))


class Disruption(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(16)

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.DECISIONS, "disruption", is_urgent=False)

    async def handle(self, batch: Consumed) -> None:
        by_move: dict[str, list[DisruptionDecision]] = defaultdict(list)
        for each in batch.records:
            if isinstance(each, DisruptionDecision):
                by_move[each.move].append(each)
        # Only a move's latest stage counts. A step that fails is not tried again: the scheduler sees that, and cancels.
        await together(*(attempt(f"carry out move {name}", self._take(each[-1])) for name, each in by_move.items()))

    async def _why_not_now(self, deadline: int) -> str:
        """Asked before anything is shut or deleted."""
        return await paused(self._api, Brake.DISRUPTION) or ("the decision is too old" if now_ms() > deadline else "")

    async def _take(self, decision: DisruptionDecision) -> None:
        match decision:
            case DisruptionPlanned(observed=False) if decision.reason in reasons.VOLUNTARY:
                if not await self._why_not_now(decision.at + _SLACK_MS):
                    await together(*(self._shut(name, decision) for name in decision.nodes))
            case DisruptionBegun():
                if why := await self._begin(decision):
                    log.info("move %s does not go ahead: %s", decision.move, why)
                    await self._release(decision)
            case DisruptionEnded():
                await self._release(decision)
                if now_ms() < decision.at + _SLACK_MS:
                    await together(*(self._abandon(name, decision) for name in decision.abandoned))

    async def _shut(self, name: str, planned: DisruptionPlanned) -> None:
        def shut(obj: Json) -> Json | None:
            node = msgspec.convert(obj, LiveNode)
            if node.metadata.annotations.get(DO_NOT_DISRUPT) == "true" or move_of(node.metadata):
                return None
            patch = disruption_patch(node, is_leaving=True)
            patch["metadata"]["annotations"] |= _mark(planned.move, planned.deadline + _SLACK_MS)
            return patch

        await self._api.modify(NODES, name, shut)

    async def _begin(self, begun: DisruptionBegun) -> str:
        """Returns why not, if it may not."""
        if why := await self._why_not_now(begun.deadline):
            return why
        if begun.reason in reasons.VOLUNTARY:
            problems = await self._hold_destinations(begun)
            budgets = map(trim_pod_budget, await self._api.list(POD_BUDGETS, PodDisruptionBudget))
            protection = Protection(filter(None, budgets), now_ms())
            placed = {key for _, keys in begun.places for key in keys}
            problems += await together(*(self._obstacle(name, begun, protection, placed) for name in begun.claims))
            if why := next(filter(None, problems), "") or await self._why_not_now(begun.deadline):
                return why
        await together(*(self._delete(name, begun) for name in begun.claims))
        return ""

    async def _hold_destinations(self, begun: DisruptionBegun) -> list[str]:
        """Returns what is wrong with each, if anything is."""
        claims, nodes = await self._runtime.claims(), await self._runtime.nodes()
        owners = {each.status.provider_id: each for each in claims if each.status.provider_id}
        by_claim = {
            owners[e.spec.provider_id].metadata.name: k for k, e in nodes.items() if e.spec.provider_id in owners
        }
        return await together(*(self._hold(by_claim.get(to, to), owners, begun) for to, _ in begun.places))

    async def _hold(self, name: str, owners: dict[str, NodeClaim], begun: DisruptionBegun) -> str:
        """Keep a Node for the pods that are steered to it."""

        def hold(obj: Json) -> Json | None:
            node = msgspec.convert(obj, LiveNode)
            claim = owners.get(node.spec.provider_id)
            is_going = any(each and each.metadata.deletion_timestamp for each in (node, claim))
            if is_going or not node.ready or node.has_taint(DISRUPTED.key):
                raise NotFound(f"Node {name} takes no pods")
            if claim is None or not may_hold(claim, self._runtime.settings):
                return None
            patch = gate_patch(node, node.spec.taints, Gate.PLANNED, claim.metadata.name)
            patch["metadata"]["annotations"] |= _mark(begun.move, begun.at + _HOLD_MS)
            return patch

        try:
            await self._api.modify(NODES, name, hold)
        except NotFound:
            return f"{name}, which was to take its pods, is gone or not ready"
        return ""

    async def _obstacle(self, name: str, begun: DisruptionBegun, protection: Protection, placed: set[str]) -> str:
        claim = await self._api.find(NODE_CLAIMS, name, NodeClaim)
        if claim is None or claim.metadata.deletion_timestamp:
            return ""
        node = await live_node(self._api, claim)
        if node is None or move_of(node.metadata) != begun.move or not node.has_taint(DISRUPTED.key):
            return f"the Node of {name} is gone, or has been opened again"
        if node.metadata.annotations.get(DO_NOT_DISRUPT) == "true":
            return f"{node.metadata.name} has {DO_NOT_DISRUPT}"
        if begun.reason == reasons.DRIFTED and not is_true(claim.status.conditions, "Drifted"):
            return f"{name} is no longer drifted"
        listed = await self._api.list(PODS, Pod, fields=f"spec.nodeName={node.metadata.name}")
        try:
            pods = [pod for pod in map(trim_pod, listed) if pod]
        except InputError as error:
            return f"a pod on {node.metadata.name} cannot be read: {error}"
        if stray := next((pod for pod in pods if is_movable(pod) and pod.key not in placed), None):
            return f"pod {stray.key} has no place to go"
        if begun.reason == reasons.DRIFTED:
            return "" if claim.spec.termination_grace_period else protection.obstacle(pods)
        return anchor(node.metadata.annotations.get(SCALE_DOWN_DISABLED) == "true", pods) or protection.obstacle(pods)

    async def _delete(self, name: str, begun: DisruptionBegun) -> None:
        if claim := await self._api.find(NODE_CLAIMS, name, NodeClaim):
            message = f"it is one of {len(begun.claims)} that move {begun.move} removes"
            await doom(self._api, claim, begun.reason, message, forced=begun.reason == reasons.UNHEALTHY)

    async def _release(self, decision: DisruptionDecision) -> None:
        """Lift the move's marks and taints, except from the nodes that are being drained."""
        nodes, claims = await self._runtime.nodes(), await self._runtime.claims()
        draining = {each.status.provider_id for each in claims if each.metadata.deletion_timestamp}
        marked = {name for name, each in nodes.items() if _is_in(each.metadata.annotations, decision.move)}
        drained = {name for name, each in nodes.items() if each.spec.provider_id in draining}

        def release(obj: Json) -> Json | None:
            node = msgspec.convert(obj, LiveNode)
            if not _is_in(node.metadata.annotations, decision.move):
                return None
            patch = disruption_patch(node, is_leaving=False)
            patch["metadata"]["annotations"] |= _UNMARKED
            return patch

        steps = [self._api.modify(NODES, name, release) for name in (marked | set(decision.nodes)) - drained]
        steps += [
            self._api.patch(NODE_CLAIMS, each.metadata.name, {"metadata": {"annotations": _UNMARKED}})
            for each in claims
            if _is_in(each.metadata.annotations, decision.move)
        ]
        await together(*(attempt(f"undo move {decision.move}", step) for step in steps))

    async def _abandon(self, name: str, ended: DisruptionEnded) -> None:
        """Delete a replacement that is not needed after all, unless a pod has found it."""
        if (claim := await self._api.find(NODE_CLAIMS, name, NodeClaim)) is None:
            return
        node = claim.status.node_name
        listed = await self._api.list(PODS, Pod, fields=f"spec.nodeName={node}") if node else ()
        if not any(pod and is_movable(pod) for pod in map(trim_pod, listed)):
            await doom(self._api, claim, "MoveCancelled", f"move {ended.move} was cancelled: {ended.message}")


def _mark(move: str, until: int) -> dict[str, str]:
    return {names.MOVE_ANNOTATION: move, names.MOVE_UNTIL_ANNOTATION: timestamp_of(until / 1000)}


def _is_in(annotations: dict[str, str], move: str) -> bool:
    return annotations.get(names.MOVE_ANNOTATION) == move
