"""Widens each planned node to the cheapest types and all the zones that also hold its pods."""

from functools import cache
from typing import NamedTuple

import numpy as np

from ..schemas.names import ZONE
from ..schemas.plan import Policy
from . import min_values
from .arrays import Floats, Ints
from .balancing import Balancer
from .masks import to_flags
from .min_values import MOST_TYPES
from .packer import Packer
from .packing.widening import MOST, Offers, find_options, lead_with_cheapest
from .patterns import Patterns
from .supply import Supply
from .tallies import Partition
from .type_table import CAPACITY_TYPES, RESERVED, SPOT


class Choice(NamedTuple):
    row: int  # The cheapest machine.
    types: tuple[str, ...]
    zones: tuple[str, ...]
    bill: float
    requests: list[float]
    relaxed: bool


def finish(packer: Packer, supply: Supply, pinned: list[int], policy: Policy) -> list[tuple[Patterns, list[Choice]]]:
    """The packer's launches, balanced and widened. No claim's options cross the border of a `pinned` mask."""
    launches = packer.launches
    if not launches:
        return []
    for patterns in launches if pinned else ():
        for pattern, row in enumerate(patterns.rows.tolist()):
            patterns.masks[pattern] &= _same_side(row, pinned, supply)
    if policy.balance != "never":
        launches = Balancer(supply, packer.headroom, policy).spread(launches)
    widener = _Widener(packer, launches, supply)
    return [(patterns, widener.widen(patterns)) for patterns in launches]


def _same_side(row: int, borders: list[int], supply: Supply) -> int:
    machines = supply.machines
    template = machines.templates[int(supply.template[row])]
    if template.min_values:  # No type can be spared, so only the zone is held.
        zone: str = template.table.zones[supply.zone.item(row)]
        return template.mask & machines.domains(ZONE)[zone]
    mask = -1
    for border in borders:
        mask &= border if border >> row & 1 else ~border
    return mask


class _Widener:
    def __init__(self, packer: Packer, launches: list[Patterns], supply: Supply) -> None:
        self._supply, self._machines = supply, supply.machines
        self._zones = supply.machines.templates[0].table.zones
        self._varied = cache(self._most_varied)
        self._pins: dict[int, set[Partition]] = {}
        for item, parts in enumerate(packer.parts):
            for part in parts:
                if part.pins:
                    self._pins.setdefault(item, set()).add(part.pins)
        # EC2 may pick the largest option, so the claims under a limit share out what is left of it.
        sharers = np.zeros(len(packer.headroom))
        for each in launches:
            np.add.at(sharers, supply.budgets.place[each.rows], each.times[:, None])
        self._spare = np.floor(packer.headroom / np.maximum(sharers, 1))
        self._offers = Offers(
            supply.room,
            supply.budgets.charge,
            supply.price,
            supply.market,
            np.where(supply.capacity_type == SPOT, supply.market + len(self._zones), -1),
            to_flags([supply.usable], self._machines.size)[0],
            supply.exotic,
            supply.burst_price > 0,
            *self._siblings(),
        )

    def widen(self, patterns: Patterns) -> list[Choice]:
        supply, load = self._supply, patterns.load
        allowance = patterns.charge + self._spare[supply.budgets.place[patterns.rows]]
        asks, masks = self._asks(patterns)
        options, counts = np.zeros((len(asks), asks[:, MOST].max()), np.int64), np.empty(len(asks), np.int64)
        zones = np.empty((len(asks), len(self._zones)), np.bool_)
        find_options(asks, load, allowance, to_flags(masks, self._machines.size), self._offers, options, counts, zones)
        relaxed = {
            n for n in np.flatnonzero(asks[:, MOST] > MOST_TYPES).tolist() if not self._vary(options[n], counts, n)
        }

        rows = np.empty(len(asks), np.int64)
        lead_with_cheapest(self._offers, options, counts, zones, rows)
        requests = load + supply.overhead[rows]
        bills = self._bills(rows, requests[:, 0]).round(6)
        types = supply.type[options[:, :MOST_TYPES]]
        columns = (each.tolist() for each in (rows, supply.template[rows], counts, zones, bills, requests))
        choices = []
        for index, (row, owner, size, allowed, bill, amounts) in enumerate(zip(*columns, strict=True)):
            names = tuple(self._machines.templates[owner].table.type_names[types[index, :size]].tolist())
            open_zones = tuple([zone for zone, is_open in zip(self._zones, allowed, strict=True) if is_open])
            choices.append(Choice(row, names, open_zones, bill, amounts, index in relaxed))
        return choices

    def _asks(self, patterns: Patterns) -> tuple[Ints, list[int]]:
        supply = self._supply
        masks: dict[int, int] = {}
        asks = []
        for row, (items, _), mask in zip(patterns.rows.tolist(), patterns.contents, patterns.masks, strict=True):
            template = self._machines.templates[supply.template.item(row)]
            span, most = template.span, MOST_TYPES
            if supply.capacity_type.item(row) == RESERVED:
                span = slice(row, row + 1)
            elif template.min_values:
                most += len(template.table.type_names)
            for partition in {each for item in self._pins.keys() & items for each in self._pins[item]}:
                mask &= next(each for each in partition.domains.values() if each >> row & 1)
            reach = masks.setdefault(mask & supply.sound, len(masks))
            asks.append((row, span.start, span.stop, most, reach, most == MOST_TYPES))
        return np.array(asks, np.int64), list(masks)

    def _vary(self, options: Ints, counts: Ints, ask: int) -> bool:
        """Cut the options down to those that minValues needs and the cheapest others. False if it cannot be met."""
        kept, met = self._varied(tuple(options[: counts[ask]].tolist()))
        options[: len(kept)], counts[ask] = kept, len(kept)
        return met

    def _most_varied(self, holders: tuple[int, ...]) -> tuple[list[int], bool]:
        template = self._machines.templates[self._supply.template[holders[0]]]
        varied = min_values.varied(template, self._supply, np.array(holders))
        kept = [*dict.fromkeys([holders[0], *(varied or ()), *holders[:MOST_TYPES]])][:MOST_TYPES]
        return sorted(kept), varied is not None

    def _bills(self, rows: Ints, cpu: Floats) -> Floats:
        supply = self._supply
        prepaid = np.where(supply.capacity_type[rows] == RESERVED, supply.price[rows], 0)
        return supply.bill[rows] - prepaid + supply.burst_price[rows] * np.maximum(cpu - supply.baseline_cpu[rows], 0)

    def _siblings(self) -> tuple[Ints, Ints]:
        supply, first = self._supply, len(self._machines.hosts)
        product = (supply.template * len(CAPACITY_TYPES) + supply.capacity_type) * (supply.type.max() + 1) + supply.type
        product[:first] = 0
        if supply.reserved:  # Each reservation stands alone.
            reserved = np.flatnonzero(supply.capacity_type == RESERVED)
            product[reserved] = product.max() + 1 + np.arange(len(reserved))
        in_zone = np.full((product.max() + 1, len(self._zones)), -1)
        in_zone.ravel()[product[first:] * len(self._zones) + supply.zone[first:]] = np.arange(first, len(product))
        return product, in_zone
