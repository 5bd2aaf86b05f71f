"""The arrays that the kernels share. An item is a set of equal pods; a bin is a node that could be launched."""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from ..tallies import NO_LIMIT

COUNTER, ADDS, LIMIT = range(3)  # Columns of Items.rules.
BIN, TIMES, FIRST, END = range(4)  # Columns of Layout.patterns; the last two delimit its entries.
ITEM, COUNT = range(2)  # Columns of Layout.entries.
SHORTLIST = 24


class Items(NamedTuple):
    need: Floats  # By item, then resource. The first resource is cpu.
    counts: Ints
    reach: Ints  # A row of Bins.allows.
    rule_start: Ints  # Item i has rules[rule_start[i] : rule_end[i]].
    rule_end: Ints
    rules: Ints


class Bins(NamedTuple):
    """Cheapest first."""

    room: Floats
    price: Floats
    free_cpu: Floats  # A burstable type costs `burst_price` more for each millicore above this.
    burst_price: Floats
    allows: Bools  # By reach, then bin.
    budget: Ints  # By bin, then limit: the place in the headroom that is charged.
    charge: Floats
    zone: Ints

    def take(self, chosen: Ints) -> Bins:
        return Bins._make(each.take(chosen, axis=int(each is self.allows)) for each in self)


class Guide(NamedTuple):
    """What things are worth, in dollars an hour."""

    rate: Floats  # A unit of each resource; then one more node, where a rule forces their number.
    floor: Floats  # By item. No node costs less than the sum over its pods.
    value: Floats  # By item.
    urgency: Floats  # By item: the most urgent are placed first.


class Layout(NamedTuple):
    """Patterns: a bin, its contents, and how many times it is launched."""

    patterns: Ints
    bill: Floats
    entries: Ints
    size: Ints  # Patterns and entries in use.

    @classmethod
    def empty(cls, capacity: int) -> Layout:
        return cls(
            np.empty((capacity, 4), np.int64), np.empty(capacity), np.empty((capacity, 2), np.int64), np.zeros(2, int)
        )


class Node(NamedTuple):
    """The node being filled."""

    free: Floats
    held: Ints  # By counter.
    cap: Ints
    taken: Ints  # By item.
    picked: Ints  # The items taken; the last slot has their number.

    @classmethod
    def empty(cls, items: Items, counters: int) -> Node:
        size, resources = items.need.shape
        held, cap = np.zeros(counters, np.int64), np.full(counters, NO_LIMIT)
        return cls(np.empty(resources), held, cap, np.zeros(size, np.int64), np.zeros(size + 1, np.int64))


class Work(NamedTuple):
    """Scratch space for one search."""

    left: Ints  # By item.
    live: Ints  # The items left, most urgent first; the last slot has their number.
    appeal: Floats  # By item.
    shortlist: Ints
    gain: Floats  # By place in the shortlist.
    aim: Floats  # By resource, as are the next three.
    weight: Floats
    load: Floats
    demand: Floats
    crowd: Floats  # By counter: the nodes that its rule still forces.
    promise: Floats  # By bin, as is the next.
    shortfall: Floats
    state: Ints  # The random generator, and the steps taken.

    @classmethod
    def empty(cls, items: Items, bins: int, counters: int) -> Work:
        size, resources = items.need.shape
        aim, weight, load, demand = np.zeros((4, resources))
        promise, shortfall = np.zeros((2, bins))
        return cls(
            np.zeros(size, np.int64),
            np.zeros(size + 1, np.int64),
            np.zeros(size),
            np.zeros(SHORTLIST, np.int64),
            np.zeros(SHORTLIST),
            aim,
            weight,
            load,
            demand,
            np.zeros(counters),
            promise,
            shortfall,
            np.array([1, 0]),
        )
