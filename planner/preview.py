"""Offline: what the scheduler would go on to do once the waiting pods have their nodes."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import NamedTuple

from msgspec.structs import replace

from ..schemas.cluster import Buffer, Claim, Pod, Pool, Request
from ..schemas.disruption import FOREVER
from ..schemas.plan import Policy
from .cluster import Cluster
from .disruption import Disruption, Disruptor
from .eligibility import AWAITED, BOOKED, Survey
from .gangs import hold
from .offline_requests import Solved
from .standing import has_standing, shortfall

_MOST_ROUNDS = 50


class Preview(NamedTuple):
    moves: Sequence[Disruption]
    kept: Mapping[str, str]  # Why, by Node, for those that a protection or a rule keeps whatever the price.


def preview(cluster: Cluster, pending: Sequence[Pod], solved: Solved, policy: Policy, at: int) -> Preview:
    """The moves until the cluster is at rest.

    What only delays them is left out, and so is the switch for adopted nodes.
    No pod moves twice. No node is expired or repaired, since a dump may be old.
    """
    policy = replace(policy, calm_seconds=0, feature_gates=tuple(sorted(set(policy.feature_gates) - {"NodeRepair"})))
    found: list[Disruption] = []
    with cluster.trial():
        _carry_out(cluster, pending, solved)
        cluster.put([_unpaced(each) for each in cluster.all(Pool).values()])
        cluster.put([replace(each, expires_at=0, initialized_at=0) for each in cluster.all(Claim).values()])
        busy = _busy(cluster, solved)
        filled: dict[str, str] = {}
        for number in range(_MOST_ROUNDS):
            if not (moves := Disruptor(cluster, policy, at, busy | filled, {}, seed=f"preview-{number}").search()):
                break
            found += moves
            filled |= {name: "it takes moved pods" for each in moves for name, _ in each.move.plan.existing_nodes}
        return Preview(found, _kept(Survey(cluster, policy, at, busy, {})))


def _kept(survey: Survey) -> dict[str, str]:
    allowances = cache(survey.allowances)
    kept = {}
    for name, member in survey.members.items():
        reason, pool = survey.reason_for(member), member.claim.pool
        if why := survey.why_kept(member, reason):
            kept[name] = why
        elif not allowances(reason)[pool]:
            kept[name] = f"the budgets of pool {pool} allow no {reason} disruptions"
    return kept


def _busy(cluster: Cluster, solved: Solved) -> dict[str, str]:
    """A dump does not say where room was booked, so the nodes launched for an open request are kept as well."""
    tickets = {each.ticket for each in cluster.all(Request).values() if not each.closed}
    launched = (key for key, each in cluster.all(Claim).items() if each.request in tickets)
    booked = dict.fromkeys((*launched, *(pod.node for pod in solved.booked)), BOOKED)
    return {name: AWAITED for name, _ in solved.plan.existing_nodes} | booked


def _unpaced(pool: Pool) -> Pool:
    """What forbids a move for good is kept."""
    rules = pool.disruption
    bans = tuple(each for each in rules.budgets if each.nodes in ("0", "0%") and not each.schedule)
    after_ms = FOREVER if rules.after_ms >= FOREVER else 0
    return replace(pool, disruption=replace(rules, after_ms=after_ms, budgets=bans, repack_adopted=True))


def with_standing(cluster: Cluster, pending: Sequence[Pod], solved: Solved, policy: Policy) -> Solved:
    """With the nodes that static pools and buffers would lack after it."""
    if not has_standing(cluster.all(Pool).values(), cluster.all(Buffer)):
        return solved
    with cluster.trial():
        _carry_out(cluster, pending, solved)
        claims = (*solved.plan.node_claims, *shortfall(cluster, policy, (), "standing"))
    return solved._replace(plan=replace(solved.plan, node_claims=claims))


def _carry_out(cluster: Cluster, pending: Sequence[Pod], solved: Solved) -> None:
    cluster.put(solved.booked)
    hold(cluster, solved.plan, [*pending, *solved.booked])
