"""A window's decisions about moves, and about capacity that no pod asks for."""

from collections.abc import Iterator
from functools import partial

from msgspec.structs import replace

from ...planner.disruption import Disruption, Disruptor, evictions_of, places_of
from ...planner.eligibility import AWAITED, BOOKED
from ...planner.protection import is_resident
from ...planner.standing import shortfall
from ...schemas import events, names
from ...schemas.api.times import timestamp_of
from ...schemas.base import pairs
from ...schemas.cluster import Claim, Node, Pod
from ...schemas.disruption import VOLUNTARY, Places
from ...schemas.events import Cut
from ...schemas.plan import PlannedClaim
from ..drafts import Draft, order
from ..state import State
from .agenda import MoveAgenda
from .moves import Progress
from .recheck import recheck

_LAUNCH_MS = 600_000
_BEGIN_MS = 30_000  # A decision to drain that is older than this is not carried out.
_MOST_STRAYS = 2000


def advance(state: State, cut: Cut, agenda: MoveAgenda) -> Iterator[Draft]:
    """Begin and end the moves under way.

    Call it inside the cluster's `trial`. One move begins a window, so that two cannot count on the same room.
    """
    moves, failed = state.ledger.moves.moves, dict(agenda.failed)
    for name in agenda.ready[:1]:
        outcome = recheck(state, cut, moves[name])
        if isinstance(outcome, str):
            failed[name] = outcome
        else:
            move = moves[name]
            _shift(state, move, outcome)
            yield _begun(name, move.reason, move.nodes, move.claims, outcome, cut)
    for name in (*agenda.done, *failed):
        move = moves[name]
        ended = partial(events.DisruptionEnded, move=name, reason=move.reason, nodes=move.nodes, claims=move.claims)
        if name in failed:
            yield partial(ended, outcome="Cancelled", message=failed[name], abandoned=_unused(state, move))
        else:
            yield partial(ended, outcome="Done", message="", abandoned=())
    for name, nodes in agenda.strays.items():
        stray = partial(events.DisruptionEnded, move=name, reason="", nodes=tuple(nodes[:_MOST_STRAYS]), claims=())
        yield partial(stray, outcome="Cancelled", message="the move is over, and its mark is left", abandoned=())


def evacuate(state: State, cut: Cut, agenda: MoveAgenda) -> list[Draft]:
    """Plan for the pods of nodes that are being deleted. Call it inside the cluster's `trial`."""
    disruptor = disruptor_of(state, cut)
    found = [each for reason, nodes in agenda.deleted.items() for each in disruptor.evacuate(reason, nodes)]
    return [draft for index, each in enumerate(found) for draft in _planned(each, cut, index, observed=True)]


def search(state: State, cut: Cut) -> list[Draft]:
    with state.cluster().trial():
        found = disruptor_of(state, cut).search(spared_claims(state, cut))
    return [draft for index, each in enumerate(found) for draft in _planned(each, cut, index, observed=False)]


def missing(state: State, cut: Cut) -> list[PlannedClaim]:
    """What static pools and buffers lack."""
    claims = shortfall(state.cluster(), cut.policy, cut.unavailable, _seed(cut))
    return [each for each in claims if not state.moves.is_resting(f"nodepool/{each.node_pool}", cut.at)]


def disruptor_of(state: State, cut: Cut) -> Disruptor:
    timing = (cut.at, busy_nodes(state, cut), state.ledger.moves.stirred_at)
    return Disruptor(state.cluster(), cut.policy, *timing, cut.unavailable, _seed(cut))


def busy_nodes(state: State, cut: Cut) -> dict[str, str]:
    ledger = state.ledger
    busy = dict.fromkeys(_resting(state, cut), "a move of it was cancelled a short while ago")
    busy |= {key: f"it is part of move {node.move}" for key, node in state.seen.all(Node).items() if node.move}
    busy |= {name: AWAITED for name, target in ledger.targets.items() if target.pods}
    for name, move in ledger.moves.moves.items():
        busy |= dict.fromkeys(move.destinations, f"it is taking the pods of move {name}")
    return busy | dict.fromkeys(state.bookings.booked_nodes(), BOOKED)


def spared_claims(state: State, cut: Cut) -> set[str]:
    """Those that not even expiry or repair removes now. While launches are paused, nothing could replace them."""
    return set(state.seen.all(Claim)) if cut.paused else _resting(state, cut)


def _resting(state: State, cut: Cut) -> set[str]:
    return {name for name in state.ledger.moves.rests if state.moves.is_resting(name, cut.at)}


def _planned(disruption: Disruption, cut: Cut, index: int, observed: bool) -> Iterator[Draft]:
    (reason, move), deadline = disruption, cut.at + _LAUNCH_MS
    name, places = f"{cut.epoch}-{cut.number}-m{index}", places_of(move)
    nodes, claims = tuple(e.node.key for e in move.candidates), tuple(e.claim.key for e in move.candidates)
    waits = reason in VOLUNTARY and not observed
    mark = {names.MOVE_ANNOTATION: name, names.MOVE_UNTIL_ANNOTATION: timestamp_of(deadline / 1000)} if waits else {}
    if not observed:
        mark[names.REPLACES_ANNOTATION] = ",".join(claims)
    for claim in move.plan.node_claims:
        yield from order(replace(claim, pods=(), annotations=pairs(dict(claim.annotations) | mark)), cut.at)
    yield partial(
        events.DisruptionPlanned,
        move=name,
        reason=reason,
        nodes=nodes,
        claims=claims,
        replacements=tuple(each.name for each in move.plan.node_claims),
        evictions=evictions_of(move),
        saving_per_hour=move.saving_per_hour,
        places=places,
        observed=observed,
        deadline=deadline,
    )
    if not waits and not observed:
        yield _begun(name, reason, nodes, claims, places, cut)


def _begun(name: str, reason: str, nodes: tuple[str, ...], claims: tuple[str, ...], places: Places, cut: Cut) -> Draft:
    begun = partial(events.DisruptionBegun, move=name, reason=reason, nodes=nodes, claims=claims)
    return partial(begun, places=places, deadline=cut.at + _BEGIN_MS)


def _shift(state: State, move: Progress, places: Places) -> None:
    """Let the rest of the window see the places as they are after the check."""
    cluster, pods, stand_in = state.cluster(), state.seen.all(Pod), state.moves.stand_in
    cluster.remove(Pod, map(stand_in, move.places))
    cluster.put(
        [replace(pods[key], key=stand_in(key), node=to, terminating=False) for to, keys in places for key in keys]
    )


def _unused(state: State, move: Progress) -> tuple[str, ...]:
    """The replacements that nothing has come to rely on. If any node is going anyway, its pods will need them."""
    claims = map(state.seen.all(Claim).get, move.claims)
    if not move.replacements or any(each is None or each.deleting for each in claims):
        return ()
    own = {state.moves.stand_in(key) for key in move.places}
    used = {pod.node for key, pod in state.cluster().all(Pod).items() if key not in own and not is_resident(pod)}
    hosts = {name: [each.key for each in state.bookings.host(name) if each] for name in move.replacements}
    return tuple(name for name, keys in hosts.items() if keys and used.isdisjoint(keys))


def _seed(cut: Cut) -> str:
    return f"{cut.epoch}-{cut.number}-{cut.at}"
