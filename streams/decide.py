"""One window: a state and a cut in, decisions out. The scheduler and replay both come through here."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import partial

from msgspec.structs import replace

from ..planner.gangs import hold
from ..planner.shortage import shut_out
from ..planner.solve import solve
from ..schemas import events
from ..schemas.cluster import Claim, Node, Pod
from ..schemas.events import Cut, Decision
from ..schemas.plan import Plan
from .backoff import workload_name
from .disruption import round as moves
from .disruption.moves import kin_of
from .disruption.successors import inherit
from .drafts import Draft, order, split
from .requests.agenda import agenda_of
from .requests.round import Round
from .state import State


def decide(state: State, cut: Cut) -> list[Decision]:
    """Settles the state at the cut. The caller then records these decisions in it, or the ones that were stored."""
    return decide_in_time(state, cut, math.inf)[1]


def decide_in_time(state: State, cut: Cut, timebox_seconds: float) -> tuple[Cut, list[Decision]]:
    """A timebox may end the batch of checks early. The cut that comes back gives the same decisions without one."""
    drafts: list[Draft] = [
        partial(events.ClaimFailed, claim=target.name, node_pool=target.pool, reason=why, message=text, sold_out=gone)
        for target, why, text, gone in state.settle(cut)
    ]
    free, delayed = due_pods(state, cut)
    inherited = inherit(state, free)
    for (move, name), keys in inherited.items():
        drafts += _placed(state, name, keys, move)
    heirs = {key for keys in inherited.values() for key in keys}
    free = [pod for pod in free if pod.key not in heirs]
    plan = Plan()
    if free:
        plan = _plan(state, free, cut)
        drafts += _drafts_of(plan, state, cut)
    for workload, keys in delayed.items():
        strikes = state.ledger.strikes[workload]
        drafts += split(
            partial(events.PodsDelayed, workload=workload, reason=strikes.reason, until=strikes.until), keys
        )
    checked = 0
    agenda, due = agenda_of(state.bookings, cut), state.move_agenda(cut)
    if agenda or due:
        cluster = state.cluster()
        with cluster.trial():
            hold(cluster, plan, free)
            drafts += moves.advance(state, cut, due)
            drafts += moves.evacuate(state, cut, due) if due.deleted else ()
            requests = Round(state.bookings, cluster, cut)
            drafts += requests.play(agenda, timebox_seconds)
            checked = requests.checked
    elif cut.refill and not drafts:
        drafts += [draft for claim in moves.missing(state, cut) for draft in order(claim, cut.at)]
    elif cut.search and not drafts:
        drafts += moves.search(state, cut)
    cut = state.ledger.last_cut = replace(cut, checks=checked) if checked else cut
    if cut.dry_run:  # Every launcher drops an order whose deadline has passed.
        drafts = [partial(each, deadline=0) if each.func is events.ClaimOrdered else each for each in drafts]
    prefix = f"{cut.epoch}-{cut.number}"
    return cut, [draft(id=f"{prefix}-{index}", window=cut.number, at=cut.at) for index, draft in enumerate(drafts)]


def due_pods(state: State, cut: Cut) -> tuple[list[Pod], dict[str, list[str]]]:
    """Of a settled window: the pods to plan, and by workload those that are backing off."""
    pods, free, delayed = state.seen.all(Pod), [], defaultdict(list)
    for key in sorted(state.pending):
        if not (state.ledger.strikes and state.delay_of(workload := workload_name(pods[key]), cut.at)):
            free.append(pods[key])
        elif pods[key].waiting:
            delayed[workload].append(key)
    if all(pod.waiting for pod in free):
        return free, delayed
    # A queued pod must be sure of its refusal: kube-scheduler knows ways to bind it that the planner would not choose.
    refused = {kin_of(pods[key]) for key in state.unbound if pods[key].waiting}
    doubtful = {pod.key: pod for pod in free if kin_of(pod) not in refused}
    filling = {name for name, target in state.ledger.targets.items() if target.order and target.pods}
    for pod in shut_out(state.cluster(), [*doubtful.values()], cut.policy, filling) if doubtful else ():
        del doubtful[pod.key]
    return [pod for pod in free if pod.key not in doubtful], delayed


def _plan(state: State, pods: Sequence[Pod], cut: Cut) -> Plan:
    """Where there is not enough for all, refused pods come before queued ones."""
    refused = {pod.key: pod for pod in pods if pod.waiting}

    def plan_for(chosen: Sequence[Pod]) -> Plan:
        return solve(state.cluster(), chosen, cut.policy, cut.unavailable, seed=f"{cut.epoch}-{cut.number}-{cut.at}")

    def left_out(plan: Plan) -> int:
        return sum(key in refused for each in plan.unschedulable for key in each.pods)

    joint = plan_for(pods)
    if len(refused) == len(pods) or not left_out(joint):
        return joint
    return min(joint, plan_for([*refused.values()]), key=left_out)


def _placed(state: State, name: str, pods: Sequence[str], move: str = "") -> Iterator[Draft]:
    """`name` is a Node's or a claim's."""
    if node := state.seen.all(Node).get(name):
        owner = state.seen.with_provider_id(Claim, node.provider_id)
        return split(partial(events.PodsPlaced, node=name, claim=owner.key if owner else "", move=move), pods)
    return split(partial(events.PodsPlaced, node="", claim=name, move=move), pods)


def _drafts_of(plan: Plan, state: State, cut: Cut) -> Iterator[Draft]:
    for claim in plan.node_claims:
        yield from order(claim, cut.at)
    for name, pods in plan.existing_nodes:
        yield from _placed(state, name, pods)
    for each in plan.unschedulable:
        reason = f"no node has room, and someone {cut.paused}" if cut.paused else each.reason
        refused = [key for key in each.pods if state.seen.all(Pod)[key].waiting]  # The others may yet bind.
        yield from split(partial(events.PodsUnschedulable, workload=each.workload, reason=reason[:4000]), refused)
    for misfit in plan.daemon_misfits:
        draft = partial(events.DaemonDoesNotFit, daemon_set=misfit.daemon_set, reason=misfit.reason[:4000])
        yield from split(draft, misfit.nodes, "nodes")
