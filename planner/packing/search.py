"""Runs the search for one set of items and bins, within a budget of work and never of time."""

from math import isqrt, prod
from typing import NamedTuple

import numpy as np

from ..arrays import Floats, Ints
from .exact import Table, solve_exactly
from .greedy import build
from .problem import BIN, TIMES, Bins, Guide, Items, Layout, Node, Work
from .rebuild import Trial, line_up, rebuild
from .repack import MOST_VICTIMS, repack
from .valuation import appraise, resource_rates

_EXACT_STATES = 20_000
_UNPRUNED_STATES = 500  # Trying all of these is quicker than finding the bounds that would rule some out.
_NO_CEILING = 1e300
# How much dearer a bin is made to look for using up its pool's limits, when the cheapest fleet would not fit in them.
_LIMIT_PENALTIES = (1.0, 30.0)
_REPACK_EXACT_STATES = 400
_TRIES = 6
_REBUILD_SHARE = 0.5  # Of the steps; repacking gets the rest.


class Attempt(NamedTuple):
    unplaced_value: float
    bill: float
    layout: Layout
    left: Ints
    headroom: Floats


def step_budget(pods: int) -> int:
    return min(10_000 * pods, 100_000 * isqrt(pods))


def search(items: Items, bins: Bins, headroom: Floats, counters: int, steps: int) -> Attempt:
    """With no steps, the first fleet that holds all it can."""
    if _states(items) <= _UNPRUNED_STATES:
        nothing = np.zeros(len(items.counts))
        blind = Guide(np.zeros(items.need.shape[1] + 1), nothing, nothing, nothing)
        exact = _Search(items, bins, blind, headroom, counters).solve_exactly(_NO_CEILING)
        if exact.bill < np.inf:
            return exact
    placeable, guide = appraise(items, bins)
    best = _Search(placeable, bins, guide, headroom, counters).run(steps)
    return best._replace(left=best.left + items.counts - placeable.counts)


class _Search:
    def __init__(self, items: Items, bins: Bins, guide: Guide, headroom: Floats, counters: int) -> None:
        self._items, self._bins, self._guide, self._headroom = items, bins, guide, headroom
        self._work, self._node = Work.empty(items, len(bins.price), counters), Node.empty(items, counters)
        self._pods = int(items.counts.sum())

    def run(self, steps: int) -> Attempt:
        best = self._build(self._bins, self._guide)
        for penalty in _LIMIT_PENALTIES:
            if best.unplaced_value:
                best = min(best, self._build_thrifty(penalty), key=_merit)
        if steps and not best.unplaced_value and _states(self._items) <= _EXACT_STATES:
            exact = self.solve_exactly(best.bill)
            if exact.bill < np.inf:
                return exact
        if steps and best.layout.size[0] and not best.left.any():
            self._rebuild(best, int(steps * _REBUILD_SHARE))
        if best.layout.size[0]:
            table = Table.empty(_REPACK_EXACT_STATES, self._items.need.shape[1])
            victims, trial = np.zeros(MOST_VICTIMS, np.int64), best.headroom.copy()
            scratch = (self._work, self._node, best.headroom, best.layout, table, victims, trial)
            repack(self._items, self._bins, self._guide, *scratch, steps)
        return best

    def solve_exactly(self, ceiling: float) -> Attempt:
        """The bill is infinite if no fleet within the ceiling and the limits holds every item."""
        headroom, layout = self._begin(self._guide)
        table = Table.empty(int(_states(self._items)), self._items.need.shape[1])
        scratch = (self._work, self._node, headroom, layout, table)
        bill = solve_exactly(self._items, self._bins, self._guide, *scratch, ceiling + 1e-9)
        return self._finish(bill, headroom, layout)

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


def _states(items: Items) -> float:
    """How many multisets of the items there are, if they are few enough to matter."""
    return prod((items.counts + 1).tolist()) if len(items.counts) < _EXACT_STATES.bit_length() else np.inf
