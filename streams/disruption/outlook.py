"""What a search for moves would have to work with. Cheaper than the search, so it tells whether to make one."""

from typing import NamedTuple

from ...planner.eligibility import Survey
from ...schemas.catalog import Offering
from ...schemas.cluster import Pool
from ...schemas.events import Cut
from ..state import State
from .round import busy_nodes, spared_claims


class Outlook(NamedTuple):
    """While this and the cluster stay the same, so would a search's result."""

    candidates: tuple[frozenset[str], ...]  # Claims, in a set for each reason.
    eligible: tuple[tuple[str, int], ...]  # By voluntary reason, how many nodes could go but for budgets and prices.
    allowances: tuple[tuple[str, tuple[tuple[str, int], ...]], ...]  # By voluntary reason, and then by pool.
    unsettled: tuple[str, ...]
    unavailable: tuple[Offering, ...]

    @property
    def is_promising(self) -> bool:
        return any(self.candidates)


def prospects(state: State, cut: Cut) -> Outlook:
    survey = Survey(state.cluster(), cut.policy, cut.at, busy_nodes(state, cut), state.ledger.moves.stirred_at)
    free, spared, pools = survey.unprotected(), spared_claims(state, cut), sorted(state.seen.all(Pool))
    allowed = {reason: survey.allowances(reason) for reason in free}
    chosen = (frozenset(e.claim.key for e in members) for members in survey.eligible(free).values())
    forced = (frozenset(e.claim.key for e in due) for due in (survey.unhealthy(), survey.expired(), survey.surplus()))
    return Outlook(
        candidates=(*chosen, *(each - spared for each in forced)),
        eligible=tuple((reason, len(members)) for reason, members in free.items()),
        allowances=tuple((reason, tuple((pool, left[pool]) for pool in pools)) for reason, left in allowed.items()),
        unsettled=tuple(survey.unsettled()),
        unavailable=cut.unavailable,
    )
