"""Puts parts on nodes: first the room that is already paid for, then new nodes, by pool weight, reserved first."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from ..schemas.base import Resources
from ..schemas.plan import Policy
from .arrays import Ints
from .bins import choose_bins
from .free_room import use_free_room
from .masks import lowest, union
from .packing.problem import Items
from .packing.search import search, step_budget
from .parts import Part
from .patterns import Patterns
from .stages import Stages
from .supply import BASIC, Supply
from .tallies import HostRules


class Packer:
    """Parts that packing cannot tell apart become one item. Afterwards each part knows how many are `unplaced`."""

    def __init__(self, parts: Sequence[Part], stages: Stages, supply: Supply, policy: Policy, effort: float) -> None:
        self._effort = effort
        self._stages, self._supply, self._machines = stages, supply, supply.machines
        merged: dict[tuple[Resources, int, HostRules], list[Part]] = {}
        for part in parts:
            if part.riders:
                key = (part.requests(), part.reach, part.host_rules())
            else:
                key = (part.pod_class.requests, part.reach, part.stage.host_rules)
            merged.setdefault(key, []).append(part)
        self.parts = list(merged.values())
        self.reaches: list[int] = []
        self.items = self._items(list(merged))
        self.headroom = supply.budgets.headroom.copy()
        self.on_hosts, self._left = use_free_room(self.items, self.reaches, stages, supply)
        self.launches: list[Patterns] = []
        for tier in self._tiers():
            self._launch(tier & supply.reserved, heed_min_values=False)
            self._launch(tier & ~supply.reserved, heed_min_values=True)
            if policy.min_values_policy == "BestEffort":
                self._launch(tier & ~supply.reserved, heed_min_values=False)
        for item in np.flatnonzero(self._left).tolist():
            left = int(self._left[item])
            for part in reversed(self.parts[item]):
                part.unplaced = min(left, part.count)
                left -= part.unplaced

    def _items(self, keys: list[tuple[Resources, int, HostRules]]) -> Items:
        supply = self._supply
        need = np.array([supply.vector(requests) for requests, _, _ in keys], np.float64)
        need = need.reshape(len(keys), len(supply.resources))
        masks = [reach for _, reach, _ in keys]
        for column in range(len(BASIC), len(supply.resources)):
            # Keeps pods with GPUs and the like apart from the others, so that each are priced by their own nodes.
            for item in np.flatnonzero(need[:, column]).tolist():
                masks[item] &= supply.at_least(supply.resources[column], 1)
        reaches: dict[int, int] = {}
        reach = [reaches.setdefault(mask, len(reaches)) for mask in masks]
        self.reaches = list(reaches)
        lengths = np.array([len(rules) for _, _, rules in keys], np.int64)
        rules = np.array([rule for _, _, each in keys for rule in each], np.int64).reshape(-1, 3)
        counts = [each[0].count if len(each) == 1 else sum(part.count for part in each) for each in self.parts]
        ends = lengths.cumsum()
        return Items(need, np.array(counts, np.int64), np.array(reach, np.int64), ends - lengths, ends, rules)

    def _tiers(self) -> Iterator[int]:
        for _, templates in groupby(self._machines.templates, key=lambda template: template.pool.weight):
            yield union(template.mask for template in templates) & self._supply.usable

    def _launch(self, tier: int, heed_min_values: bool) -> None:
        if not tier or not self._left.any():
            return
        waiting = np.flatnonzero(self._left)
        reach = self.items.reach[waiting]
        pods = int(self._left.sum())
        limited = [mask for pool, mask in self._machines.by_pool.items() if pool.limits]
        masks = {index: self.reaches[index] & tier for index in np.flatnonzero(np.bincount(reach)).tolist()}
        for members in _overlapping(masks, limited):
            local = np.full(len(self.reaches), -1)
            local[members] = np.arange(len(members))
            chosen = waiting[local[reach] >= 0]
            steps = int(self._effort * step_budget(pods)) * int(self._left[chosen].sum()) // pods
            self._launch_for(chosen, local, [masks[index] for index in members], steps, heed_min_values)

    def _launch_for(self, chosen: Ints, local: Ints, masks: list[int], steps: int, heed_min_values: bool) -> None:
        supply, all_items = self._supply, self.items
        need, counts = all_items.need[chosen], self._left[chosen]
        demand = (need * counts[:, None]).sum(axis=0)
        columns = np.flatnonzero((demand > 0) | (np.arange(len(demand)) == 0))
        items = Items(
            need.take(columns, axis=1),
            counts,
            local[all_items.reach[chosen]],
            all_items.rule_start[chosen],
            all_items.rule_end[chosen],
            all_items.rules,
        )
        bins, rows = choose_bins(supply, items, columns, masks, self.headroom, heed_min_values)
        if len(rows):
            best = search(items, bins, self.headroom, len(self._stages.counters), steps)
            self._left[chosen], self.headroom = best.left, best.headroom
            if best.layout.size[0]:
                self.launches.append(Patterns.of(best.layout, rows, bins.charge, chosen, self.items, self.reaches))


@dataclass(slots=True, eq=False)
class _Group:
    first: int
    end: int
    mask: int
    keys: list[int]


def _overlapping(masks: dict[int, int], ties: list[int]) -> list[list[int]]:
    """The keys, in groups that share no machine and no tie with another group."""
    groups: list[_Group] = []
    for key, mask in masks.items():
        if mask:
            mask |= union(tie for tie in ties if tie & mask)
            first, end = lowest(mask), mask.bit_length()
            # With many pools most groups lie elsewhere, which their bounds tell sooner than their masks.
            joined = [each for each in groups if each.first < end and first < each.end and each.mask & mask]
            keys = joined[0].keys if joined else []
            keys += [*(other for each in joined[1:] for other in each.keys), key]
            mask |= union(each.mask for each in joined)
            groups = [each for each in groups if each not in joined] + [
                _Group(lowest(mask), mask.bit_length(), mask, keys)
            ]
    return [each.keys for each in groups]
