"""Nodes with their contents, as packing leaves them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .arrays import Floats, Ints
from .packing.problem import BIN, COUNT, FIRST, ITEM, TIMES, Items, Layout

Contents = tuple[list[int], list[int]]  # Items, and how many of each.


class Patterns(NamedTuple):
    """Each is launched `times` times."""

    rows: Ints  # The machine.
    times: Ints
    contents: list[Contents]
    load: Floats
    charge: Floats
    masks: list[int]  # The machines that it could equally be, as far as rules go.

    @classmethod
    def of(cls, layout: Layout, rows: Ints, charge: Floats, chosen: Ints, items: Items, reaches: list[int]) -> Patterns:
        """The layout's bins index `rows` and `charge`, and its items index `chosen`."""
        patterns, entries = layout.patterns[: layout.size[0]], layout.entries[: layout.size[1]]
        held = chosen[entries[:, ITEM]]
        load = np.add.reduceat(items.need[held] * entries[:, COUNT, None], patterns[:, FIRST])
        reach_of, contents, masks = items.reach.tolist(), list(contents_of(layout, chosen)), []
        for members, _ in contents:
            mask = -1
            for reach in {reach_of[item] for item in members}:
                mask &= reaches[reach]
            masks.append(mask)
        return cls(rows[patterns[:, BIN]], patterns[:, TIMES], contents, load, charge[patterns[:, BIN]], masks)

    def moved(self, moves: list[tuple[int, int, int, int]]) -> Patterns:
        """Each move has a pattern, and its new machine, times and mask."""
        sources, rows, times, masks = (list(column) for column in zip(*moves, strict=True))
        contents = [self.contents[source] for source in sources]
        return Patterns(np.array(rows), np.array(times), contents, self.load[sources], self.charge[sources], masks)


def contents_of(layout: Layout, chosen: Ints) -> Iterator[Contents]:
    entries = layout.entries[: layout.size[1]]
    items, counts = chosen[entries[:, ITEM]].tolist(), entries[:, COUNT].tolist()
    for first, end in layout.patterns[: layout.size[0], FIRST:].tolist():
        yield items[first:end], counts[first:end]
