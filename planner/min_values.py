"""minValues: every launch must leave EC2 a choice among so many values of a label."""

from collections.abc import Iterable, Iterator

import numpy as np

from .arrays import Bools, Floats, Ints
from .packing.problem import Bins, Items
from .supply import Supply
from .templates import Template

MOST_TYPES = 60


def varied(template: Template, supply: Supply, rows: Ints) -> list[int] | None:
    """The earliest rows that meet the pool's minValues between them, or None if all of them do not."""
    labels = template.table.type_labels
    chosen: dict[int, dict[str, str]] = {}
    for key, least in template.min_values:
        seen = {each[key] for each in chosen.values() if key in each}
        for row, index in zip(rows.tolist(), supply.type[rows].tolist(), strict=True):
            if len(seen) >= least:
                break
            if key in labels[index] and labels[index][key] not in seen:
                seen.add(labels[index][key])
                chosen[row] = labels[index]
        if len(seen) < least:
            return None
    return list(chosen) if len(chosen) < MOST_TYPES else None


def shrink(bins: Bins, rows: Ints, leads: Ints, strict: Bools, items: Items, supply: Supply) -> tuple[Bins, Ints]:
    """Turn the leading bins into ones that enough other types can stand in for, with the least room of any of them.

    `rows` has the machine of each bin, and `strict` whether its pool sets minValues. Returns bins and their machines.
    """
    markets = supply.market[rows]
    teams: dict[tuple[int, ...], None] = {(lead,): None for lead in leads[~strict[leads]].tolist()}

    def recruit(lead: int, reach: int, room: Floats) -> Iterator[tuple[int, ...]]:
        peers = np.flatnonzero((markets == markets[lead]) & bins.allows[reach])
        loss = np.maximum(room - bins.room[peers], 0) / np.maximum(room, 1)
        # A team counts against limits as its largest member, so under a limit there is also one of like sizes.
        charges = np.where(bins.budget[peers] > 0, bins.charge[peers], 0)
        excess = (np.maximum(charges - bins.charge[lead], 0) / np.maximum(charges, 1)).max(axis=1, initial=0)
        by_row = dict(zip(rows[peers].tolist(), peers.tolist(), strict=True))
        for penalty in (0, excess) if excess.any() else (0,):
            ranked = peers[np.argsort(loss.max(axis=1) + penalty, kind="stable")]
            team = varied(supply.machines.templates[supply.template[rows[lead]]], supply, rows[ranked])
            if team is not None:
                yield (lead, *(by_row[row] for row in team))

    for lead in leads[strict[leads]].tolist():
        served = np.zeros(len(bins.allows), np.bool_)
        for reach in np.flatnonzero(bins.allows[:, lead]).tolist():
            if not served[reach]:
                for team in recruit(lead, reach, bins.room[lead]):
                    teams[team] = None
                    served |= bins.allows[:, team].all(axis=1)
    shrunk = _common(bins, teams)
    for need, reach in zip(items.need, items.reach.tolist(), strict=True):
        # Shrinking may have lost the only bins for a large item, so it gets teams of its own.
        if not (shrunk.allows[reach] & (shrunk.room >= need).all(axis=1)).any():
            holders = np.flatnonzero(strict & bins.allows[reach] & (bins.room >= need).all(axis=1))
            for lead in holders[np.unique(markets[holders], return_index=True)[1]].tolist():
                teams |= dict.fromkeys(recruit(lead, reach, need))
            shrunk = _common(bins, teams)
    order = np.argsort(shrunk.price, kind="stable")
    return shrunk.take(order), rows[np.array([team[0] for team in teams], np.int64)][order]


def _common(bins: Bins, teams: Iterable[tuple[int, ...]]) -> Bins:
    members = [list(team) for team in teams]
    common = bins.take(np.array([team[0] for team in members], np.int64))
    for index, team in enumerate(members):
        common.room[index] = bins.room[team].min(axis=0)
        common.charge[index] = bins.charge[team].max(axis=0)
        common.allows[:, index] = bins.allows[:, team].all(axis=1)
    return common
