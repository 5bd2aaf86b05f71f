"""What the pods of each node request in all. A node's totals share one integer, so that a pod costs one update."""

from collections.abc import Iterable

from ..schemas import names
from ..schemas.base import Resources

_BITS = 96  # For each resource: a request has at most 64, which leaves room for any number of pods.
_MOST_REQUESTED, _MASK = 2**64 - 1, 2**_BITS - 1


class Usage:
    def __init__(self) -> None:
        self._shifts = {names.PODS: 0}
        self._totals: dict[str, int] = {}

    def add(self, requests: Resources, nodes: Iterable[str], sign: int) -> None:
        """One pod for each time that a node is named."""
        step, shifts, totals = sign, self._shifts, self._totals
        for name, amount in requests:
            bounded = amount if 0 <= amount <= _MOST_REQUESTED else _MOST_REQUESTED * (amount > 0)
            step += sign * bounded << shifts.setdefault(name, _BITS * len(shifts))
        for node in nodes:
            if total := totals.get(node, 0) + step:
                totals[node] = total
            else:
                del totals[node]

    def of(self, resource: str, nodes: Iterable[str]) -> list[int]:
        shift, totals = self._shifts.get(resource), self._totals
        return [0 if shift is None else totals.get(node, 0) >> shift & _MASK for node in nodes]
