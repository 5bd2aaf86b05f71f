"""Pods that kube-scheduler has not got to yet.

It refuses pods one at a time, with an API call for each, so a burst would reach us as a trickle. While some pod lacks a
node and the queue is a second long, the queued pods are planned too, once each.
"""

import math
from collections.abc import Iterable

from ..schemas.cluster import Pod
from .disruption.moves import kin_of
from .seen import Seen

_OVERDUE_MS = 1000
_LAG_MEMORY_MS = 2000


class Backlog:
    def __init__(self, queued_at: dict[str, int], seen: Seen) -> None:
        self._queued_at, self._pods = queued_at, seen.all(Pod)
        self._lagged_at = -math.inf  # Only the timing of windows depends on it.

    def note(self, key: str, old: Pod | None, new: Pod | None, at: int) -> None:
        """For a change to a pod that is queued, or was."""
        if old and old.queued and not (new and new.queued and new.uid == old.uid):
            since = self._queued_at.pop(key, 0)
            if new and not new.queued:
                self._lagged_at = at if at - since >= _OVERDUE_MS else -math.inf
        if new and new.queued and not (old and old.queued and new.uid == old.uid):
            self._queued_at[key] = at

    def sets_the_pace(self, pod: Pod, at: int) -> bool:
        """Whether it arrives, for its window's sake, when it is queued and not when it is refused."""
        return at - self._lagged_at < _LAG_MEMORY_MS and _is_predictable(pod)

    def due(self, unbound: Iterable[str], at: int) -> list[str]:
        """`unbound` are the pods that are pending or promised."""
        if at - min(self._queued_at.values(), default=at) < _OVERDUE_MS:
            return []
        refused = {kin_of(pod) for key in unbound if (pod := self._pods[key]).waiting}
        queued = (self._pods[key] for key in self._queued_at if refused)
        due = [pod.key for pod in queued if _is_predictable(pod) or kin_of(pod) in refused]
        return due if any(at - self._queued_at[key] >= _OVERDUE_MS for key in due) else []

    def take(self, keys: Iterable[str]) -> None:
        for key in keys:
            del self._queued_at[key]

    def give_back(self, key: str) -> None:
        """Its turn came to nothing, through no fault of the plan."""
        if self._pods[key].queued:
            self._queued_at[key] = 0


def _is_predictable(pod: Pod) -> bool:
    """kube-scheduler may find room where the planner would launch: by preempting, or by giving up a preference."""
    return not (pod.preempts or pod.shape.rules.has_preferences)
