"""Capacity that is kept although no pod asks for it: the nodes of static pools, and the room of CapacityBuffers."""

from collections import Counter
from collections.abc import Collection, Iterable

from msgspec.structs import replace

from ..schemas import names
from ..schemas.base import pairs
from ..schemas.catalog import Offering
from ..schemas.cluster import Buffer, Claim, Node, Pod, Pool, Shape, Template
from ..schemas.plan import PlannedClaim, Policy
from ..schemas.quantity import percent_of
from ..schemas.rules import HostPort, Requirement, Rules, Toleration
from .claims import claim_of
from .cluster import Cluster
from .solve import solve

_MOST_NODES, _MOST_SPARE_PODS = 5000, 100_000  # Of one static pool in one window, and of one buffer.
_BUFFER = "CapacityBuffer/"


def has_standing(pools: Iterable[Pool], buffers: Collection[str]) -> bool:
    return bool(buffers) or any(each.static for each in pools)


def shortfall(cluster: Cluster, policy: Policy, unavailable: Collection[Offering], seed: str) -> list[PlannedClaim]:
    """What to launch so that every static pool has its replicas and every buffer its room."""
    claims: list[PlannedClaim] = []
    static = [each for _, each in sorted(cluster.all(Pool).items()) if each.static]
    for pool in static if "StaticCapacity" in policy.feature_gates else ():
        missing = pool.replicas - _sizes(cluster)[pool.key]
        claims += static_claims(cluster, pool, missing, policy, unavailable, f"{seed}-{pool.key}")
    if pods := spare_pods(cluster, policy):
        with cluster.trial():
            cluster.put([claim_of(each, cluster.all(Pool)[each.node_pool]) for each in claims])
            claims += _unsteered(solve(cluster, pods, policy, unavailable, f"{seed}-buffers").node_claims)
    return claims


def static_claims(
    cluster: Cluster, pool: Pool, count: int, policy: Policy, unavailable: Collection[Offering], seed: str
) -> list[PlannedClaim]:
    """So many more of the pool's cheapest nodes, as far as its limit on nodes allows."""
    count = min(count, _MOST_NODES, dict(pool.limits).get(names.NODES, 2**31) - _sizes(cluster)[pool.key])
    if count <= 0:
        return []
    rules = Rules(
        node_selector=(Requirement(names.NODE_POOL, "In", (pool.key,)),),
        tolerations=(Toleration(operator="Exists"),),
        host_ports=(HostPort(1, "SCTP"),),  # One to a node.
    )
    probes = [Pod(f"/{pool.key}#{n}", Shape("", (), ((names.CPU, 1),), rules)) for n in range(count)]
    with cluster.trial():
        cluster.put([replace(pool, static=False, limits=())])
        cluster.put([replace(each, deleting=True) for each in cluster.all(Node).values()])
        cluster.put([replace(each, deleting=True) for each in cluster.all(Claim).values()])
        return _unsteered(solve(cluster, probes, policy, unavailable, seed).node_claims)


def spare_pods(cluster: Cluster, policy: Policy) -> list[Pod]:
    """The pods that the buffers stand for. No real pod can have such a key."""
    pods: list[Pod] = []
    for key, buffer in sorted(cluster.all(Buffer).items()) if "CapacityBuffer" in policy.feature_gates else ():
        namespace, _, name = key.partition("/")
        replicas = [
            each
            for each in (cluster.all(Pod).values() if buffer.workload else ())
            if each.workload == buffer.workload and each.shape.namespace == namespace and not each.terminating
        ]
        if model := cluster.all(Template).get(buffer.template) or min(replicas, key=lambda e: e.key, default=None):
            count = _count(buffer, model.shape, len(replicas))
            pods += [Pod(f"{key}#spare-{n}", model.shape, workload=_BUFFER + name) for n in range(count)]
    return pods


def is_spare(pod: Pod) -> bool:
    return pod.workload.startswith(_BUFFER)


def _count(buffer: Buffer, shape: Shape, replicas: int) -> int:
    requests = dict(shape.requests)
    caps = [limit // requests[name] for name, limit in buffer.limits if name in requests]
    if buffer.replicas is not None or buffer.percentage is not None:
        caps.append(max(buffer.replicas or 0, percent_of(buffer.percentage or 0, replicas)))
    return min(min(caps, default=0), _MOST_SPARE_PODS)


def _sizes(cluster: Cluster) -> Counter[str]:
    return Counter(each.pool for each in cluster.all(Claim).values() if not each.deleting)


def _unsteered(claims: Iterable[PlannedClaim]) -> list[PlannedClaim]:
    return [replace(each, pods=(), annotations=pairs({names.STEERED_ANNOTATION: "false"})) for each in claims]
