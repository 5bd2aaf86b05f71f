"""Which pods kube-scheduler is sure to refuse. Every doubt is settled towards its finding them a node."""

from collections.abc import Container, Sequence
from functools import cache

import numpy as np

from ..schemas import names
from ..schemas.base import Resources
from ..schemas.cluster import Pod
from ..schemas.plan import Policy
from ..schemas.rules import Rules
from .arrays import Floats
from .cluster import Cluster
from .hosts import find_hosts
from .machines import Machines, node_terms
from .masks import to_mask


def shut_out(cluster: Cluster, pods: Sequence[Pod], policy: Policy, spoken_for: Container[str]) -> list[Pod]:
    """Those that can preempt no pod, and fit no node but the ones `spoken_for`, even without rules between pods."""
    hosts = find_hosts(cluster, cluster.resolve(policy), ready_only=False)
    hosts = [each for each in hosts if each.name not in spoken_for and each.alias not in spoken_for]
    machines = Machines(hosts, [])

    @cache
    def free(resource: str) -> Floats:
        taken = zip(hosts, cluster.occupancy.used.of(resource, (each.name for each in hosts)), strict=True)
        return np.array([dict(each.allocatable).get(resource, 0) - amount for each, amount in taken], np.float64)

    @cache
    def fits(requests: Resources, rules: Rules) -> bool:
        mask = machines.tolerated(rules) & machines.selected(node_terms(rules)).mask
        for resource, amount in (*requests, (names.PODS, 1)):
            mask &= to_mask(free(resource) >= float(amount))
        return bool(mask)

    lowest = min((each.priority for each in cluster.all(Pod).values() if each.node), default=np.inf)
    return [pod for pod in pods if pod.priority <= lowest and not fits(pod.shape.requests, pod.shape.rules)]
