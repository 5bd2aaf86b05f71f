"""Finds the other instance types and zones that would hold a planned node's pods, so that EC2 can choose."""

from typing import NamedTuple

import numpy as np

from ..arrays import Bools, Floats, Ints
from .jit import inner, kernel

LEAD, FIRST_ROW, END_ROW, MOST, REACH, FILTERED = range(6)  # Columns of `asks`.


class Offers(NamedTuple):
    """By machine."""

    room: Floats
    charge: Floats
    price: Floats
    market: Ints
    on_demand_market: Ints  # For spot, the market whose cheapest holder caps the price; else -1.
    for_sale: Bools
    exotic: Bools
    bursts: Bools
    product: Ints  # The same for machines that differ only in their zone.
    in_zone: Ints  # By product, then zone: the machine, or -1.


@kernel
def find_options(
    asks: Ints,
    load: Floats,
    allowance: Floats,
    allows: Bools,
    offers: Offers,
    options: Ints,
    counts: Ints,
    zones: Bools,
) -> None:
    """For each ask, the rows in its lead's market that hold its load, and the zones in which all of those do too."""
    for ask in range(len(asks)):
        lead, allowed, filtered = asks[ask, LEAD], allows[asks[ask, REACH]], asks[ask, FILTERED]
        ceiling = np.inf
        if filtered and offers.on_demand_market[lead] >= 0:
            for row in range(asks[ask, FIRST_ROW], asks[ask, END_ROW]):
                if _holds(offers, row, offers.on_demand_market[lead], allowed, load[ask]):
                    ceiling = max(offers.price[row], offers.price[lead])
                    break
        count = 0
        for row in range(asks[ask, FIRST_ROW], asks[ask, END_ROW]):
            if count == asks[ask, MOST] or offers.price[row] > ceiling:
                break
            if not _holds(offers, row, offers.market[lead], allowed, load[ask]):
                continue
            wanted = row == lead or not (filtered and _unwanted(offers, row, lead, ceiling))
            if wanted and _within(offers.charge[row], allowance[ask]):
                options[ask, count] = row
                count += 1
        counts[ask] = count
        for zone in range(zones.shape[1]):
            offered, holds = False, True
            for index in range(count):
                row = offers.in_zone[offers.product[options[ask, index]], zone]
                if row >= 0:
                    offered |= offers.for_sale[row]
                    holds = allowed[row] and offers.price[row] <= ceiling and _within(load[ask], offers.room[row])
                    if not holds:
                        break
            zones[ask, zone] = offered and holds


@kernel
def lead_with_cheapest(offers: Offers, options: Ints, counts: Ints, zones: Bools, cheapest: Ints) -> None:
    """Finds each claim's cheapest machine in any of its zones, and moves that type to the front of its options."""
    for claim in range(len(counts)):
        best, place = options[claim, 0], 0
        for index in range(counts[claim]):
            for zone in range(zones.shape[1]):
                row = offers.in_zone[offers.product[options[claim, index]], zone]
                if row >= 0 and zones[claim, zone] and offers.for_sale[row] and offers.price[row] < offers.price[best]:
                    best, place = row, index
        cheapest[claim] = best
        options[claim, 0], options[claim, place] = options[claim, place], options[claim, 0]


@inner
def _holds(offers: Offers, row: int, market: int, allowed: Bools, load: Floats) -> bool:
    return bool(
        offers.market[row] == market and offers.for_sale[row] and allowed[row] and _within(load, offers.room[row])
    )


@inner
def _unwanted(offers: Offers, row: int, lead: int, ceiling: float) -> bool:
    # A cheaper burstable type was passed over for its CPU credits, and EC2 would pick it if it were listed.
    unwanted = (offers.exotic[row] and not offers.exotic[lead]) or (offers.bursts[row] and row < lead)
    if ceiling < np.inf:
        for sibling in offers.in_zone[offers.product[row]]:
            unwanted |= sibling >= 0 and offers.price[sibling] > ceiling
    return bool(unwanted)


@inner
def _within(amounts: Floats, bounds: Floats) -> bool:
    within = True
    for index in range(len(amounts)):
        within &= amounts[index] <= bounds[index]
    return within
