"""Keeps the status of EC2NodeClasses and NodePools, and removes what AWS holds for classes that no longer need it."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator

import msgspec

from ..kube.conditions import Condition, set_conditions
from ..kube.resources import NODE_CLASSES, NODE_POOLS, Json
from ..schemas import names
from ..schemas.api.ec2nodeclass import EC2NodeClass, EC2NodeClassStatus
from ..schemas.api.meta import is_true
from ..schemas.api.nodeclaim import NodeClaim, trim_node_claim
from ..schemas.api.nodeclass import Findings, findings_of, trim_node_class
from ..schemas.api.nodepool import NodePool, trim_node_pool
from ..schemas.base import pairs
from ..schemas.quantity import format_quantity, parse_quantity
from ..streams.bridge import Agent, ticks, together
from .fleets import open_requests
from .runtime import Runtime, attempt
from .views import LiveNode

_READY_SECONDS, _NOT_READY_SECONDS = 60, 10
_TIDY_SECONDS = 600
_FINALIZER = names.AWS + "termination"


class NodeClasses(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane()
        self._wake = asyncio.Event()
        self._resolved: dict[tuple[str, int], float] = {}  # By uid and generation.
        self._tidy_at = time.monotonic() + _TIDY_SECONDS

    def batches(self) -> AsyncGenerator[None]:
        return ticks(5, self._wake)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        classes = await runtime.mirror(NODE_CLASSES, EC2NodeClass, self._wake)
        pools = await runtime.mirror(NODE_POOLS, NodePool, self._wake)
        claims, nodes = await runtime.claims(), await runtime.nodes()
        self._resolved = {key: at for key, at in self._resolved.items() if time.monotonic() - at < _READY_SECONDS}
        steps = {
            name: self._keep(
                each, [claim for claim in claims if claim.spec.node_class_ref.name == name], nodes, classes
            )
            for name, each in classes.items()
        }
        await together(*(attempt(f"update EC2NodeClass {name}", step) for name, step in steps.items()))
        await together(
            *(attempt(f"update NodePool {key}", self._report(each, classes, claims)) for key, each in pools.items())
        )
        if time.monotonic() >= self._tidy_at:
            self._tidy_at = time.monotonic() + _TIDY_SECONDS
            unused = runtime.aws(runtime.cloud.remove_unused, [*classes.values()], open_requests(claims))
            await attempt("remove unused launch templates", unused)

    async def _keep(
        self,
        node_class: EC2NodeClass,
        claims: list[NodeClaim],
        nodes: dict[str, LiveNode],
        classes: dict[str, EC2NodeClass],
    ) -> None:
        runtime, metadata = self._runtime, node_class.metadata
        if metadata.deletion_timestamp:
            if _FINALIZER in metadata.finalizers and not claims:
                others = [each for each in classes.values() if each is not node_class]
                await runtime.aws(runtime.cloud.release, node_class, others)
                await self._write(
                    node_class, {"finalizers": [each for each in metadata.finalizers if each != _FINALIZER]}
                )
            return
        findings, status = findings_of(node_class), node_class.status
        if due := self._is_due(node_class):
            resolution = await runtime.aws(runtime.cloud.resolve, node_class)
            findings, status = resolution.findings(findings), resolution.status
        findings = _with_memory(findings, claims, nodes)
        # Before the status, so that a class is never ready without its reservations.
        if findings != findings_of(node_class) or _FINALIZER not in metadata.finalizers:
            annotations = {names.FINDINGS_ANNOTATION: msgspec.json.encode(findings).decode()}
            finalizers = list(dict.fromkeys([*metadata.finalizers, _FINALIZER]))
            await self._write(node_class, {"annotations": annotations, "finalizers": finalizers})
        if status != node_class.status:
            cleared = dict.fromkeys(EC2NodeClassStatus.__struct_encode_fields__)
            await self._api.patch_status(NODE_CLASSES, metadata.name, cleared | msgspec.to_builtins(status))
        if due:
            self._resolved[metadata.uid, metadata.generation] = time.monotonic()

    def _is_due(self, node_class: EC2NodeClass) -> bool:
        metadata = node_class.metadata
        at = self._resolved.get((metadata.uid, metadata.generation))
        if at is None:
            return True
        settled = is_true(node_class.status.conditions, "Ready") and names.FINDINGS_ANNOTATION in metadata.annotations
        return not settled and time.monotonic() - at >= _NOT_READY_SECONDS

    async def _write(self, node_class: EC2NodeClass, metadata: Json) -> None:
        guard = {"resourceVersion": node_class.metadata.resource_version}
        await self._api.patch(NODE_CLASSES, node_class.metadata.name, {"metadata": metadata | guard})

    async def _report(self, pool: NodePool, classes: dict[str, EC2NodeClass], claims: list[NodeClaim]) -> None:
        if (record := trim_node_pool(pool)) is None:
            return
        node_class = classes.get(record.node_class)
        why_not = trim_node_class(node_class).not_ready if node_class else "it does not exist"
        unready = why_not and f"EC2NodeClass {record.node_class} is not ready: {why_not}"
        problem = record.invalid or unready
        total = Counter({names.NODES: 0})
        for claim in claims:
            if claim.metadata.labels.get(names.NODE_POOL) == record.key and (each := trim_node_claim(claim)):
                total.update({} if each.deleting else {**dict(each.capacity), names.NODES: 1})
        used = {name: format_quantity(name, amount) for name, amount in total.items()}
        known = msgspec.to_builtins(pool)
        known["status"].setdefault("nodes", 0)
        await set_conditions(
            self._api,
            NODE_POOLS,
            record.key,
            Condition("ValidationSucceeded", not record.invalid, record.invalid and "Invalid", record.invalid),
            Condition("NodeClassReady", not unready, unready and "NodeClassNotReady", unready),
            Condition("Ready", not problem, problem and "UnhealthyDependents", problem),
            status={"nodes": total[names.NODES], "resources": dict.fromkeys(pool.status.resources) | used},
            known=known,
        )


def _with_memory(findings: Findings, claims: list[NodeClaim], nodes: dict[str, LiveNode]) -> Findings:
    """How much of an instance's memory the kubelet sees depends on the image, and no API tells it."""
    memory = dict(findings.memory)
    for claim in claims:
        node, name = nodes.get(claim.status.node_name), claim.metadata.labels.get(names.INSTANCE_TYPE)
        reported = parse_quantity(names.MEMORY, node.status.capacity.get(names.MEMORY, 0)) if node else 0
        if reported and name and claim.status.image_id in findings.images:
            memory[name] = min(reported, memory.get(name, reported))
    return msgspec.structs.replace(findings, memory=pairs(memory))
