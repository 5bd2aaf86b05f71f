"""Which nodes may go, for which reason, and why the others stay."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import NamedTuple

from ..schemas import names
from ..schemas.cluster import Claim, Node, Pod, PodBudget, Pool, VolumeClaim
from ..schemas.disruption import DRIFTED, EMPTY, FOREVER, UNDERUTILIZED
from ..schemas.plan import Policy
from ..schemas.quantity import percent_of
from .allowances import most_disrupted
from .cluster import Cluster
from .protection import Protection, anchor, is_movable

BOOKED = "a ProvisioningRequest has booked room on it"
AWAITED = "pods are on their way to it"

_MINUTE_MS = 60_000
_REPAIR_AFTER_MS = {"AcceleratedHardwareReady": 10 * _MINUTE_MS}
_REPAIR_USUALLY_AFTER_MS = 30 * _MINUTE_MS
_MOST_UNHEALTHY_PERCENT = 20  # More than this suggests a cause that new nodes would share.


class Member(NamedTuple):
    """A Node that we manage."""

    node: Node
    claim: Claim

    @property
    def deleting(self) -> bool:
        return self.node.deleting or self.claim.deleting


def most_repaired(nodes: int, policy: Policy) -> int:
    """In a pool of this many."""
    return percent_of(_MOST_UNHEALTHY_PERCENT, nodes) if "NodeRepair" in policy.feature_gates else 0


def _follows_to_node(pod: Pod) -> bool:
    return any(each.topology_key == names.HOSTNAME and not each.weight for each in pod.shape.rules.affinities)


class Survey:
    """`busy` says why a Node or claim is spoken for. `stirred_at` has when a pod last came to or left each Node."""

    def __init__(
        self, cluster: Cluster, policy: Policy, at: int, busy: Mapping[str, str], stirred_at: Mapping[str, int]
    ) -> None:
        self.cluster, self.policy, self.at = cluster, policy, at
        self._busy, self._stirred_at = busy, stirred_at
        self.pools = cluster.all(Pool)
        self.protection = Protection(cluster.all(PodBudget).values(), at)
        by_name = sorted(cluster.all(Claim).items(), reverse=True)  # Of two claims to one instance, the first counts.
        claims = {each.provider_id: each for _, each in by_name if each.provider_id}
        nodes = sorted(cluster.all(Node).items())
        self.members = {
            key: Member(node, claims[node.provider_id]) for key, node in nodes if node.provider_id in claims
        }
        self._pods: dict[str, list[Pod]] = defaultdict(list)
        for pod in cluster.all(Pod).values():
            self._pods[pod.node].append(pod)

    def movable(self, member: Member) -> list[Pod]:
        return [pod for pod in self._pods[member.node.key] if is_movable(pod)]

    def reason_for(self, member: Member) -> str:
        """The voluntary reason under which it would go."""
        if not self.movable(member) and not (member.claim.drifted and self.why_kept(member, EMPTY)):
            return EMPTY
        return DRIFTED if member.claim.drifted else UNDERUTILIZED

    def unprotected(self) -> dict[str, list[Member]]:
        """By the reason under which each could go."""
        found: dict[str, list[Member]] = {reason: [] for reason in (EMPTY, DRIFTED, UNDERUTILIZED)}
        for member in self.members.values():
            if not self.why_kept(member, reason := self.reason_for(member)):
                found[reason].append(member)
        return found

    def eligible(self, unprotected: dict[str, list[Member]] | None = None) -> dict[str, list[Member]]:
        """The same, without those of pools whose budget is spent."""
        found = unprotected or self.unprotected()
        allowed = {reason: self.allowances(reason) for reason in found}
        return {why: [each for each in members if allowed[why][each.claim.pool]] for why, members in found.items()}

    def why_kept(self, member: Member, reason: str) -> str:
        """Apart from budgets and prices."""
        node, claim = member
        pool = self.pools.get(claim.pool)
        if member.deleting:
            return "it is already on its way out"
        if pool is None or pool.invalid or pool.deleting:
            return f"its pool {claim.pool} is missing, invalid or being deleted"
        if not claim.initialized:
            return "it is not initialized yet"
        if busy := self.why_busy(member):
            return busy
        if node.protected:
            return "it has karpenter.sh/do-not-disrupt"
        if reason == DRIFTED:
            if not claim.drifted:
                return "it is no longer drifted"
            if claim.has_deadline:  # Its terminationGracePeriod ends any wait.
                return ""
        elif why := self._why_not_consolidated(member, pool, reason):
            return why
        if why := self._why_inseparable(member):
            return why
        pods = self._pods[node.key]
        # Sorted only when it matters, so that the pod named is the same in every replay.
        return self.protection.obstacle(pods) and self.protection.obstacle(sorted(pods, key=lambda pod: pod.key))

    def why_busy(self, member: Member) -> str:
        return self._busy.get(member.node.key) or self._busy.get(member.claim.key, "")

    def allowances(self, reason: str) -> Counter[str]:
        """How many more nodes each pool may lose."""
        members = [each for each in self.members.values() if each.claim.initialized]
        sizes = Counter(each.claim.pool for each in members)
        down = Counter(each.claim.pool for each in members if each.deleting or not each.node.ready)
        most = {key: most_disrupted(pool.disruption, reason, sizes[key], self.at) for key, pool in self.pools.items()}
        return Counter(most) - down

    def unsettled(self) -> list[str]:
        """The Nodes within their consolidateAfter, which take no pods from a consolidation."""
        rules = {key: pool.disruption for key, pool in self.pools.items() if pool.disruption.after_ms < FOREVER}
        return [
            key
            for key, each in self.members.items()
            if each.claim.pool in rules and self._calm_ms(each) < rules[each.claim.pool].after_ms
        ]

    def expired(self) -> list[Member]:
        return [each for each in self._present() if 0 < each.claim.expires_at <= self.at]

    def unhealthy(self) -> list[Member]:
        sizes = Counter(each.claim.pool for each in self.members.values())
        ailing = Counter(each.claim.pool for each in self.members.values() if each.node.ailments)
        return [
            each
            for each in self._present()
            if 0 < ailing[each.claim.pool] <= most_repaired(sizes[each.claim.pool], self.policy)
            and any(
                self.at >= since + _REPAIR_AFTER_MS.get(condition, _REPAIR_USUALLY_AFTER_MS)
                for condition, since in each.node.ailments
            )
        ]

    def surplus(self) -> list[Member]:
        """What static pools have beyond their replicas: the emptiest first, and the protected last."""
        found: list[Member] = []
        for key, pool in sorted(self.pools.items()):
            if pool.static and not pool.invalid and "StaticCapacity" in self.policy.feature_gates:
                own = [each for each in self._present() if each.claim.pool == key]
                own.sort(key=lambda each: (each.claim.initialized, self._is_protected(each), len(self.movable(each))))
                found += own[: max(0, len(own) - pool.replicas)]
        return found

    def _present(self) -> list[Member]:
        return [each for each in self.members.values() if not each.deleting]

    def _is_protected(self, member: Member) -> bool:
        node = member.node
        return bool(node.protected or self.protection.obstacle(self._pods[node.key]) or self._anchor(member))

    def _anchor(self, member: Member) -> str:
        return anchor(member.node.anchored, self._pods[member.node.key])

    def _why_not_consolidated(self, member: Member, pool: Pool, reason: str) -> str:
        rules = pool.disruption
        if pool.static:
            return f"pool {pool.key} keeps a fixed number of nodes"
        if rules.after_ms >= FOREVER:
            return f"pool {pool.key} has consolidateAfter: Never"
        if reason == EMPTY and self.movable(member):
            return "it is no longer empty"
        if reason == UNDERUTILIZED and rules.policy == "WhenEmpty":
            return f"it is not empty, and pool {pool.key} has consolidationPolicy: WhenEmpty"
        if reason == UNDERUTILIZED and member.claim.adopted and not rules.repack_adopted:
            return f"headrace did not launch it, and pool {pool.key} lacks {names.REPACK_ANNOTATION}=true"
        if why := self._anchor(member):
            return why
        if self._calm_ms(member) < (wait := max(rules.after_ms, 1000 * self.policy.calm_seconds)):
            return f"it joined, or a pod came or went, less than {wait / 1000:,.0f} s ago"
        return ""

    def _why_inseparable(self, member: Member) -> str:
        """Pods that share a volume by luck would not find each other again. With affinity to a node they do."""
        claims = self.cluster.all(VolumeClaim)
        counts = self.cluster.occupancy.volumes.get(member.node.key, {})
        for key in sorted(key for key, count in counts.items() if count > 1 and key in claims):
            users = [pod for pod in self.movable(member) if key in pod.volumes]
            if claims[key].single_node and sum(not _follows_to_node(pod) for pod in users) > 1:
                return f"{len(users)} of its pods share the ReadWriteOnce claim {key}, and could be parted"
        return ""

    def _calm_ms(self, member: Member) -> int:
        return self.at - max(member.claim.initialized_at, self._stirred_at.get(member.node.key, 0))
