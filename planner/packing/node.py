"""One node: what still fits on it, and the cheapest bin that holds it."""

from ..arrays import Floats, Ints
from ..tallies import NO_LIMIT
from .jit import inner
from .problem import ADDS, BIN, COUNT, COUNTER, END, FIRST, ITEM, LIMIT, TIMES, Bins, Items, Layout, Node


@inner
def fits(need: Floats, item: int, free: Floats) -> bool:
    short = False
    for resource in range(len(free)):
        short |= need[item, resource] > free[resource]
    return not short


@inner
def most_that_fit(items: Items, node: Node, item: int, wanted: int) -> int:
    for resource in range(len(node.free)):
        if items.need[item, resource] * wanted > node.free[resource]:
            wanted = int(node.free[resource] / items.need[item, resource])
    for rule in range(items.rule_start[item], items.rule_end[item]):
        counter, adds = items.rules[rule, COUNTER], items.rules[rule, ADDS]
        spare = min(node.cap[counter], items.rules[rule, LIMIT]) - node.held[counter]
        if spare < adds:
            return 0
        if adds * wanted > spare:
            wanted = spare // adds
    return wanted


@inner
def take(items: Items, node: Node, item: int, count: int) -> None:
    if not node.taken[item]:
        node.picked[node.picked[-1]] = item
        node.picked[-1] += 1
    node.taken[item] += count
    for resource in range(len(node.free)):
        node.free[resource] -= items.need[item, resource] * count
    for rule in range(items.rule_start[item], items.rule_end[item]):
        counter = items.rules[rule, COUNTER]
        node.held[counter] += items.rules[rule, ADDS] * count
        node.cap[counter] = min(node.cap[counter], items.rules[rule, LIMIT])


@inner
def start(items: Items, node: Node, room: Floats) -> None:
    """Empty the node and give it this much room."""
    for index in range(node.picked[-1]):
        item = node.picked[index]
        node.taken[item] = 0
        for rule in range(items.rule_start[item], items.rule_end[item]):
            node.held[items.rules[rule, COUNTER]] = 0
            node.cap[items.rules[rule, COUNTER]] = NO_LIMIT
    node.picked[-1] = 0
    for resource in range(len(room)):
        node.free[resource] = room[resource]


@inner
def affordable(bins: Bins, chosen: int, headroom: Floats, times: int) -> int:
    """How many of `times` launches the limits allow."""
    for limit in range(bins.charge.shape[1]):
        if bins.charge[chosen, limit] * times > headroom[bins.budget[chosen, limit]]:
            times = int(headroom[bins.budget[chosen, limit]] / bins.charge[chosen, limit])
    return times


@inner
def spend(bins: Bins, chosen: int, headroom: Floats, times: int) -> None:
    for limit in range(bins.charge.shape[1]):
        headroom[bins.budget[chosen, limit]] -= bins.charge[chosen, limit] * times


@inner
def bill_for(bins: Bins, chosen: int, cpu: float) -> float:
    return float(bins.price[chosen] + bins.burst_price[chosen] * max(0.0, cpu - bins.free_cpu[chosen]))


@inner
def cheapest_holder(items: Items, bins: Bins, picked: Ints, load: Floats, headroom: Floats, first: int) -> int:
    """The bin, from `first` on, with the lowest bill for this load; -1 if none holds it."""
    best, best_bill = -1, 1e300
    for candidate in range(first, len(bins.price)):
        if bins.price[candidate] >= best_bill:
            break
        holds = True
        for resource in range(len(load)):
            holds &= load[resource] <= bins.room[candidate, resource]
        index = 0
        while holds and index < picked[-1]:
            holds = bins.allows[items.reach[picked[index]], candidate]
            index += 1
        if holds and affordable(bins, candidate, headroom, 1) and bill_for(bins, candidate, load[0]) < best_bill:
            best, best_bill = candidate, bill_for(bins, candidate, load[0])
    return best


@inner
def draft(layout: Layout, node: Node, chosen: int, bill: float) -> None:
    """Write the node as the layout's next pattern, which `accept` makes part of it."""
    pattern, first = layout.size[0], layout.size[1]
    for index in range(node.picked[-1]):
        layout.entries[first + index, ITEM] = node.picked[index]
        layout.entries[first + index, COUNT] = node.taken[node.picked[index]]
    layout.patterns[pattern, BIN] = chosen
    layout.patterns[pattern, FIRST] = first
    layout.patterns[pattern, END] = first + node.picked[-1]
    layout.bill[pattern] = bill


@inner
def accept(layout: Layout, times: int, left: Ints) -> None:
    pattern = layout.size[0]
    layout.patterns[pattern, TIMES] = times
    for entry in range(layout.patterns[pattern, FIRST], layout.patterns[pattern, END]):
        left[layout.entries[entry, ITEM]] -= layout.entries[entry, COUNT] * times
    layout.size[0] += 1
    layout.size[1] = layout.patterns[pattern, END]


@inner
def random(state: Ints) -> float:
    """From 0 to 1, by Park and Miller's generator."""
    state[0] = state[0] * 48271 % 2147483647
    return float(state[0] / 2147483647)


@inner
def copy(source: Floats | Ints, target: Floats | Ints) -> None:
    """Assigning one slice to another would allocate."""
    for index in range(len(source)):
        target[index] = source[index]
