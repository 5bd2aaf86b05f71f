"""Takes launched claims through Registered and Initialized, and opens their nodes. It needs only Kubernetes."""

import asyncio
import logging
from collections.abc import AsyncGenerator

import msgspec

from ..kube.conditions import Condition, set_conditions
from ..kube.resources import DAEMON_SETS, NODE_CLAIMS, NODES, Json
from ..schemas import names
from ..schemas.api.meta import is_true
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.api.pod import DaemonSet
from ..streams.bridge import Agent, ticks, together
from . import metrics
from .gates import Gate, Gatekeeper, gate_patch, wants_steering
from .runtime import Runtime, attempt
from .views import UNREPORTED_ANNOTATION, LiveNode

log = logging.getLogger(__name__)

_PAUSE_SECONDS = 0.1  # Between passes, so that a burst of changes shares one.
_LONGEST_PAUSE_SECONDS = 1
_OWN_ANNOTATIONS = (names.FLEET_ANNOTATION, names.STEERED_ANNOTATION, names.REPLACES_ANNOTATION, UNREPORTED_ANNOTATION)


class Lifecycle(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(16)
        self._keeper = Gatekeeper(runtime.settings, self._api)
        self._wake = asyncio.Event()

    def batches(self) -> AsyncGenerator[None]:
        return ticks(0.5, self._wake)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        daemons = await runtime.mirror(DAEMON_SETS, DaemonSet)
        pods = await runtime.unbound_pods(self._wake) if runtime.settings.steering else {}
        nodes = await runtime.nodes(self._wake)
        claims = [each for each in await runtime.claims(self._wake) if not each.metadata.deletion_timestamp]
        owners = {each.status.provider_id: each for each in claims if each.status.provider_id}
        shut = {each.spec.provider_id for each in nodes.values() if each.steered}
        steered = {
            each.metadata.name
            for each in claims
            if wants_steering(each, runtime.settings)
            and (each.status.provider_id in shut or not is_true(each.status.conditions, "Registered"))
        }
        self._keeper.observe(steered, pods.values(), daemons.values())
        steps = []
        for name, node in nodes.items():
            claim = None if node.metadata.deletion_timestamp else owners.get(node.spec.provider_id)
            if claim and (node.steered or not is_true(claim.status.conditions, "Initialized")):
                steps.append(attempt(f"bring up Node {name}", self._advance(node, claim)))
            elif node.steered:
                steps.append(
                    attempt(f"open Node {name}", self._write(node, gate_patch(node, node.spec.taints, Gate.OPEN)))
                )
        await together(*steps)
        # A pass looks at every waiting pod and shut node, so large ones are spaced further apart.
        await asyncio.sleep(min(_PAUSE_SECONDS + len(pods) / 10_000 + len(steps) / 500, _LONGEST_PAUSE_SECONDS))

    async def _advance(self, node: LiveNode, claim: NodeClaim) -> None:
        """Whatever the Node needs goes in one guarded patch, so there is no moment at which it is open by mistake."""
        name, labels = claim.metadata.name, node.metadata.labels
        registering = names.REGISTERED not in labels or node.has_taint(names.UNREGISTERED_TAINT)
        taints = _registered_taints(node, claim) if registering else node.spec.taints
        booting = _why_booting(node, claim, taints)
        unmet = None if names.INITIALIZED in labels else booting or _missing_resource(node, claim)
        gate = (
            await self._keeper.gate(node, claim, not booting, not unmet) if registering or node.steered else Gate.OPEN
        )
        patch = gate_patch(node, taints, gate, name)
        metadata = patch["metadata"]
        if registering:
            metadata |= _adoption(node, claim)
            metadata["annotations"] |= {
                k: v for k, v in claim.metadata.annotations.items() if k not in _OWN_ANNOTATIONS
            }
        if not unmet and names.INITIALIZED not in labels:
            metadata.setdefault("labels", {})[names.INITIALIZED] = "true"
        await self._write(node, patch)
        if registering:
            metrics.registered(claim)
        if patch["spec"]:
            log.debug("Node %s of %s: gate %s", node.metadata.name, name, gate.name)
        if not unmet and is_true(claim.status.conditions, "Initialized") and claim.status.node_name:
            return  # It is here only for its gate.
        await set_conditions(
            self._api,
            NODE_CLAIMS,
            name,
            Condition("Registered", True),
            *(Condition(kind, None, *unmet) if unmet else Condition(kind, True) for kind in ("Initialized", "Ready")),
            status={"nodeName": node.metadata.name},
            known=msgspec.to_builtins(claim),
        )

    async def _write(self, node: LiveNode, patch: Json) -> None:
        if patch["spec"] or any(patch["metadata"].values()):
            patch["metadata"]["resourceVersion"] = node.metadata.resource_version
            await self._api.patch(NODES, node.metadata.name, patch)


def _registered_taints(node: LiveNode, claim: NodeClaim) -> list[Json]:
    taints = [each for each in node.spec.taints if each["key"] != names.UNREGISTERED_TAINT]
    if node.metadata.labels.get("karpenter.sh/do-not-sync-taints") == "true":
        return taints
    # A node that booted with our taint booted with its startup taints too, and one that is missing has been earned off.
    wanted = claim.spec.taints + ([] if node.has_taint(names.UNREGISTERED_TAINT) else claim.spec.startup_taints)
    present = {(each["key"], each["effect"]) for each in taints}
    return taints + [msgspec.to_builtins(each) for each in wanted if (each.key, each.effect) not in present]


def _adoption(node: LiveNode, claim: NodeClaim) -> Json:
    owner = {
        "apiVersion": claim.api_version,
        "kind": claim.kind,
        "name": claim.metadata.name,
        "uid": claim.metadata.uid,
    }
    others = [each for each in node.metadata.owner_references if each.uid != claim.metadata.uid]
    return {
        "labels": claim.metadata.labels | {names.REGISTERED: "true"},
        "finalizers": list(dict.fromkeys([*node.metadata.finalizers, names.TERMINATION_FINALIZER])),
        "ownerReferences": [*others, {**owner, "blockOwnerDeletion": True}],
    }


def _why_booting(node: LiveNode, claim: NodeClaim, taints: list[Json]) -> tuple[str, str] | None:
    if not node.ready:
        return "NodeNotReady", "the Node is not Ready"
    startup = {(each.key, each.effect) for each in claim.spec.startup_taints}
    for each in taints:
        if (each["key"], each["effect"]) in startup:
            return "StartupTaintsExist", f"the Node still has the startup taint {each['key']}"
        if names.is_transient_taint(each["key"]):
            return "KnownEphemeralTaintsExist", f"the Node still has the taint {each['key']}"
    return None


def _missing_resource(node: LiveNode, claim: NodeClaim) -> tuple[str, str] | None:
    for resource in claim.spec.resources.requests:
        if str(node.status.allocatable.get(resource, 0)) == "0":
            return "ResourceNotRegistered", f"the Node does not offer {resource} yet"
    return None
