"""Pods that kube-scheduler has not got to yet.

It refuses pods one at a time, with an API call for each, so a burst would reach us as a trickle. While some refused pod
lacks a node and the queue is a second long, each queued pod gets one turn in a window. After that it joins only the
windows of its refused siblings.
"""

import math
from collections.abc import Collection, Iterable

import msgspec

from ..schemas.cluster import Pod
from .disruption.moves import kin_of
from .seen import Seen

_OVERDUE_MS = 1000
_LAG_MEMORY_MS = 2000


class BacklogLedger(msgspec.Struct, rename="camel"):
    queued_at: dict[str, int] = {}  # Those that have not had their turn.
    passed_over: set[str] = set()


class Backlog:
    def __init__(self, ledger: BacklogLedger, seen: Seen) -> None:
        self._ledger, self._pods = ledger, seen.all(Pod)
        self._lagged_at = -math.inf  # When a refusal last came late. Only the timing of windows depends on it.

    def note(self, key: str, old: Pod | None, new: Pod | None, at: int) -> bool:
        """For a pod that is queued, or was. Returns whether its arrival counts from being queued, and not refused."""
        if old and new and old.uid == new.uid and old.queued and new.queued:
            return False
        since = self._ledger.queued_at.pop(key, None)
        self._ledger.passed_over.discard(key)
        if new and new.queued:
            self._ledger.queued_at[key] = at
        elif new and new.waiting:
            self._lagged_at = at if since is None or at - since >= _OVERDUE_MS else -math.inf
        return (since is not None or key in self._ledger.queued_at) and at - self._lagged_at < _LAG_MEMORY_MS

    def is_due(self, unbound: Iterable[str], at: int) -> bool:
        """`unbound` are the pods that are pending or promised."""
        is_long = at - min(self._ledger.queued_at.values(), default=at) >= _OVERDUE_MS
        return is_long and any(self._pods[key].waiting for key in unbound)

    def take(self, pending: Collection[str], *, is_due: bool) -> list[str]:
        """The pods that join the window of these pending ones."""
        ledger = self._ledger
        refused = {kin_of(self._pods[key]) for key in pending if ledger.passed_over}
        taken = [key for key in (ledger.passed_over if refused else ()) if kin_of(self._pods[key]) in refused]
        ledger.passed_over.difference_update(taken)
        if is_due:
            taken += ledger.queued_at
            ledger.queued_at.clear()
        return taken

    def pass_over(self, keys: Iterable[str]) -> None:
        self._ledger.passed_over.update(keys)

    def give_back(self, key: str) -> None:
        """Its turn came to nothing, through no fault of the plan."""
        if self._pods[key].queued:
            self._ledger.queued_at[key] = 0
