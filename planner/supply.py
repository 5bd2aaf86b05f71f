"""The figures of every machine: the room left for pods, the price, and whether it can be had."""

from collections import Counter
from collections.abc import Collection, Iterable

import numpy as np

from ..schemas import names
from ..schemas.base import Resources
from ..schemas.catalog import Offering
from ..schemas.cluster import AttachLimits
from ..schemas.plan import Policy
from .arrays import Floats, Ints
from .budgets import Budgets
from .cluster import Cluster
from .daemons import Daemons
from .machines import Machines
from .masks import to_mask, union
from .type_table import ATTACH, CAPACITY_TYPES, RESERVED
from .volumes import Volumes

BASIC = (names.CPU, names.MEMORY, names.PODS)
_PODS = BASIC.index(names.PODS)
_UNLIMITED_ATTACHMENTS = 1e6


class Supply:
    """Arrays have a row for each machine, and their columns follow `resources`."""

    def __init__(
        self,
        cluster: Cluster,
        machines: Machines,
        requested: Iterable[str],
        policy: Policy,
        unavailable: Collection[Offering],
    ) -> None:
        self.machines = machines
        self.daemons = Daemons(cluster, machines)
        self.budgets = Budgets(machines)
        self.resources = [*BASIC, *sorted({*requested, *self.daemons.requested}.difference(BASIC))]
        self.column = {name: index for index, name in enumerate(self.resources)}

        size = machines.size
        self.allocatable: Floats = np.zeros((size, len(self.resources)))
        self.price, self.bill, self.baseline_cpu, self.burst_price = np.zeros((4, size))
        # A market is a template's offerings of one capacity type in one zone: what one claim's types come from.
        self.template, self.type, self.zone, self.capacity_type, self.market = np.full((5, size), -1)
        self.catalog_type = np.full(size, -1)  # Unlike `type`, the same number in every table.
        self.exotic = np.zeros(size, np.bool_)
        self._add_offerings(policy)
        self.room = self.allocatable.copy()
        if machines.hosts:
            self._add_hosts(cluster)
        if any(name.startswith(ATTACH) for name in self.resources):
            self._add_attachments(cluster)
        self.overhead = self.daemons.reserve(self.room, self.resources)
        self.room -= self.overhead
        self._keep_daemon_headroom()
        self.room[: len(machines.hosts)] = np.maximum(self.room[: len(machines.hosts)], 0)

        self._at_least: dict[tuple[str, int], int] = {}
        self.sound = machines.everything  # Has room for its daemons and a pod.
        for name in self.resources:
            self.sound &= self.at_least(name, int(name == names.PODS))
        self.reserved = to_mask(self.capacity_type == RESERVED)
        self.sold_out = self._sold_out(unavailable)
        closed = union(1 << index for index, host in enumerate(machines.hosts) if not host.usable)
        self.usable = self.sound & ~(closed | self.sold_out)
        if len(self.budgets.headroom) > 1:
            self.usable &= to_mask(self.budgets.within(self.budgets.headroom, slice(None)))

    def occupy(self, pods: Iterable[tuple[str, Resources]]) -> None:
        """Take the room of pods that have since been put on these hosts."""
        for (node, requests), count in Counter(pods).items():
            self.room[self.machines.host_index[node]] -= np.multiply(self.vector(requests), count)
        self._at_least.clear()
        self.sound &= self.at_least(names.PODS, 1)
        self.usable &= self.sound

    def vector(self, requests: Resources, pods: int = 1) -> list[int]:
        amounts = [0] * len(self.resources)
        amounts[_PODS] = pods
        for name, amount in requests:
            amounts[self.column[name]] = amount
        return amounts

    def at_least(self, resource: str, amount: int) -> int:
        if (resource, amount) not in self._at_least:
            self._at_least[resource, amount] = to_mask(self.room[:, self.column[resource]] >= float(amount))
        return self._at_least[resource, amount]

    def fitting(self, requests: Resources) -> int:
        mask = self.sound
        for name, amount in requests:
            mask &= self.at_least(name, amount)
        return mask

    def host_room(self, requests: Resources) -> Ints:
        """How many pods of this size each host has room for."""
        room = self.room[: len(self.machines.hosts)]
        fits = room[:, _PODS]
        for name, amount in requests:
            fits = np.minimum(fits, room[:, self.column[name]] / float(amount))
        return fits.astype(np.int64)

    def _add_offerings(self, policy: Policy) -> None:
        for index, template in enumerate(self.machines.templates):
            pool, table, rows, span, types = template.pool, template.table, template.rows, template.span, template.types
            for column, name in enumerate(self.resources):
                self.allocatable[span, column] = template.sizes(table.allocatable, name)
            node_cost = policy.node_cost_per_hour if pool.node_cost_per_hour is None else pool.node_cost_per_hour
            self.price[span] = template.price
            self.bill[span] = template.price + (table.disk_price + node_cost)
            self.baseline_cpu[span], self.burst_price[span] = table.baseline_cpu[types], table.burst_price[types]
            self.template[span], self.type[span], self.exotic[span] = index, types, table.exotic[types]
            self.catalog_type[span] = table.catalog_index[types]
            self.zone[span], self.capacity_type[span] = table.zone[rows], table.capacity_type[rows]
            kind = index * len(CAPACITY_TYPES) + self.capacity_type[span]
            self.market[span] = kind * len(table.zones) + self.zone[span]

    def _add_hosts(self, cluster: Cluster) -> None:
        hosts = self.machines.hosts
        sizes, used = [dict(host.allocatable) for host in hosts], cluster.occupancy.used
        own, aliases = [host.name for host in hosts], [host.alias for host in hosts]
        for column, name in enumerate(self.resources):
            amounts = zip(sizes, used.of(name, own), used.of(name, aliases), strict=True)
            self.room[: len(hosts), column] = [size.get(name, 0) - taken - more for size, taken, more in amounts]

    def _add_attachments(self, cluster: Cluster) -> None:
        hosts, volumes, on_node = self.machines.hosts, Volumes(cluster), cluster.occupancy.volumes
        known = cluster.all(AttachLimits)
        limits = [dict(known[host.name].limits) if host.name in known else {} for host in hosts]
        attached = [volumes.attachments({*on_node.get(host.name, ()), *on_node.get(host.alias, ())}) for host in hosts]
        for name, column in self.column.items():
            driver = name.removeprefix(ATTACH)
            if driver == name:
                continue
            # Only EBS limits are known ahead; for other drivers, expect the least that any node reports.
            expected = min((each[driver] for each in limits if driver in each), default=_UNLIMITED_ATTACHMENTS)
            if driver != names.EBS_DRIVER:
                self.room[len(hosts) :, column] = expected
            for index, host in enumerate(hosts):
                unreported = dict(host.allocatable).get(name, expected) if host.claim else _UNLIMITED_ATTACHMENTS
                self.room[index, column] = limits[index].get(driver, unreported) - attached[index][name]

    def _keep_daemon_headroom(self) -> None:
        hosts = self.machines.hosts
        for pool in {each.pool for each in self.machines.templates if each.pool.daemon_headroom}:
            spare = self.vector(tuple(each for each in pool.daemon_headroom if each[0] in self.column), pods=0)
            self.room[: len(hosts)][np.array([host.pool == pool.key for host in hosts], np.bool_)] -= spare
            for template in self.machines.templates:
                if template.pool is pool:
                    self.room[template.span] -= spare

    def _sold_out(self, unavailable: Collection[Offering]) -> int:
        templates = self.machines.templates
        by_table = {table: union(map(table.mask_of, unavailable)) for table in {each.table for each in templates}}
        return union(template.lift(by_table[template.table]) for template in templates)
