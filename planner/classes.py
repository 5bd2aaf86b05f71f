"""Equal pods grouped, so that rules are read once per workload and packing works on counts."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from operator import attrgetter

from ..schemas.base import Labels, Resources
from ..schemas.cluster import Pod, Shape
from ..schemas.rules import Rules
from .cluster import Cluster
from .volumes import NO_VOLUMES, VolumeNeeds, Volumes


@dataclass(slots=True, eq=False)
class Kind:
    """Pods that follow the same rules, whatever they request."""

    namespace: str
    labels: Labels
    rules: Rules
    volumes: VolumeNeeds
    classes: list[PodClass]


@dataclass(slots=True, eq=False)
class PodClass:
    """Interchangeable pods, sorted by key."""

    requests: Resources
    pods: list[Pod]


def classify(pending: Sequence[Pod], cluster: Cluster) -> tuple[list[Kind], dict[str, list[Pod]]]:
    """The kinds, in an order that the input's does not affect, and by reason the pods that cannot be planned."""
    refused: dict[str, list[Pod]] = defaultdict(list)
    by_shape: dict[Shape, list[Pod]] = defaultdict(list)
    with_volumes: list[Pod] = []
    for pod in sorted(pending, key=attrgetter("key")):
        if pod.gates:
            refused[f"held back by scheduling gate {', '.join(pod.gates)}"].append(pod)
        elif pod.volumes:
            with_volumes.append(pod)
        else:
            by_shape[pod.shape].append(pod)
    groups = [(shape, NO_VOLUMES, pods) for shape, pods in by_shape.items()]
    if with_volumes:
        volumes = Volumes(cluster, with_volumes)
        by_needs: dict[tuple[Shape, VolumeNeeds], list[Pod]] = defaultdict(list)
        for pod in with_volumes:
            by_needs[pod.shape, volumes.needs(pod)].append(pod)
        groups += [(*key, pods) for key, pods in by_needs.items()]

    kinds: dict[object, Kind] = {}
    for shape, needs, pods in groups:
        if reason := shape.rules.unsupported or needs.problem:
            refused[reason] += pods
            continue
        key = (shape.namespace, shape.labels, shape.rules, needs)
        kind = kinds.get(key)
        if kind is None:
            kind = kinds[key] = Kind(*key, [])
        kind.classes.append(PodClass(shape.requests + needs.attachments, pods))
    return list(kinds.values()), refused


def requested_by(kinds: Sequence[Kind]) -> set[str]:
    return {name for kind in kinds for each in kind.classes for name, _ in each.requests}
