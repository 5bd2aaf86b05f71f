"""The nodes that exist or are on their way, each Node joined with its claim."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from ..schemas import names
from ..schemas.base import Resources, resources
from ..schemas.cluster import AttachLimits, Claim, Node, Pool
from ..schemas.rules import Requirement, Taint, Term
from .cluster import Cluster
from .instance_types import WELL_KNOWN_LABELS
from .masks import to_flags
from .templates import STARTED_LABELS
from .type_table import CAPACITY_TYPES, EBS_ATTACHMENTS, TypeTable


@dataclass(slots=True)
class Host:
    name: str
    labels: dict[str, str]
    taints: tuple[Taint, ...]
    allocatable: Resources
    capacity: Resources
    usable: bool  # May take more pods.
    deleting: bool
    claim: Claim | None = None
    unsure: frozenset[str] = frozenset()  # Label keys that only the launch will settle.
    booting: bool = False
    alias: str = ""  # Its claim's name, once it goes by its Node's. Pods may have been promised to either.

    @property
    def pool(self) -> str:
        return self.claim.pool if self.claim else self.labels.get(names.NODE_POOL, "")


@dataclass(slots=True, frozen=True)
class _Outlook:
    """What holds for an unlaunched claim whichever offering EC2 picks."""

    labels: dict[str, str]
    unsure: frozenset[str]
    allocatable: Resources
    capacity: Resources


def find_hosts(cluster: Cluster, tables: Mapping[str, TypeTable], ready_only: bool) -> list[Host]:
    """Sorted by name. With `ready_only`, those still booting take no pods."""
    claims = sorted(cluster.all(Claim).values(), key=lambda claim: claim.key)
    by_provider_id = {claim.provider_id: claim for claim in claims if claim.provider_id}
    pools = cluster.all(Pool)
    nodes: Iterable[Node] = cluster.all(Node).values()
    if launching := {claim.pool for claim in claims if not claim.provider_id}:
        nodes = [node for node in nodes if node.provider_id in by_provider_id or not _is_early(node, launching)]
    hosts = [_joined(node, cluster.labels_of(node), by_provider_id.get(node.provider_id), pools) for node in nodes]
    joined = {host.claim.key for host in hosts if host.claim}
    outlooks: dict[object, _Outlook] = {}
    for claim in claims:
        if claim.key in joined:
            continue
        host = _in_flight(claim)
        if claim.pool in tables:
            key = (tables[claim.pool], _offering(claim) or claim.requirements)
            outlook = outlooks[key] = outlooks.get(key) or _outlook(*key)
            host.labels = outlook.labels | host.labels
            if not claim.allocatable:
                host.unsure = outlook.unsure.difference(host.labels)
                host.allocatable, host.capacity = outlook.allocatable, outlook.capacity
        hosts.append(host)
    for host in hosts:
        host.usable &= not (ready_only and host.booting)
        if host.claim and host.claim.pool in tables and host.name not in cluster.all(AttachLimits):
            table = tables[host.claim.pool]
            if limit := table.ebs_limits.get(host.labels.get(names.INSTANCE_TYPE, "")):
                host.allocatable += ((EBS_ATTACHMENTS, limit),)
    return sorted(hosts, key=lambda host: host.name)


def _is_early(node: Node, launching: set[str]) -> bool:
    """It joined before its claim learned of the instance. That claim stands for it, or it would count twice."""
    unregistered = any(taint.key == names.UNREGISTERED_TAINT for taint in node.taints)
    return unregistered and dict(node.labels).get(names.NODE_POOL) in launching


def _joined(node: Node, labels: dict[str, str], claim: Claim | None, pools: Mapping[str, Pool]) -> Host:
    deleting = node.deleting or bool(claim and claim.deleting)
    host = Host(node.key, labels, node.taints, node.allocatable, node.capacity, node.ready, deleting, claim)
    if claim and claim.key != node.key:
        host.alias = claim.key
    owner = claim or pools.get(labels.get(names.NODE_POOL, ""))
    if owner and not (claim and claim.initialized) and names.INITIALIZED not in labels:
        # Still booting: count on what it will be, or its pods would get a second node.
        startup = {(taint.key, taint.effect) for taint in owner.startup_taints}
        host.taints = tuple(
            taint
            for taint in dict.fromkeys(node.taints + (claim.taints if claim else ()))
            if not names.is_transient_taint(taint.key) and (taint.key, taint.effect) not in startup
        )
        if claim:
            host.usable = host.booting = True
            host.labels = _in_flight(claim).labels | labels
            host.allocatable = resources(dict(claim.allocatable) | dict(node.allocatable))
            host.capacity = resources(dict(claim.capacity) | dict(node.capacity))
    host.usable &= not deleting
    return host


def _in_flight(claim: Claim) -> Host:
    pinned = {
        each.key: each.values[0] for each in claim.requirements if each.operator == "In" and len(each.values) == 1
    }
    labels = {
        **pinned,
        **dict(claim.labels),
        **STARTED_LABELS,
        names.NODE_POOL: claim.pool,
        names.NODE_CLASS: claim.node_class,
        names.HOSTNAME: claim.key,
        names.NODE_NAME_FIELD: claim.key,
    }
    usable = not claim.deleting
    sizes = (claim.allocatable, claim.capacity)
    return Host(claim.key, labels, claim.taints, *sizes, usable, claim.deleting, claim, booting=True)


def _offering(claim: Claim) -> Term:
    """What a claim was launched as, or nothing if it has yet to be."""
    keys = (names.INSTANCE_TYPE, names.ZONE, names.CAPACITY_TYPE) if claim.allocatable else ()
    return tuple([Requirement(key, "In", (value,)) for key, value in claim.labels if key in keys])


def _outlook(table: TypeTable, requirements: Term) -> _Outlook:
    mask = table.everything
    for requirement in requirements:
        if requirement.key in table.by_label:
            mask &= table.meeting(requirement)
    rows = np.flatnonzero(to_flags([mask], table.size))
    if not len(rows):
        return _Outlook({}, WELL_KNOWN_LABELS, (), ())
    types = np.unique(table.types[rows])
    labels: dict[str, str] = {}
    keys: set[str] = set()
    for choices in (
        [table.type_labels[index] for index in types],
        [table.zone_labels[index] for index in np.unique(table.zone[rows])],
        [{names.CAPACITY_TYPE: CAPACITY_TYPES[index]} for index in np.unique(table.capacity_type[rows])],
    ):
        labels.update(set(choices[0].items()).intersection(*(each.items() for each in choices)))
        keys.update(*choices)
    least = {name: int(column[types].min()) for name, column in table.allocatable.items()}
    most = {name: int(column[types].max()) for name, column in table.capacity.items()}
    return _Outlook(labels, frozenset(keys - labels.keys()), resources(least), resources(most))
