"""Improves a fleet by emptying a few nodes at a time and packing their pods again."""

from math import sqrt

from ..arrays import Floats, Ints
from ..tallies import NO_LIMIT
from .exact import Table, count_states, solve_exactly
from .greedy import build
from .jit import inner, kernel
from .node import copy, random, spend
from .problem import BIN, COUNT, END, FIRST, ITEM, TIMES, Bins, Guide, Items, Layout, Node, Work

MOST_VICTIMS = 4
_TOURNAMENT = 6
_SAME_ZONE = 0.7
_TRIES = 3
_ORDER_NOISE = 0.5
_TIE = 1e-9


@kernel
def repack(
    items: Items,
    bins: Bins,
    guide: Guide,
    work: Work,
    node: Node,
    headroom: Floats,
    layout: Layout,
    table: Table,
    victims: Ints,
    trial_headroom: Floats,
    steps: int,
) -> None:
    """Goes on until `work` has counted this many steps. The layout needs room for twice the pods."""
    work.left[:] = 0
    while work.state[1] < steps:
        size = _choose_victims(bins, guide, work, layout, victims)
        copy(headroom, trial_headroom)
        bill = before = 0.0
        work.live[-1] = 0
        for index in range(size):
            bill += layout.bill[victims[index]]
            before += _waste(guide, layout, victims[index]) ** 2
            spend(bins, layout.patterns[victims[index], BIN], trial_headroom, -1)
            _release(guide, work, layout, victims[index])
        first, first_entry = layout.size[0], layout.size[1]
        ceiling = bill + _TIE
        if count_states(work) <= len(table.cost):
            cost = solve_exactly(items, bins, guide, work, node, trial_headroom, layout, table, ceiling)
        else:
            cost = build(items, bins, guide, work, node, trial_headroom, layout, _TRIES, 1.0, ceiling)
        for index in range(size):
            for entry in range(layout.patterns[victims[index], FIRST], layout.patterns[victims[index], END]):
                if work.left[layout.entries[entry, ITEM]]:
                    work.left[layout.entries[entry, ITEM]] = 0
                    cost = 2 * ceiling
        after = 0.0
        for pattern in range(first, layout.size[0]):
            after += _waste(guide, layout, pattern) ** 2 * layout.patterns[pattern, TIMES]
        # At the same price, waste gathered on one node is a step towards a smaller node.
        if cost < bill - _TIE or (cost <= ceiling and after > before):
            _replace(layout, victims[:size], first, 1 if bins.charge.shape[1] else NO_LIMIT)
            copy(trial_headroom, headroom)
        else:
            layout.size[0], layout.size[1] = first, first_entry
        work.state[1] += 100


@inner
def _choose_victims(bins: Bins, guide: Guide, work: Work, layout: Layout, victims: Ints) -> int:
    """A wasteful node, and others at random, mostly from its zone."""
    wanted, size = 2 + int(random(work.state) * (MOST_VICTIMS - 1)), 0
    for _ in range(3 * wanted):
        best, most = -1, -1e300
        for _ in range(1 if size else _TOURNAMENT):
            pattern = int(random(work.state) * layout.size[0])
            waste = _waste(guide, layout, pattern) * sqrt(layout.patterns[pattern, TIMES])
            if waste > most:
                best, most = pattern, waste
        elsewhere = size and bins.zone[layout.patterns[best, BIN]] != bins.zone[layout.patterns[victims[0], BIN]]
        if elsewhere and random(work.state) < _SAME_ZONE:
            continue
        if _occurrences(victims[:size], best) < layout.patterns[best, TIMES]:
            victims[size] = best
            size += 1
            if size == wanted:
                break
    return size


@inner
def _waste(guide: Guide, layout: Layout, pattern: int) -> float:
    waste = layout.bill[pattern] - guide.rate[-1]
    for entry in range(layout.patterns[pattern, FIRST], layout.patterns[pattern, END]):
        waste -= guide.floor[layout.entries[entry, ITEM]] * layout.entries[entry, COUNT]
    return float(waste)


@inner
def _release(guide: Guide, work: Work, layout: Layout, pattern: int) -> None:
    """Make one node's pods live again, in a slightly shuffled order of urgency."""
    for entry in range(layout.patterns[pattern, FIRST], layout.patterns[pattern, END]):
        item = layout.entries[entry, ITEM]
        if not work.left[item]:
            work.appeal[item] = guide.urgency[item] * (1 + _ORDER_NOISE * random(work.state))
            place = work.live[-1]
            while place and work.appeal[work.live[place - 1]] < work.appeal[item]:
                work.live[place] = work.live[place - 1]
                place -= 1
            work.live[place] = item
            work.state[1] += 2 + (work.live[-1] - place) // 4
            work.live[-1] += 1
        work.left[item] += layout.entries[entry, COUNT]


@inner
def _replace(layout: Layout, victims: Ints, first_new: int, times: int) -> None:
    """Swap the victims for the new patterns as often as they occur together, and close the gaps."""
    patterns = layout.patterns
    for victim in victims:
        times = min(times, patterns[victim, TIMES] // _occurrences(victims, victim))
    for victim in victims:
        patterns[victim, TIMES] -= times
    for pattern in range(first_new, layout.size[0]):
        patterns[pattern, TIMES] *= times
    kept = end = 0
    for pattern in range(layout.size[0]):
        if patterns[pattern, TIMES]:
            first = end
            for entry in range(patterns[pattern, FIRST], patterns[pattern, END]):
                layout.entries[end, ITEM], layout.entries[end, COUNT] = layout.entries[entry]
                end += 1
            patterns[kept, BIN], patterns[kept, TIMES] = patterns[pattern, BIN], patterns[pattern, TIMES]
            patterns[kept, FIRST], patterns[kept, END] = first, end
            layout.bill[kept] = layout.bill[pattern]
            kept += 1
    layout.size[0], layout.size[1] = kept, end


@inner
def _occurrences(victims: Ints, pattern: int) -> int:
    count = 0
    for victim in victims:
        count += victim == pattern
    return count
