"""What it would take, and save, to remove some nodes: the same planner, run on a cluster without them."""

from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from ..schemas import names
from ..schemas.catalog import Offering
from ..schemas.cluster import Claim, Node, Pod, Pool
from ..schemas.plan import Plan, PlannedClaim, Policy
from .cluster import Cluster
from .gangs import hold
from .masks import lowest
from .overlays import overlaid
from .solve import solve
from .type_table import TypeTable

_COST_OF_AN_EVICTION, _MOST_EVICTIONS = 2**27, 10  # Karpenter's scale for one pod.


class Candidate(NamedTuple):
    """A node that may be removed."""

    node: Node
    claim: Claim
    pods: tuple[Pod, ...]  # Those that would have to run elsewhere: no daemons, and none that is terminating.
    bill_per_hour: float  # 0 if the catalogue no longer has its offering.
    evictions: float  # Its pods, weighed by their deletion cost.
    least_saving: float = 0.0  # What its pool asks of a move for it, if that is more than the policy does.


class Move(NamedTuple):
    candidates: tuple[Candidate, ...]
    plan: Plan  # For their pods. If any is unschedulable, the move cannot be made.
    problem: str = ""  # Any other reason why it cannot.

    @property
    def pods(self) -> list[Pod]:
        return [pod for each in self.candidates for pod in each.pods]

    @property
    def saving_per_hour(self) -> float:
        before = sum(each.bill_per_hour for each in self.candidates)
        return round(before - sum(each.bill_per_hour for each in self.plan.node_claims), 6)


class Mover:
    """`closed` names the nodes that may not receive evicted pods."""

    def __init__(
        self, cluster: Cluster, policy: Policy, unavailable: Collection[Offering] = (), closed: Collection[str] = ()
    ) -> None:
        self.cluster, self.policy, self._unavailable = cluster, policy, unavailable
        self.closed = set(closed)
        self._tables = cluster.resolve(policy)

    def candidate(self, node: Node, claim: Claim, pods: Sequence[Pod]) -> Candidate:
        labels = dict(claim.labels) | dict(node.labels)
        offering = Offering(*(labels.get(key, "") for key in (names.CAPACITY_TYPE, names.INSTANCE_TYPE, names.ZONE)))
        (cpu,) = self.cluster.occupancy.used.of(names.CPU, [node.key])
        bill = self.bill(claim.pool, offering, labels, cpu)
        # Multiples of a power of two, so the sum is exact in any order.
        evictions = sum(min(max(1 + pod.deletion_cost / _COST_OF_AN_EVICTION, 0), _MOST_EVICTIONS) for pod in pods)
        return Candidate(node, claim, tuple(sorted(pods, key=lambda pod: pod.key)), bill or 0.0, evictions)

    def bill(self, pool: str, offering: Offering, labels: dict[str, str], cpu: int) -> float | None:
        """What a node costs an hour, as the planner would count it. None if the catalogue has no such offering."""
        table = self._tables.get(pool)
        if table is None or not (mask := table.mask_of(offering)):
            return None
        row, own_cost = lowest(mask), self.cluster.all(Pool)[pool].node_cost_per_hour
        price = 0.0 if offering.capacity_type == names.RESERVED else self._price(table, row, labels)
        credits = table.burst_price[table.types[row]] * max(0, cpu - table.baseline_cpu[table.types[row]])
        return float(
            price + credits + table.disk_price + (self.policy.node_cost_per_hour if own_cost is None else own_cost)
        )

    def option_bills(self, claim: PlannedClaim) -> dict[str, float]:
        """The most that each of a claim's types could cost in its zones."""
        labels = dict(self.cluster.all(Pool)[claim.node_pool].labels + claim.labels) | {
            names.NODE_POOL: claim.node_pool
        }
        cpu = dict(claim.requests).get(names.CPU, 0)
        return {
            name: max(
                self.bill(claim.node_pool, Offering(claim.capacity_type, name, zone), labels, cpu) or 0.0
                for zone in claim.zones
            )
            for name in claim.instance_types
        }

    def plan(
        self, candidates: Sequence[Candidate], seed: str = "", effort: float = 1.0, ready_only: bool = True
    ) -> Move:
        move = Move(tuple(candidates), Plan())
        with self.cluster.trial():
            self._vacate(candidates)
            nodes = self.cluster.all(Node)
            self.cluster.put([replace(nodes[name], ready=False) for name in self.closed if name in nodes])
            pending = [replace(pod, node="", terminating=False) for pod in move.pods]
            plan = solve(self.cluster, pending, self.policy, self._unavailable, seed, effort, ready_only)
        return move._replace(plan=plan)

    def make(self, move: Move) -> None:
        """Let later moves see the cluster as it will be after this one. Call it inside the cluster's `trial`."""
        self._vacate(move.candidates)
        hold(self.cluster, move.plan, move.pods)

    def _vacate(self, candidates: Sequence[Candidate]) -> None:
        self.cluster.remove(Pod, [pod.key for each in candidates for pod in each.pods])
        self.cluster.remove(Node, [each.node.key for each in candidates])
        self.cluster.remove(Claim, [each.claim.key for each in candidates])

    def _price(self, table: TypeTable, row: int, labels: dict[str, str]) -> float:
        overlays = self.cluster.overlays(self.policy)
        return float(overlaid(overlays, table, np.array([row]), labels)[0][0] if overlays else table.price[row])
