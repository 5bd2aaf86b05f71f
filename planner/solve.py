"""The planner's entry point: group, split among domains, pack by price, widen, and explain what is left."""

from collections import defaultdict
from collections.abc import Collection, Sequence

from ..schemas import names
from ..schemas.catalog import Offering
from ..schemas.cluster import DaemonSet, NodeClass, Pod, Pool
from ..schemas.plan import Plan, Policy, Unschedulable
from ..schemas.rules import Requirement
from .claims import Assignment
from .classes import Kind, classify, requested_by
from .cluster import Cluster
from .feedback import Feedback
from .hosts import find_hosts
from .machines import Machines, node_terms
from .options import finish
from .reasons import Reasons
from .stages import Stages
from .supply import Supply
from .templates import templates_of, why_closed
from .warmup import is_compiled, sample

__all__ = ["VERSION", "is_compiled", "judge_pools", "place", "solve", "warm_up"]

# Raise this whenever the same input may give another plan, so that replay can name the cause of a difference.
VERSION = 7


def solve(
    cluster: Cluster,
    pending: Sequence[Pod],
    policy: Policy,
    unavailable: Collection[Offering] = (),
    seed: str = "",
    effort: float = 1.0,
    ready_only: bool = False,
) -> Plan:
    """Leaves the cluster unchanged. Claim names derive from `seed`.

    `effort` scales the search for a lower price. With `ready_only`, no pod is put on a node that is still booting.
    """
    kinds, left = classify(pending, cluster)
    if not kinds:
        return Plan(unschedulable=_by_workload(left))
    supply = Supply(cluster, _machines(cluster, kinds, policy, ready_only), requested_by(kinds), policy, unavailable)
    return place(cluster, kinds, left, supply, policy, seed, effort)


def place(
    cluster: Cluster,
    kinds: Sequence[Kind],
    left: dict[str, list[Pod]],
    supply: Supply,
    policy: Policy,
    seed: str,
    effort: float | None,
) -> Plan:
    """`left` has the pods that were refused before, by reason. No `effort` means that nothing may launch."""
    launching = effort is not None
    stages = Stages(kinds, cluster, supply, policy)
    packer = Feedback(stages, supply, policy).settle(effort or 0)
    assignment = Assignment(packer, supply, finish(packer, supply, stages.pinned, policy), seed)

    reasons: Reasons | None = None
    for kind in kinds:
        for pod_class in kind.classes:
            if (taken := assignment.taken.get(pod_class, 0)) < len(pod_class.pods):
                reasons = reasons or Reasons(cluster, stages, supply, packer.headroom, policy)
                explain = reasons.explain if launching else reasons.explain_nodes
                left[explain(kind, pod_class.requests)] += pod_class.pods[taken:]
    misfits = tuple(supply.daemons.misfits(assignment.rows)) if launching else ()
    return Plan(tuple(assignment.claims), tuple(assignment.existing), _by_workload(left), misfits)


def judge_pools(cluster: Cluster, pod: Pod, policy: Policy, unavailable: Collection[Offering] = ()) -> dict[str, str]:
    """For each pool, why it could not launch a node for this pod alone; or nothing, if it could."""
    kinds, refused = classify([pod], cluster)
    if not kinds:
        return dict.fromkeys(sorted(cluster.all(Pool)), next(iter(refused)))
    supply = Supply(cluster, _machines(cluster, kinds, policy), requested_by(kinds), policy, unavailable)
    stages = Stages(kinds, cluster, supply, policy)
    stages.reset()
    reasons = Reasons(cluster, stages, supply, supply.budgets.headroom, policy)
    return reasons.by_pool(kinds[0], kinds[0].classes[0].requests)


def warm_up() -> None:
    """Load the compiled kernels, or compile them if this is their first use."""
    for cluster, pending in sample():
        solve(cluster, pending, Policy(), effort=0.01)


def _machines(cluster: Cluster, kinds: Sequence[Kind], policy: Policy, ready_only: bool = False) -> Machines:
    tables = cluster.resolve(policy)
    classes = cluster.all(NodeClass)
    dividing = _dividing_keys(cluster, kinds)
    pools = sorted(cluster.all(Pool).values(), key=lambda pool: (-pool.weight, pool.key))
    templates = [
        template
        for pool in pools
        if not why_closed(pool, classes) and pool.key in tables
        for template in templates_of(pool, tables[pool.key], cluster.overlays(policy), dividing)
    ]
    return Machines(find_hosts(cluster, tables, ready_only), templates)


def _dividing_keys(cluster: Cluster, kinds: Sequence[Kind]) -> dict[str, set[Requirement]]:
    """The labels that topology rules, daemons and ORed terms look at, with everything that is asked of each."""
    daemons = [each.shape.rules for each in cluster.all(DaemonSet).values()]
    rules = {kind.rules for kind in kinds}
    keys = {each.key for daemon in daemons for term in node_terms(daemon) for each in term}
    for each in rules:
        if len(each.node_terms or ()) > 1:  # No one value stands for all its alternatives.
            keys.update(requirement.key for term in node_terms(each) for requirement in term)
    for each in (*rules, *(shape.rules for shape in cluster.occupancy.repelling)):
        keys.update([term.topology_key for term in each.affinities + each.anti_affinities])
        keys.update([spread.topology_key for spread in each.spreads])
    asked: dict[str, set[Requirement]] = {key: set() for key in keys - {names.HOSTNAME, names.ZONE}}
    for each in (*rules, *daemons) if asked else ():
        for term in (*node_terms(each), *(preference.term for preference in each.node_preferences)):
            for requirement in term:
                if requirement.key in asked:
                    asked[requirement.key].add(requirement)
    return asked


def _by_workload(left: dict[str, list[Pod]]) -> tuple[Unschedulable, ...]:
    grouped: dict[tuple[str, str], list[str]] = defaultdict(list)
    for reason, pods in left.items():
        for pod in pods:
            kind, _, name = pod.workload.partition("/")
            grouped[f"{kind} {pod.shape.namespace}/{name}" if name else f"Pod {pod.key}", reason].append(pod.key)
    return tuple(Unschedulable(*key, tuple(sorted(pods))) for key, pods in sorted(grouped.items()))
