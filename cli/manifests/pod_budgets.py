"""The status that Kubernetes' disruption controller would give a PodDisruptionBudget that was written by hand."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cached_property

from msgspec.structs import replace

from ...schemas.api.disruption import PodDisruptionBudget, PodDisruptionBudgetStatus, trim_pod_budget
from ...schemas.api.meta import FieldError
from ...schemas.base import Labels
from ...schemas.cluster import Pod, PodBudget
from ...schemas.quantity import percent_of
from ...schemas.rules import Term
from .controllers import identity
from .objects import Manifests

_SCALED = ("Deployment", "ReplicaSet", "ReplicationController", "StatefulSet")
_WITHOUT_SCALE = ("Job/", "CronJob/", "DaemonSet/", "Node/")


class PodBudgets:
    def __init__(self, manifests: Manifests, pods: Iterable[Pod]) -> None:
        self._manifests, self._pods = manifests, pods

    def trim(self, budget: PodDisruptionBudget) -> PodBudget | None:
        record, status = trim_pod_budget(budget), budget.status
        # `kubectl create --dry-run` prints a status of zeros.
        is_blank = not status.disruptions_allowed and (status.disruptions_allowed is None or status.expected_pods == 0)
        if record is None or budget.metadata.uid or not is_blank:
            return record
        allowed = self._allowed(budget, record.selector)
        return trim_pod_budget(replace(budget, status=PodDisruptionBudgetStatus(allowed)))

    def _allowed(self, budget: PodDisruptionBudget, selector: Term) -> int:
        spec, namespace = budget.spec, budget.metadata.namespace
        if spec.min_available is not None and spec.max_unavailable is not None:
            raise FieldError("spec", "set only one of minAvailable and maxUnavailable")
        healthy, workloads = 0, set()
        for (labels, workload, is_healthy), count in self._census[namespace].items():
            if all(each.accepts(dict(labels).get(each.key)) for each in selector):
                healthy += count * is_healthy
                workloads.add(workload)
        expected = self._expected(namespace, workloads - {""})
        if spec.max_unavailable is not None:
            desired = max(expected - _count(spec.max_unavailable, expected, "spec.maxUnavailable"), 0)
        elif spec.min_available is not None:
            desired = _count(spec.min_available, expected, "spec.minAvailable")
        else:
            return 0
        needs_scale = not isinstance(spec.min_available, int)
        return 0 if needs_scale and not expected else max(healthy - desired, 0)

    def _expected(self, namespace: str, workloads: set[str]) -> int:
        """Their replicas. The controller gives up if one has no scale."""
        if any(each.startswith(_WITHOUT_SCALE) for each in workloads):
            return 0
        return sum(self._replicas[namespace, each] for each in workloads)

    @cached_property
    def _census(self) -> dict[str, Counter[tuple[Labels, str, bool]]]:
        """By namespace, the pods by labels, workload and health."""
        found: dict[str, Counter[tuple[Labels, str, bool]]] = defaultdict(Counter)
        for pod in self._pods:
            if not pod.terminating:
                found[pod.shape.namespace][pod.shape.labels, pod.workload, bool(pod.node) and not pod.unready] += 1
        return found

    @cached_property
    def _replicas(self) -> Counter[tuple[str, str]]:
        """By namespace and workload. For one that is not in the input, its pods stand in."""
        found = Counter[tuple[str, str]]()
        for namespace, groups in self._census.items():
            for (_, workload, _), count in groups.items():
                found[namespace, workload] += count
        for each in (each for kind in _SCALED for each in self._manifests.of(kind)):
            found[identity(each)] = each.object.spec.replicas
        return found


def _count(value: int | str, total: int, path: str) -> int:
    if isinstance(value, int) and value >= 0:
        return value
    if percentage := re.fullmatch(r"(100|[0-9]{1,2})%", str(value)):
        return percent_of(int(percentage[1]), total)
    raise FieldError(path, f"must be a number of pods or a percentage up to 100%, not {value!r}")
