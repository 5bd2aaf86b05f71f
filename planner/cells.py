"""Deals one class's pods out to cells, which are the combinations of domains that its rules can tell apart."""

from collections.abc import Sequence
from dataclasses import dataclass

from .masks import union
from .stages import Stage
from .tallies import NO_LIMIT, Partition, Tally

_MANY_CELLS = 16


@dataclass(slots=True)
class Cell:
    mask: int
    values: dict[Partition, str | None]  # None where its machines are outside the partition.
    capacity: int
    free: int  # Room on nodes that are already paid for.
    rank: tuple[float, ...]
    given: int = 0


def divide(reach: int, partitions: Sequence[Partition]) -> list[tuple[int, dict[Partition, str | None]]]:
    cells: list[tuple[int, dict[Partition, str | None]]] = [(reach, {})]
    for partition in partitions:
        finer = []
        for rest, values in cells:
            for value, mask in partition.domains.items():
                if rest & mask:
                    finer.append((rest & mask, values | {partition: value}))
                    rest &= ~mask
            if rest:
                finer.append((rest, values | {partition: None}))
        cells = finer
    return cells


def deal(stage: Stage, cells: list[Cell], count: int, may_leave_open: bool) -> int:
    """Give out up to `count` pods, in an order in which kube-scheduler could bind them.

    With `may_leave_open`, a last pod that has a choice of cells is left to packing. Returns the mask of that choice.
    """
    balanced = [tally for tally in stage.feeds if tally.tightest_skew]
    # One spread can always be continued, so its slack may be spent on price. Anything more is kept level.
    lone = stage.spreads[0] if len(stage.spreads) == 1 and balanced == [stage.spreads[0].tally] else None
    thrifty = not balanced or (lone is not None and lone.max_skew == lone.tally.tightest_skew)
    while count:
        if lone and not stage.avoids and (rounds := _whole_rounds(stage, cells, count)) > 0:
            for cell in cells:
                _give(stage, cell, rounds)
            count -= rounds * len(cells)
            continue
        floors = [rule.floor for rule in stage.spreads]
        options = [(cell, room) for cell in cells if (room := _room(stage, cell, floors)) > 0]
        if not options:
            return 0
        if may_leave_open and count == 1 < len(options):
            return union(cell.mask for cell, _ in options)
        level = () if thrifty else balanced
        merits = [_merit(level, cell) for cell, _ in options]
        wanted = min(merits)
        if may_leave_open and count == 2 < len(options):
            # The last pod can still choose the best cell, so taking one of two equal others leaves more fleets open.
            _, second, third, *_ = sorted(merits)
            wanted = second if second == third else wanted
        tied = [cell for (cell, _), merit in zip(options, merits, strict=True) if merit == wanted]
        # With a cell for each node, ranking them all again for each pod would take the square of the time.
        for cell in tied if len(tied) > _MANY_CELLS else tied[:1]:
            if count and _merit(level, cell) == wanted and (room := _room(stage, cell, floors)) > 0:
                if len(options) > 1:
                    room = 1 if not thrifty else min(room, cell.free - cell.given) if cell.given < cell.free else room
                _give(stage, cell, min(room, count))
                count -= min(room, count)
    return 0


def _whole_rounds(stage: Stage, cells: list[Cell], count: int) -> int:
    """How many pods every cell can get at once, when the cells are the domains and stand level."""
    tally, max_skew, min_domains, _ = stage.spreads[0]
    if not min_domains <= len(cells) == len(tally.counts) or count < len(cells) or len({*tally.counts.values()}) > 1:
        return 0
    if {cell.values[tally.partition] for cell in cells} != tally.counts.keys():
        return 0
    return min(count // len(cells) - (max_skew - 1), *(cell.capacity - cell.given for cell in cells))


def _room(stage: Stage, cell: Cell, floors: list[int]) -> int:
    room = cell.capacity - cell.given
    for rule, floor in zip(stage.spreads, floors, strict=True):
        value = cell.values[rule.tally.partition]
        slack = -1 if value is None else floor + rule.max_skew - rule.tally.counts[value]
        room = min(room, slack if rule.counts_itself or slack < 0 else NO_LIMIT)
    for tally in stage.avoids:
        if (value := cell.values[tally.partition]) is not None:
            room = min(room, 0 if tally.counts[value] else 1 if tally in stage.feeds else NO_LIMIT)
    return room


def _merit(tallies: Sequence[Tally], cell: Cell) -> tuple[int, bool, tuple[float, ...]]:
    """Lower is better."""
    load = sum(tally.counts[value] for tally in tallies if (value := cell.values[tally.partition]) is not None)
    return load, cell.given >= cell.free, cell.rank


def _give(stage: Stage, cell: Cell, count: int) -> None:
    cell.given += count
    for tally in stage.feeds:
        if (value := cell.values[tally.partition]) is not None:
            tally.counts[value] += count
