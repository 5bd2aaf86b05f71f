"""The cheapest fleet for a few pods, by dynamic programming over every multiset of them."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .jit import inner, kernel
from .node import accept, affordable, bill_for, cheapest_holder, draft, most_that_fit, spend, start, take
from .problem import Bins, Guide, Items, Layout, Node, Work

_MOST_ITEMS = 32
_STRIDE, _DIGIT, _REST = range(3)
_HOLDER, _CHOICE = range(2)


class Table(NamedTuple):
    """A multiset is a number with one digit for each live item."""

    cost: Floats  # Of its cheapest fleet.
    links: Ints  # The bin that holds it whole, and a node of its cheapest fleet.
    digits: Ints
    boundless: Floats

    @classmethod
    def empty(cls, states: int, resources: int) -> Table:
        digits = np.zeros((3, _MOST_ITEMS), np.int64)
        return cls(np.empty(states), np.empty((states, 2), np.int64), digits, np.full(resources, 2.0**52))


@inner
def count_states(work: Work) -> float:
    states = 1.0
    for index in range(work.live[-1]):
        states *= work.left[work.live[index]] + 1
    return states


@kernel
def solve_exactly(
    items: Items,
    bins: Bins,
    guide: Guide,
    work: Work,
    node: Node,
    headroom: Floats,
    layout: Layout,
    table: Table,
    ceiling: float,
) -> float:
    """Like `build`, for live items with no more multisets than the table has rows."""
    size, states, spare = work.live[-1], 1, ceiling
    stride, digit = table.digits[_STRIDE], table.digits[_DIGIT]
    for index in range(size):
        item = work.live[index]
        stride[index], digit[index] = states, 0
        states *= work.left[item] + 1
        spare -= guide.floor[item] * work.left[item]
    table.cost[:states] = np.inf
    table.cost[0], table.links[0, _HOLDER] = 0.0, 0
    bursts = False
    for each in range(len(bins.price)):
        bursts |= bins.burst_price[each] > 0

    for state in range(1, states):
        index = 0
        while digit[index] == work.left[work.live[index]]:
            digit[index] = 0
            index += 1
        digit[index] += 1
        # A bin that cannot hold a part cannot hold the whole.
        first, floor = 0, 0.0
        for index in range(size):
            if digit[index]:
                holder = table.links[state - stride[index], _HOLDER]
                first = max(first, len(bins.price) if holder < 0 else 0 if bursts else holder)
                floor += guide.floor[work.live[index]] * digit[index]
        holder = -1
        if first < len(bins.price) and _load(items, work, node, table, state):
            holder = cheapest_holder(items, bins, node.picked, work.load, headroom, first)
        table.links[state, _HOLDER] = holder
        if holder >= 0:
            bill = bill_for(bins, holder, work.load[0])
            if bill < table.cost[state] and bill - floor <= spare:
                _offer(work, table, state, bill)
    work.state[1] += states * (8 + 3 * size)

    state = states - 1
    total = table.cost[state]
    if total > ceiling:
        return np.inf
    while state:
        part = table.links[state, _CHOICE]
        holder = table.links[part, _HOLDER]
        if not affordable(bins, holder, headroom, 1):
            return np.inf
        spend(bins, holder, headroom, 1)
        _load(items, work, node, table, part)
        draft(layout, node, holder, bill_for(bins, holder, work.load[0]))
        accept(layout, 1, work.left)
        state -= part
    return float(total)


@inner
def _load(items: Items, work: Work, node: Node, table: Table, state: int) -> bool:
    """Put a multiset on the node and sum it up. False if its rules forbid that."""
    start(items, node, table.boundless)
    for index in range(work.live[-1] - 1, -1, -1):
        count = state // table.digits[_STRIDE, index]
        if count:
            state -= count * table.digits[_STRIDE, index]
            if most_that_fit(items, node, work.live[index], count) < count:
                return False
            take(items, node, work.live[index], count)
    for resource in range(len(work.load)):
        work.load[resource] = table.boundless[resource] - node.free[resource]
    return True


@inner
def _offer(work: Work, table: Table, part: int, bill: float) -> None:
    """Let every multiset that contains this one use it as a node."""
    size = work.live[-1]
    stride, digit, rest = table.digits[_STRIDE], table.digits[_DIGIT], table.digits[_REST]
    rest[:size] = 0
    run, base = work.left[work.live[0]] - digit[0] + 1, 0
    while True:
        for other in range(base, base + run):
            if table.cost[other] + bill < table.cost[other + part]:
                table.cost[other + part] = table.cost[other] + bill
                table.links[other + part, _CHOICE] = part
        work.state[1] += 1 + run // 4
        index = 1
        while index < size and rest[index] + digit[index] == work.left[work.live[index]]:
            base -= rest[index] * stride[index]
            rest[index] = 0
            index += 1
        if index == size:
            return
        rest[index] += 1
        base += stride[index]
