"""Runs the search for one set of items and bins, within a budget of work and never of time."""

from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from ..tallies import NO_LIMIT
from .exact import Table, solve_exactly
from .greedy import build
from .problem import ADDS, BIN, COUNTER, LIMIT, TIMES, Bins, Guide, Items, Layout, Node, Work
from .rebuild import Trial, line_up, rebuild
from .repack import MOST_VICTIMS, repack
from .valuation import cost_alone, resource_rates

_EXACT_STATES = 20_000
# How much dearer a bin is made to look for using up its pool's limits, when the cheapest fleet would not fit in them.
_LIMIT_PENALTIES = (1.0, 30.0)
_REPACK_EXACT_STATES = 400
_TRIES = 6
_REBUILD_SHARE = 0.5  # Of the steps; repacking gets the rest.
_AWKWARDNESS = 0.06  # How much of what an item would cost alone, beyond its floor, counts as its value.
_CHOOSY = 1.5


class Attempt(NamedTuple):
    unplaced_value: float
    bill: float
    layout: Layout
    left: Ints
    headroom: Floats


def step_budget(pods: int) -> int:
    return min(10_000 * pods, 100_000 * isqrt(pods))


class Search:
    def __init__(self, items: Items, bins: Bins, headroom: Floats, counters: int) -> None:
        size = len(items.counts)
        alone, first_bin = np.empty(size), np.empty(size, np.int64)
        cost_alone(items, bins, bins.price[:, None] / np.maximum(bins.room, 1), alone, first_bin)
        self.placeable = first_bin >= 0
        self._all = items.counts
        counts = items.counts * self.placeable
        alone[~self.placeable] = 0
        self._items, self._bins, self._headroom = items._replace(counts=counts), bins, headroom
        self._work, self._node = Work.empty(items, len(bins.price), counters), Node.empty(items, counters)
        self._pods = int(counts.sum())

        rate = resource_rates(bins, (items.need * counts[:, None]).sum(axis=0), _forced_nodes(self._items))
        floor = (items.need * rate[:-1]).sum(axis=1)
        value = floor + _AWKWARDNESS * np.maximum(alone - floor, 0)
        # Choosy items go first, which leaves the easy ones to fill the gaps.
        choice = bins.allows.sum(axis=1)
        haste = np.where(choice < choice.max(), _CHOOSY, 1.0)[items.reach]
        self._guide = Guide(rate, floor, value, value * haste)

    def run(self, steps: int) -> Attempt:
        """With no steps, the first fleet that holds all it can."""
        best = self._build(self._bins, self._guide)
        for penalty in _LIMIT_PENALTIES:
            if best.unplaced_value:
                best = min(best, self._build_thrifty(penalty), key=_merit)
        few = len(self._all) < _EXACT_STATES.bit_length() and prod((self._items.counts + 1).tolist()) <= _EXACT_STATES
        if few and steps and not best.unplaced_value:
            exact = self._solve_exactly(best.bill)
            if exact.bill < np.inf:
                return self._with_unplaceable(exact)
        if steps and best.layout.size[0] and not best.left.any():
            self._rebuild(best, int(steps * _REBUILD_SHARE))
        if best.layout.size[0]:
            table = Table.empty(_REPACK_EXACT_STATES, self._items.need.shape[1])
            victims, trial = np.zeros(MOST_VICTIMS, np.int64), best.headroom.copy()
            scratch = (self._work, self._node, best.headroom, best.layout, table, victims, trial)
            repack(self._items, self._bins, self._guide, *scratch, steps)
        return self._with_unplaceable(best)

    def _with_unplaceable(self, attempt: Attempt) -> Attempt:
        return attempt._replace(left=np.where(self.placeable, attempt.left, self._all))

    def _begin(self, guide: Guide) -> tuple[Floats, Layout]:
        line_up(self._items, guide, self._work)
        return self._headroom.copy(), self._layout()

    def _layout(self) -> Layout:
        return Layout.empty(2 * self._pods + 1)

    def _finish(self, bill: float, headroom: Floats, layout: Layout) -> Attempt:
        left = self._work.left.copy()
        return Attempt(float((left * self._guide.value).sum()), bill, layout, left, headroom)

    def _build(self, bins: Bins, guide: Guide) -> Attempt:
        headroom, layout = self._begin(guide)
        bill = build(self._items, bins, guide, self._work, self._node, headroom, layout, _TRIES, 0.0, np.inf)
        return self._finish(bill, headroom, layout)

    def _solve_exactly(self, ceiling: float) -> Attempt:
        headroom, layout = self._begin(self._guide)
        table = Table.empty(_EXACT_STATES, self._items.need.shape[1])
        scratch = (self._work, self._node, headroom, layout, table)
        return self._finish(
            solve_exactly(self._items, self._bins, self._guide, *scratch, ceiling + 1e-9), headroom, layout
        )

    def _build_thrifty(self, penalty: float) -> Attempt:
        bins, guide = self._bins, self._guide
        share = (bins.charge / np.maximum(self._headroom[bins.budget], 1)).max(axis=1, initial=0)
        surcharge = share * (penalty * (guide.value * self._items.counts).sum())
        order = np.argsort(bins.price + surcharge, kind="stable")
        dearer = bins._replace(price=bins.price + surcharge).take(order)
        rate = resource_rates(dearer, (self._items.need * self._items.counts[:, None]).sum(axis=0), 0)
        floor = (self._items.need * rate[:-1]).sum(axis=1)
        value = floor + guide.value
        attempt = self._build(dearer, guide._replace(rate=rate, floor=floor, value=value))
        patterns = attempt.layout.patterns[: attempt.layout.size[0]]
        patterns[:, BIN] = order[patterns[:, BIN]]
        attempt.layout.bill[: len(patterns)] -= surcharge[patterns[:, BIN]]
        return attempt._replace(bill=float((attempt.layout.bill[: len(patterns)] * patterns[:, TIMES]).sum()))

    def _rebuild(self, best: Attempt, steps: int) -> None:
        guide = self._guide._replace(value=self._guide.value.copy(), urgency=self._guide.urgency.copy())
        trial = Trial(guide, self._layout(), self._headroom.copy(), np.empty(len(guide.value)))
        scratch = (self._work, self._node, best.headroom, best.layout, trial)
        rebuild(self._items, self._bins, self._guide, *scratch, self._headroom, steps)


def _merit(attempt: Attempt) -> tuple[float, float]:
    return attempt.unplaced_value, attempt.bill


def _forced_nodes(items: Items) -> float:
    """The most nodes that any one counter's limit forces."""
    lengths = items.rule_end - items.rule_start
    item = np.repeat(np.arange(len(lengths)), lengths)
    rules = items.rules[np.arange(len(item)) + (items.rule_end - lengths.cumsum())[item]]
    share = items.counts[item] * rules[:, ADDS] / np.maximum(rules[:, LIMIT], 1) * (rules[:, LIMIT] < NO_LIMIT)
    return float(np.bincount(rules[:, COUNTER], share).max(initial=0))
