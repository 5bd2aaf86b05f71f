"""Chooses, from all the offerings that some items may use, the few that are worth packing into."""

import numpy as np

from . import min_values
from .arrays import Floats, Ints
from .masks import lowest, to_flags, union
from .packing.dominance import count_stand_ins, undominated
from .packing.problem import Bins, Items
from .supply import Supply
from .type_table import SPOT

# Metal and accelerators look this many times dearer, so that only pods that need them get them.
_EXOTIC = 4.0
# A spot node looks up to half as dear again when fewer types than this could take its place.
_SPOT_TYPES, _INFLEXIBLE = 15, 0.5


def choose_bins(
    supply: Supply, items: Items, columns: Ints, masks: list[int], headroom: Floats, heed_min_values: bool
) -> tuple[Bins, Ints]:
    """The bins, with room for the resources in `columns`, and the machine of each. `masks` are the items' reaches."""
    budgets = supply.budgets
    first = lowest(union(masks))
    allows = to_flags([mask >> first for mask in masks], max(masks).bit_length() - first)
    rows = first + np.flatnonzero(allows.any(axis=0))
    if len(headroom) > 1:
        rows = rows[budgets.within(headroom, rows)]
    apparent = _apparent(supply, rows)
    order = np.argsort(apparent, kind="stable")
    rows = rows[order]
    demand = (items.need * items.counts[:, None]).sum(axis=0)
    room = np.empty((len(rows), len(columns)))
    for place, column in enumerate(columns.tolist()):  # NumPy is slow across rows this short.
        np.minimum(supply.room[:, column][rows], demand[place], out=room[:, place])
    bins = Bins(
        room,
        apparent[order],
        supply.baseline_cpu[rows] - supply.overhead[:, 0][rows],
        supply.burst_price[rows],
        allows.take(rows - first, axis=1),
        budgets.place.take(rows, axis=0),
        budgets.charge.take(rows, axis=0),
        supply.zone[rows],
    )
    strict = np.array([heed_min_values and bool(each.min_values) for each in supply.machines.templates])
    strict = strict[supply.template[rows]]
    markets = supply.market[rows]
    family = np.where(strict, -2 - markets, bins.budget.max(axis=1, initial=0))
    reaches = _as_words(bins)
    kept = np.empty(len(rows), np.int64)
    leads = kept[: undominated(bins, reaches, family, items.need.min(axis=0), kept)]

    if len(spot := leads[supply.capacity_type[rows[leads]] == SPOT]):
        counts = np.empty(len(spot), np.int64)
        count_stand_ins(bins.room, reaches, markets, spot, _SPOT_TYPES, counts)
        surcharged = bins.price[spot] * (1 + _INFLEXIBLE * (1 - counts / _SPOT_TYPES))
        bins.price[spot] = np.clip(_on_demand(supply, rows, spot) * 0.999, bins.price[spot], surcharged)
        leads = leads[np.argsort(bins.price[leads], kind="stable")]
    if strict.any():
        return min_values.shrink(bins, rows, leads, strict, items, supply)
    return bins.take(leads), rows[leads]


def _as_words(bins: Bins) -> Ints:
    words = np.zeros((len(bins.price), -(-len(bins.allows) // 64) * 8), np.uint8)
    packed = np.packbits(bins.allows, axis=0).T
    words[:, : packed.shape[1]] = packed
    return words.view(np.int64)


def _apparent(supply: Supply, rows: Ints) -> Floats:
    return supply.bill[rows] * np.where(supply.exotic[rows], _EXOTIC, 1.0)


def _on_demand(supply: Supply, rows: Ints, spot: Ints) -> Floats:
    """The same types' lowest on-demand prices among these rows. A surcharge must never make on-demand win."""
    on_demand, types = rows[supply.capacity_type[rows] > SPOT], supply.catalog_type
    cheapest = np.full(types[rows].max() + 1, np.inf)
    np.minimum.at(cheapest, types[on_demand], _apparent(supply, on_demand))
    return np.asarray(cheapest[types[rows[spot]]])
