"""How many nodes a pool's disruption budgets let go at some moment."""

from datetime import UTC, datetime
from functools import lru_cache

from cronsim import CronSim, CronSimError

from ..schemas.disruption import FOREVER, DisruptionRules, NodeBudget
from ..schemas.quantity import percent_of

_NICKNAMES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}


def most_disrupted(rules: DisruptionRules, reason: str, nodes: int, at: int) -> int:
    """The smallest active budget, for a pool of this many nodes. One that cannot be read allows none."""
    try:
        active = (
            each for each in rules.budgets if reason in (each.reasons or (reason,)) and _is_active(each, at // 60_000)
        )
        return min((_count(each.nodes, nodes) for each in active), default=FOREVER)
    except CronSimError, ValueError, OverflowError, OSError:
        return 0


def _count(text: str, nodes: int) -> int:
    return percent_of(int(text[:-1]), nodes) if text.endswith("%") else int(text)


@lru_cache(maxsize=1024)
def _is_active(budget: NodeBudget, minute: int) -> bool:
    if not budget.schedule:
        return True
    schedule = _NICKNAMES.get(budget.schedule, budget.schedule).replace("?", "*")
    if len(schedule.split()) != 5 or budget.duration_ms <= 0:
        raise ValueError(schedule)
    hit = next(CronSim(schedule, datetime.fromtimestamp(minute * 60 - budget.duration_ms // 1000, UTC)), None)
    return hit is not None and hit.timestamp() <= minute * 60
