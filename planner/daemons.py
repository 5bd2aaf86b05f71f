"""DaemonSets: where each will run, the room to keep for it, and where it will not fit."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from ..schemas import names
from ..schemas.cluster import DaemonSet, Shape
from ..schemas.plan import DaemonMisfit
from ..schemas.quantity import describe_quantity
from .arrays import Floats
from .cluster import Cluster
from .machines import Machines, node_terms
from .masks import members, to_flags, to_mask, union


@dataclass(slots=True)
class Daemon:
    key: str
    shape: Shape
    requests: dict[str, int]
    mask: int  # The machines that it is meant to run on.
    awaited: int  # Those of them that do not have its pod yet.
    misfit: int = 0
    short_of: str = ""


class Daemons:
    def __init__(self, cluster: Cluster, machines: Machines) -> None:
        self._machines = machines
        self.all = [_daemon(each, cluster, machines) for _, each in sorted(cluster.all(DaemonSet).items())]
        self.requested = {name for daemon in self.all for name in daemon.requests}

    def reserve(self, room: Floats, resources: Sequence[str]) -> Floats:
        """The room that daemons will take on each machine. Notes where one cannot fit."""
        overhead = np.zeros(room.shape)
        together: dict[int, list[Daemon]] = {}
        for daemon in self.all:
            together.setdefault(daemon.awaited, []).append(daemon)
        for mask, daemons in together.items():
            flags = to_flags([mask], len(room))[0]
            for column, name in enumerate(resources):  # NumPy is slow across rows this short.
                overhead[:, column] += flags * float(sum(daemon.requests.get(name, 0) for daemon in daemons))
        if (overhead > room).any():
            self._find_misfits(room, overhead, resources)
        return overhead

    def misfits(self, launched: Mapping[str, int]) -> Iterator[DaemonMisfit]:
        """`launched` gives the machine of each new claim."""
        hosts = self._machines.hosts
        for daemon in self.all:
            if daemon.misfit:
                nodes = [hosts[i].name for i in members(daemon.misfit & self._machines.existing) if hosts[i].usable]
                nodes += [name for name, row in launched.items() if daemon.misfit >> row & 1]
                if nodes:
                    amount = describe_quantity(daemon.short_of, daemon.requests[daemon.short_of])
                    reason = f"needs {amount} {daemon.short_of}, more than is left on {len(nodes)} of its nodes"
                    yield DaemonMisfit(daemon.key, reason, tuple(nodes))

    def _find_misfits(self, room: Floats, overhead: Floats, resources: Sequence[str]) -> None:
        """A type that is too small for a daemon is simply not launched, unless no size of it would do."""
        left = room.copy()
        for daemon in self.all:
            need = np.array([daemon.requests.get(name, 0) for name in resources], np.float64)
            short = (need > left) & (need > 0)
            cramped = to_mask(short.any(axis=1)) & daemon.awaited
            lacking = to_mask(((room <= 0) & (need > 0)).any(axis=1)) & cramped
            hopeless = union(
                each.mask for each in self._machines.templates if not each.mask & daemon.awaited & ~cramped
            )
            daemon.misfit = cramped & (self._machines.existing | lacking | hopeless)
            misfit, lands = to_flags([daemon.misfit, daemon.awaited & ~daemon.misfit], len(room))
            daemon.short_of = resources[int(short[misfit].sum(axis=0).argmax())]
            left[lands] -= need
            misfit[: len(self._machines.hosts)] = False  # A host keeps what room it has, for when more comes free.
            overhead[misfit] -= need


def _daemon(daemon_set: DaemonSet, cluster: Cluster, machines: Machines) -> Daemon:
    shape, occupancy = daemon_set.shape, cluster.occupancy
    requests = dict(shape.requests) | {names.PODS: 1}
    if live := occupancy.daemon_requests.get(daemon_set.key):
        # Admission may have made its pods larger than the template says.
        for name, amount in max(live, key=lambda each: (live[each], each)):
            requests[name] = max(amount, requests.get(name, 0))
    mask = 0
    for term in node_terms(shape.rules):
        possible = machines.tolerated(shape.rules)
        for requirement in term:
            possible &= machines.meeting(requirement) | machines.unsure(requirement.key)
        mask |= possible
    running = machines.mask_of(occupancy.daemon_nodes.get(daemon_set.key, ()))
    return Daemon(daemon_set.key, shape, requests, mask, mask & ~running)
