"""Answers every request at once, as the scheduler would over its next windows if each launch succeeded."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec.structs import replace

from ..schemas.cluster import Pod, Request, Template
from ..schemas.plan import Plan, Policy
from ..schemas.requests import CHECK_CAPACITY, Answer, Place
from . import requests
from .cluster import Cluster
from .gangs import Gangs, hold
from .requests import Attempt, Verdict
from .solve import solve

_LEFT_ALONE = Verdict("NotProvisioned", "LeftAlone", "it is for another class or processor, so it gets no answer")
_CLOSED = Verdict("NotProvisioned", "LeftAlone", "it has failed, or its booking has expired")


class Solved(NamedTuple):
    plan: Plan
    booked: Sequence[Pod] = ()  # The stand-ins of the requests that hold room, each on its Node or claim.


def solve_with_requests(cluster: Cluster, pending: Sequence[Pod], policy: Policy) -> Solved:
    """Bookings come first, then waiting pods, then checks, then gangs."""
    asked, templates = requests.oldest_first(cluster.all(Request).values()), cluster.all(Template)
    if not asked:
        return Solved(solve(cluster, pending, policy))
    attempts: dict[str, Attempt] = {}
    real = {*cluster.all(Pod), *(each.key for each in pending)}
    with cluster.trial():
        gangs = Gangs(cluster, policy, ())
        for request in asked:
            if request.closed or not requests.is_ours(request, ""):
                attempts[request.key] = Attempt(_CLOSED if request.closed else _LEFT_ALONE)
            elif flaw := requests.flaw_of(request, templates):
                attempts[request.key] = Attempt(flaw)
            elif request.provisioned:
                requests.book(gangs, request, templates, _consumed(cluster, request))
                attempts[request.key] = Attempt(requests.found(request, "NotTried"))
        plan = solve(cluster, pending, policy)
        hold(cluster, plan, pending)
        gangs, waiting = Gangs(cluster, policy, ()), [each for each in asked if each.key not in attempts]
        for request in sorted(waiting, key=lambda each: each.provisioning_class != CHECK_CAPACITY):
            if request.provisioning_class == CHECK_CAPACITY:
                attempts[request.key] = requests.check(gangs, request, templates)
            else:
                attempts[request.key] = requests.provision(gangs, request, templates, "", _consumed(cluster, request))
        booked = [pod for key, pod in cluster.all(Pod).items() if key not in real]
    claims = tuple(claim for attempt in attempts.values() for claim in attempt.claims)
    answers = tuple(_answer(each, attempts[each.key]) for each in asked)
    return Solved(replace(plan, node_claims=plan.node_claims + claims, requests=answers), booked)


def _consumed(cluster: Cluster, request: Request) -> list[Place]:
    consumers = (pod for pod in cluster.all(Pod).values() if pod.request == request.key)
    return requests.consumed(request, cluster.all(Template), consumers)


def _answer(request: Request, attempt: Attempt) -> Answer:
    outcome, reason, message, result = attempt.verdict
    provisioned = outcome in ("Provisioned", "Launching")
    reason = "CapacityIsProvisioned" if attempt.claims else reason
    claims = tuple(claim.name for claim in attempt.claims)
    return Answer(request.key, request.provisioning_class, result, provisioned, reason, message, claims)
