"""An estimate of free room, by which pods that must stay together choose their domain."""

from collections.abc import Collection

import numpy as np

from .arrays import Floats, Ints
from .classes import PodClass
from .masks import to_flags
from .stages import Stage
from .supply import Supply

Group = Collection[tuple[PodClass, Stage]]


class Vacancy:
    def __init__(self, supply: Supply) -> None:
        self._supply = supply
        self._free = supply.room[: len(supply.machines.hosts)].copy()

    def share(self, group: Group, rows: Ints) -> float:
        """How much of the group fits on these hosts, from 0 to 1."""
        if not len(rows):
            return 0.0
        return self._seat(group, rows, self._free[rows]) / sum(len(each.pods) for each, _ in group)

    def take(self, group: Group, rows: Ints) -> None:
        """So that the next group does not count on the same room."""
        if len(rows):
            self._seat(group, rows, free := self._free[rows])
            self._free[rows] = free

    def _seat(self, group: Group, rows: Ints, free: Floats) -> int:
        seated = 0
        for pod_class, stage in group:
            need = np.array(self._supply.vector(pod_class.requests), np.float64)
            fits = np.clip((free[:, need > 0] // need[need > 0]).min(axis=1), 0, stage.most_per_node)
            fits *= to_flags([stage.reach & self._supply.machines.existing], len(self._free))[0][rows]
            taken = np.clip(len(pod_class.pods) - (fits.cumsum() - fits), 0, fits)
            free -= taken[:, None] * need
            seated += int(taken.sum())
        return seated
