"""Which pods would have to move with their node gone, and which may not be evicted."""

from collections import defaultdict
from collections.abc import Iterable

from ..schemas import names
from ..schemas.cluster import Pod, PodBudget, Shape
from ..schemas.rules import Taint

_DISRUPTED = Taint(names.DISRUPTED_TAINT, "NoSchedule")


def is_resident(pod: Pod) -> bool:
    """Whether it belongs to its node, and ends with it."""
    return pod.workload.startswith(("DaemonSet/", "Node/"))


def is_movable(pod: Pod) -> bool:
    """A terminating pod has its successor already, except in a StatefulSet."""
    return not is_resident(pod) and (not pod.terminating or pod.workload.startswith("StatefulSet/"))


def anchor(is_node_anchored: bool, pods: Iterable[Pod]) -> str:
    """Why Cluster Autoscaler's annotations keep a node from being consolidated. Like it, this ignores daemons."""
    if is_node_anchored:
        return f"it has {names.SCALE_DOWN_DISABLED}"
    held = [pod.key for pod in pods if pod.anchored and not (pod.terminating or is_resident(pod))]
    return f"pod {min(held)} is not safe to evict, by its annotation {names.SAFE_TO_EVICT}" if held else ""


def _holds(budget: PodBudget, pod: Pod) -> bool:
    return not (budget.yields_unready and pod.unready)


class Protection:
    def __init__(self, budgets: Iterable[PodBudget], at: int) -> None:
        self._at = at
        self._covering: dict[Shape, list[PodBudget]] = {}
        # Each is filed under a label that its pods must have, so that a shape meets only a few.
        self._filed: dict[tuple[str, str, str], list[PodBudget]] = defaultdict(list)
        for budget in budgets:
            listing = next((each for each in budget.selector if each.operator == "In"), None)
            for label in [(listing.key, value) for value in listing.values] if listing else [("", "")]:
                self._filed[budget.key.partition("/")[0], *label].append(budget)

    def obstacle(self, pods: Iterable[Pod]) -> str:
        """Why a node with these pods may not be drained by choice."""
        for pod in pods:
            if pod.terminating:
                continue
            if pod.protected_until > self._at:
                return f"pod {pod.key} has karpenter.sh/do-not-disrupt"
            if pod.request:
                return f"pod {pod.key} runs under ProvisioningRequest {pod.request}, and would get no other node"
            budgets = self._budgets_of(pod)
            if len(budgets) > 1:
                return f"pod {pod.key} is under more than one PodDisruptionBudget, so it cannot be evicted"
            if budgets and budgets[0].spent and _holds(budgets[0], pod):
                return f"PodDisruptionBudget {budgets[0].key} allows no eviction of pod {pod.key} now"
        return ""

    def is_stuck(self, pod: Pod) -> bool:
        """Whether a drain could wait for it for ever."""
        is_sealed = any(each.sealed and _holds(each, pod) for each in self._budgets_of(pod))
        return is_sealed or pod.protected_until > self._at

    def _budgets_of(self, pod: Pod) -> list[PodBudget]:
        shape = pod.shape
        if not self._filed or pod.workload.startswith("Node/"):
            return []
        if shape not in self._covering:
            labels = dict(shape.labels)
            evicted = not shape.rules.tolerates(_DISRUPTED)
            self._covering[shape] = [
                budget
                for label in (("", ""), *shape.labels)
                for budget in self._filed.get((shape.namespace, *label), ())
                if evicted and all(each.accepts(labels.get(each.key)) for each in budget.selector)
            ]
        return self._covering[shape]
