"""Prices each resource, and from that each item."""

import numpy as np

from ..arrays import Floats
from ..tallies import NO_LIMIT
from .jit import kernel
from .problem import ADDS, COUNTER, LIMIT, Bins, Guide, Items

_TOLERANCE = 1e-11
_AWKWARDNESS = 0.06  # How much of what an item would cost alone, beyond its floor, counts as its value.
_CHOOSY = 1.5


def appraise(items: Items, bins: Bins) -> tuple[Items, Guide]:
    """The items, with a count of zero for those that no bin holds, and what they are worth."""
    alone = np.empty(len(items.counts))
    _cost_alone(items, bins, bins.price[:, None] / np.maximum(bins.room, 1), alone)
    placeable = alone < np.inf
    items, alone = items._replace(counts=items.counts * placeable), np.where(placeable, alone, 0)
    rate = resource_rates(bins, (items.need * items.counts[:, None]).sum(axis=0), _forced_nodes(items))
    floor = (items.need * rate[:-1]).sum(axis=1)
    value = floor + _AWKWARDNESS * np.maximum(alone - floor, 0)
    # Choosy items go first, which leaves the easy ones to fill the gaps.
    choice = bins.allows.sum(axis=1)
    haste = np.where(choice < choice.max(), _CHOOSY, 1.0)[items.reach]
    return items, Guide(rate, floor, value, value * haste)


def resource_rates(bins: Bins, demand: Floats, nodes: float) -> Floats:
    """The duals of the cheapest fractional fleet that covers the demand with at least this many nodes.

    The program has a row for each resource, so calling a solver library would cost many times the solving.
    """
    rows, size = len(demand) + 1, len(bins.price)
    scale = np.append(demand, nodes)
    scale[scale == 0] = np.inf
    tableau = np.zeros((rows + 1, size + rows + 1))
    tableau[: rows - 1, :size] = bins.room.T
    tableau[rows - 1, :size] = 1
    tableau[:rows, :size] /= -scale[:, None]
    tableau[:rows, size:-1] = np.eye(rows)
    tableau[:rows, -1] = np.where(scale < np.inf, -1, 0)
    tableau[rows, :size] = bins.price
    _dual_simplex(tableau)
    return np.asarray(np.maximum(tableau[rows, size:-1], 0) / scale)


def _forced_nodes(items: Items) -> float:
    """The most nodes that any one counter's limit forces."""
    lengths = items.rule_end - items.rule_start
    item = np.repeat(np.arange(len(lengths)), lengths)
    rules = items.rules[np.arange(len(item)) + (items.rule_end - lengths.cumsum())[item]]
    share = items.counts[item] * rules[:, ADDS] / np.maximum(rules[:, LIMIT], 1) * (rules[:, LIMIT] < NO_LIMIT)
    return float(np.bincount(rules[:, COUNTER], share).max(initial=0))


@kernel
def _dual_simplex(tableau: Floats) -> None:
    costs, last = tableau.shape[0] - 1, tableau.shape[1] - 1
    for _ in range(50 * costs):
        row = 0
        for each in range(costs):
            if tableau[each, last] < tableau[row, last]:
                row = each
        column, ratio = -1, np.inf
        for each in range(last):
            if tableau[row, each] < -_TOLERANCE and tableau[costs, each] < -ratio * tableau[row, each]:
                column, ratio = each, -tableau[costs, each] / tableau[row, each]
        if tableau[row, last] > -_TOLERANCE or column < 0:
            return
        pivot = tableau[row, column]
        for each in range(last + 1):
            tableau[row, each] /= pivot
        for other in range(costs + 1):
            factor = tableau[other, column]
            if other != row:
                for each in range(last + 1):
                    tableau[other, each] -= factor * tableau[row, each]


@kernel
def _cost_alone(items: Items, bins: Bins, unit_price: Floats, cost: Floats) -> None:
    """For each item: its cost on nodes cut to its own shape, or infinity if no bin holds it."""
    for item in range(len(cost)):
        cost[item] = np.inf
        for candidate in range(len(bins.price)):
            if bins.allows[items.reach[item], candidate]:
                share, holds = 0.0, True
                for resource in range(unit_price.shape[1]):
                    share = max(share, items.need[item, resource] * unit_price[candidate, resource])
                    holds &= items.need[item, resource] <= bins.room[candidate, resource]
                if holds:
                    cost[item] = min(cost[item], share)
