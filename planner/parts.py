"""Parts: some pods of one class with their domains settled, which is all that packing has to know about them."""

from collections import Counter
from dataclasses import dataclass, field

from ..schemas.base import Resources, resources
from .classes import PodClass
from .stages import Stage
from .tallies import NO_LIMIT, HostRules, Partition, merge_host_rules


@dataclass(slots=True, eq=False)
class Part:
    pod_class: PodClass
    stage: Stage
    count: int
    reach: int
    cell: int = 0  # The machines that its allowance was given for; 0 if leaving it unplaced disturbs nothing.
    riders: tuple[Part, ...] = ()  # Pods that must share the node of each of these; their counts are per pod.
    pins: Partition | None = None  # Packing chose its domain, which its claim must then keep to.
    unplaced: int = 0

    def requests(self) -> Resources:
        total = Counter(dict(self.pod_class.requests))
        for rider in self.riders:
            total.update({name: amount * rider.count for name, amount in rider.pod_class.requests})
        return resources(total | Counter(pods=1 + sum(rider.count for rider in self.riders)))

    def host_rules(self) -> HostRules:
        riders = [(c, adds * rider.count, limit) for rider in self.riders for c, adds, limit in rider.stage.host_rules]
        return merge_host_rules((*self.stage.host_rules, *riders))


@dataclass(slots=True)
class Allowances:
    """What packing has shown to be the most that a class can place at a stage, in all and in one cell."""

    total: dict[tuple[PodClass, Stage], int] = field(default_factory=dict)
    in_cell: dict[tuple[PodClass, Stage], dict[int, int]] = field(default_factory=dict)

    def most_in(self, pod_class: PodClass, stage: Stage, domain: int) -> int:
        cells = self.in_cell.get((pod_class, stage), {})
        return max((most for mask, most in cells.items() if not mask & ~domain), default=NO_LIMIT)
