"""What the placed pods take and forbid, kept up to date as they come and go so that a window costs what changed."""

from collections import defaultdict
from collections.abc import Hashable, Iterable

from ..schemas.base import Resources
from ..schemas.cluster import Pod, Shape
from .usage import Usage

_DAEMON = "DaemonSet/"


class Occupancy:
    """Nodes go by the name that pods give them, which is the claim's for a promised pod."""

    def __init__(self) -> None:
        self.used = Usage()
        self.nodes_of: dict[Shape, dict[str, int]] = {}
        self.terminating: dict[Shape, dict[str, int]] = {}  # A subset of nodes_of.
        self.by_label: dict[tuple[str, str], dict[Shape, int]] = {}
        self.repelling: set[Shape] = set()  # With required anti-affinity.
        self.with_ports: set[Shape] = set()
        self.daemon_nodes: dict[str, dict[str, int]] = {}  # By the DaemonSet's key.
        self.daemon_requests: dict[str, dict[Resources, int]] = {}
        self.volumes: dict[str, dict[str, int]] = {}  # By node, then volume claim.
        self.volume_nodes: dict[str, dict[str, int]] = {}  # The other way round.

    def count(self, pods: Iterable[Pod], sign: int) -> None:
        """Add placed pods, or take them away with a sign of -1."""
        grouped: dict[Shape, list[str]] = defaultdict(list)
        for pod in pods:
            if pod.node:
                grouped[pod.shape].append(pod.node)
                if pod.terminating or pod.volumes or pod.workload.startswith(_DAEMON):
                    self._count_particulars(pod, sign)
        for shape, nodes in grouped.items():
            known = shape in self.nodes_of
            _add(self.nodes_of, shape, nodes, sign)
            self.used.add(shape.requests, nodes, sign)
            if known != (shape in self.nodes_of):
                self._index(shape, sign)

    def _count_particulars(self, pod: Pod, sign: int) -> None:
        if pod.terminating:
            _add(self.terminating, pod.shape, [pod.node], sign)
        if pod.volumes:
            _add(self.volumes, pod.node, pod.volumes, sign)
            for key in pod.volumes:
                _add(self.volume_nodes, key, [pod.node], sign)
        if pod.workload.startswith(_DAEMON):
            key = f"{pod.shape.namespace}/{pod.workload.removeprefix(_DAEMON)}"
            _add(self.daemon_nodes, key, [pod.node], sign)
            _add(self.daemon_requests, key, [pod.shape.requests], sign)

    def _index(self, shape: Shape, sign: int) -> None:
        for label in shape.labels:
            _add(self.by_label, label, [shape], sign)
        if any(not term.weight for term in shape.rules.anti_affinities):
            self.repelling ^= {shape}
        if shape.rules.host_ports:
            self.with_ports ^= {shape}


def _add[G: Hashable, K: Hashable](tallies: dict[G, dict[K, int]], group: G, keys: Iterable[K], amount: int) -> None:
    """Add to a nested tally, leaving no zero or empty entry behind."""
    tally = tallies.setdefault(group, {})
    for key in keys:
        if total := tally.get(key, 0) + amount:
            tally[key] = total
        else:
            tally.pop(key, None)
    if not tally:
        del tallies[group]
