"""Builds the fleet again and again, each time valuing the items more as they really cost in the last one."""

from typing import NamedTuple

import numpy as np

from ..arrays import Floats
from .greedy import build
from .jit import inner, kernel
from .node import copy
from .problem import COUNT, END, FIRST, ITEM, TIMES, Bins, Guide, Items, Layout, Node, Work

_CORRECTION = 0.6
_TRIES = 10


class Trial(NamedTuple):
    """The fleet being tried, and the guide that changes from one to the next."""

    guide: Guide
    layout: Layout
    headroom: Floats
    paid: Floats  # By item.


@kernel
def rebuild(
    items: Items,
    bins: Bins,
    guide: Guide,
    work: Work,
    node: Node,
    headroom: Floats,
    layout: Layout,
    trial: Trial,
    all_headroom: Floats,
    steps: int,
) -> None:
    """Overwrites the layout, which holds every item, with any cheaper one that does, for up to this many steps."""
    lowest, one_pass, noise = _bill(layout), work.state[1], 0.0
    work.left[:] = 0
    _correct(items, guide, work, layout, trial)
    while work.state[1] + one_pass < steps:
        line_up(items, trial.guide, work)
        copy(all_headroom, trial.headroom)
        trial.layout.size[:] = 0
        bill = build(items, bins, trial.guide, work, node, trial.headroom, trial.layout, _TRIES, noise, np.inf)
        noise = 1 - noise  # Plain passes follow the corrections best, and noisy ones keep them from settling.
        if bill < lowest and not work.left.any():
            lowest = bill
            _copy_layout(trial.layout, layout)
            copy(trial.headroom, headroom)
        _correct(items, guide, work, trial.layout, trial)


@kernel
def line_up(items: Items, guide: Guide, work: Work) -> None:
    """Make every item live, the most urgent first. NumPy's sorts allocate, so this is Shell's."""
    size = 0
    for item in range(len(items.counts)):
        work.left[item], work.live[size] = items.counts[item], item
        size += items.counts[item] > 0
    work.live[-1] = gap = size
    while gap > 1:
        gap = gap // 3 + 1
        for index in range(gap, size):
            item, place = work.live[index], index
            while place >= gap and _goes_first(guide.urgency, item, work.live[place - gap]):
                work.live[place] = work.live[place - gap]
                place -= gap
            work.live[place] = item


@inner
def _goes_first(urgency: Floats, item: int, other: int) -> bool:
    return bool(urgency[item] > urgency[other] or (urgency[item] == urgency[other] and item < other))


@inner
def _correct(items: Items, guide: Guide, work: Work, layout: Layout, trial: Trial) -> None:
    """Move each item's value towards what it cost in this layout, so that the awkward ones get first pick."""
    value, paid = trial.guide.value, trial.paid
    paid[:] = 0
    for pattern in range(layout.size[0]):
        entries = layout.entries[layout.patterns[pattern, FIRST] : layout.patterns[pattern, END]]
        worth = 0.0
        for entry in entries:
            worth += value[entry[ITEM]] * entry[COUNT]
        markup = (layout.bill[pattern] - guide.rate[-1]) / worth
        for entry in entries:
            paid[entry[ITEM]] += markup * entry[COUNT] * layout.patterns[pattern, TIMES]
    for item in range(len(paid)):
        if items.counts[item]:
            ratio = paid[item] / max(items.counts[item] - work.left[item], 1)
            value[item] *= 1 + _CORRECTION * (min(max(ratio, 0.5), 2.0) - 1)
            premium = value[item] / guide.value[item]
            trial.guide.urgency[item] = guide.urgency[item] * premium * premium


@inner
def _bill(layout: Layout) -> float:
    total = 0.0
    for pattern in range(layout.size[0]):
        total += layout.bill[pattern] * layout.patterns[pattern, TIMES]
    return total


@inner
def _copy_layout(source: Layout, target: Layout) -> None:
    copy(source.size, target.size)
    copy(source.bill[: source.size[0]], target.bill)
    for pattern in range(source.size[0]):
        copy(source.patterns[pattern], target.patterns[pattern])
    for entry in range(source.size[1]):
        copy(source.entries[entry], target.entries[entry])
