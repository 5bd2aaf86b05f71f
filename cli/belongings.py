"""What `headrace cleanup` finds and removes."""

import asyncio
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from ..agents.brakes import paused
from ..agents.runtime import KARPENTER_LEASE
from ..agents.views import LiveNode
from ..cloud.account import Cloud
from ..cloud.records import Instance, instance_id_of
from ..kube.authority import cluster_authority
from ..kube.client import Client
from ..kube.errors import Conflict, NotFound
from ..kube.resources import NODE_CLAIMS, NODE_CLASSES, NODES, Json, Kind
from ..kube.rival import Rival
from ..schemas import names
from ..schemas.api.ec2nodeclass import EC2NodeClass
from ..schemas.api.meta import FullMetadata
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.base import OperationError
from ..schemas.settings import Brake

_FINALIZERS = (names.TERMINATION_FINALIZER, names.AWS + "termination")


class InAws(NamedTuple):
    instances: list[Instance]
    templates: list[str]
    profiles: list[str]
    spared: set[str]  # The cluster's other instances.

    def lines(self) -> Iterator[str]:
        yield from (f"instance {x.id} ({x.instance_type}, {x.zone}, {x.state})" for x in self.instances)
        yield from (f"launch template {name}" for name in self.templates)
        yield from (f"instance profile {name}" for name in self.profiles)


class Held(NamedTuple):
    """An object to delete. An EC2NodeClass is the user's, and only loses our finalizer."""

    kind: Kind
    metadata: FullMetadata

    def __str__(self) -> str:
        return f"{'finalizer of ' * (self.kind is NODE_CLASSES)}{self.kind.kind} {self.metadata.name}"


def find_in_aws(cloud: Cloud, adopted: bool) -> InAws:
    """Only an instance that headrace launched has a token."""
    living = [each for each in cloud.instances() if each.state != "shutting-down"]
    ours = [each for each in living if each.token or (adopted and names.NODE_CLASS in dict(each.tags))]
    spared = {each.id for each in living} - {each.id for each in ours}
    in_use = {each.instance_profile for each in living if each.id in spared}
    return InAws(ours, cloud.templates(), [name for name in cloud.profiles() if name not in in_use], spared)


async def find_held(api: Client, in_aws: InAws, adopted: bool) -> list[Held]:
    claims = [each for each in await _listed(api, NODE_CLAIMS, NodeClaim) if each.spec.node_class_ref.is_ec2]
    ours = [
        each
        for each in claims
        if (adopted or names.ORDER_ANNOTATION in each.metadata.annotations)
        and instance_id_of(each.status.provider_id) not in in_aws.spared
    ]
    ids = {each.id for each in in_aws.instances} | {instance_id_of(each.status.provider_id) for each in ours}
    nodes = [
        each
        for each in await api.list(NODES, LiveNode)
        if each.spec.provider_id
        and (key := instance_id_of(each.spec.provider_id)) not in in_aws.spared
        and (key in ids or names.ORDER_ANNOTATION in each.metadata.annotations)
    ]
    going = {each.metadata.name for each in ours}
    in_use = {each.spec.node_class_ref.name for each in claims if each.metadata.name not in going}
    classes = [
        each
        for each in await _listed(api, NODE_CLASSES, EC2NodeClass)
        if each.metadata.name not in in_use and not set(each.metadata.finalizers).isdisjoint(_FINALIZERS)
    ]
    return [
        *(Held(NODES, each.metadata) for each in nodes),
        *(Held(NODE_CLAIMS, each.metadata) for each in ours),
        *(Held(NODE_CLASSES, each.metadata) for each in classes),
    ]


async def require_own_cluster(api: Client, cloud: Cloud) -> None:
    """Otherwise we would ask one cluster whether the instances of another may go."""
    if authority := await cluster_authority(api):
        await asyncio.to_thread(cloud.require_cluster, authority)


async def require_quiet(api: Client, lease_name: str) -> None:
    if await Rival(api, "Karpenter", KARPENTER_LEASE).may_be_running():
        raise OperationError("Karpenter is running, so these nodes are now its own; nothing was removed")
    running = await Rival(api, "headrace", f"{lease_name}-scheduler").may_be_running()
    if running and not await paused(api, Brake.LAUNCHES):
        raise OperationError("the workers would launch it all again; stop them or run `headrace pause`, and try again")


def remove_from_aws(cloud: Cloud, found: InAws) -> None:
    """A refusal is raised before any finalizer has gone, so that no instance loses the claim that remembers it."""
    cloud.terminate([each.id for each in found.instances])
    cloud.remove(found.templates, found.profiles)


async def release(api: Client, held: Sequence[Held]) -> None:
    async def one(kind: Kind, metadata: FullMetadata) -> None:
        def without_ours(obj: Json) -> Json | None:
            kept = [each for each in obj["metadata"].get("finalizers", ()) if each not in _FINALIZERS]
            return {"metadata": {"finalizers": kept}} if obj["metadata"]["uid"] == metadata.uid else None

        with suppress(NotFound, Conflict):
            if kind is not NODE_CLASSES:
                await api.delete(kind, metadata.name, uid=metadata.uid)
            await api.modify(kind, metadata.name, without_ours)

    await asyncio.gather(*(one(*each) for each in held))


async def _listed[T](api: Client, kind: Kind, into: type[T]) -> Sequence[T]:
    try:
        return await api.list(kind, into)
    except NotFound:  # Its CRD has been removed.
        return []
