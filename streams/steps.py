"""The steps of a story, each from the records that show it."""

from collections.abc import Iterable, Iterator, Sequence

from ..schemas import events, names
from ..schemas.base import Labels
from ..schemas.catalog import Offering
from ..schemas.cluster import Claim, Node, Pod
from ..schemas.plan import PlannedClaim
from .prices import Prices, offering_of
from .reader import Entry
from .story import Step, Tone
from .wording import counted, describe, facts, listed

_RUNNERS_UP = 5
_OUTCOME_TONES: dict[str, Tone] = {"Provisioned": "good", "NotProvisioned": "bad", "Failed": "bad"}


def pod_steps(entries: Iterable[Entry]) -> Iterator[Step]:
    old: Pod | None = None
    for entry in entries:
        new: Pod | None = entry.value.record
        if old and new and old.uid != new.uid:
            old = None
        if new is None:
            yield Step(entry.at, "finished or deleted")
        elif old is None:
            where = " waiting for a node" * new.waiting + " in kube-scheduler's queue" * new.queued
            yield Step(entry.at, _first_sight(entry) + where, tuple(_asks(new)))
        elif new.waiting and not old.waiting:
            yield Step(entry.at, "kube-scheduler found no node for it")
        if new and new.node and not (old and old.node):
            yield Step(entry.at, f"{'bound to' if old else 'on'} node {new.node}", tone="good")
        if new and new.terminating and not (old and old.terminating):
            yield Step(entry.at, "terminating")
        old = new


def claim_steps(entries: Iterable[Entry], prices: Prices) -> Iterator[Step]:
    """Of any number of claims."""
    last: dict[str, Claim | None] = {}
    for entry in entries:
        name, new = entry.value.key, entry.value.record
        old, last[name] = last.get(name), new
        if new is None:
            yield Step(entry.at, f"claim {name} is gone")
            continue
        if old is None:
            yield Step(entry.at, f"claim {name} {_first_sight(entry)} in pool {new.pool}")
        if new.provider_id and not (old and old.provider_id):
            yield Step(entry.at, f"claim {name} runs as {_machine(new.labels, prices)}", (new.provider_id,))
        if new.initialized and old and not old.initialized:
            yield Step(entry.at, f"claim {name} is initialized")
        if new.deleting and not (old and old.deleting):
            yield Step(entry.at, f"claim {name} is being deleted")


def node_steps(entries: Iterable[Entry], prices: Prices) -> Iterator[Step]:
    last: dict[str, Node | None] = {}
    for entry in entries:
        name, new = entry.value.key, entry.value.record
        old, last[name] = last.get(name), new
        if new is None:
            yield Step(entry.at, f"node {name} is gone")
        elif old is None:
            verb = "joined" if entry.offset >= 0 else "was already there"
            yield Step(entry.at, f"node {name} {verb}", (_machine(new.labels, prices),), "good")
        elif new.ready != old.ready:
            yield Step(entry.at, f"node {name} is {'ready' if new.ready else 'not ready'}")
        if new and new.deleting and not (old and old.deleting):
            yield Step(entry.at, f"node {name} is being deleted")


def launch_steps(launches: Iterable[events.Launch], claims: set[str]) -> Iterator[Step]:
    for each in launches:
        for name, provider_id in each.launched:
            if name in claims:
                passed_over = (f"after passing over sold-out {_offerings(each.sold_out)}",) if each.sold_out else ()
                yield Step(each.at, f"EC2 launched {provider_id.rpartition('/')[2]} for {name}", passed_over, "good")
        if failed := sorted(claims.intersection(each.failed)):
            yield Step(each.at, f"the launch of {listed(failed)} failed: {each.reason}", _trouble(each), "bad")


def decision_step(decision: events.Decision, prices: Prices) -> Step:
    at, window = decision.at, decision.window
    match decision:
        case events.ClaimOrdered(claim=claim):
            heading = f"ordered {claim.name} from pool {claim.node_pool}"
            return Step(at, heading, tuple(_choice(claim, prices)), "good", window)
        case events.ClaimFailed():
            heading = f"gave up on {decision.claim}, and planned its pods again: {decision.reason}"
            return Step(at, heading, _trouble(decision), "bad", window)
        case events.PodsPlaced():
            where = f"node {decision.node}" if decision.node else f"claim {decision.claim}, which is on its way"
            return Step(at, f"found room on {where}", (f"for {listed(decision.pods)}",), "good", window)
        case events.PodsDelayed():
            return Step(at, "launches are backing off", (decision.reason,), "bad", window)
        case events.PodsUnschedulable():
            return Step(at, "no pool can run it", (decision.reason,), "bad", window)
        case events.RequestAnswered():
            tone = _OUTCOME_TONES.get(decision.outcome, "plain")
            return Step(at, f"answered {decision.outcome}: {decision.reason}", (decision.message,), tone, window)
        case events.RequestBooked():
            room = f"booked room for {counted(sum(each.count for each in decision.places), 'pod')}"
            nodes = listed(dict.fromkeys(each.node for each in decision.places))
            return Step(at, room, (f"of request {decision.request}, on {nodes}",), "good", window)
        case events.RequestRolledBack():
            return Step(at, f"rolled back request {decision.request}", (listed(decision.claims),), "bad", window)
        case events.DisruptionPlanned():
            heading = "planned for its pods, as it is being deleted" if decision.observed else "planned to remove it"
            return Step(at, f"{heading}: move {decision.move}", (describe(decision),), window=window)
        case events.DisruptionBegun():
            return Step(at, f"move {decision.move} began to drain it", window=window)
        case events.DisruptionEnded(outcome="Cancelled"):
            return Step(at, f"move {decision.move} was cancelled", (decision.message,), "bad", window)
        case events.DisruptionEnded():
            return Step(at, f"move {decision.move} is done", (), "good", window)
        case events.DaemonDoesNotFit():
            return Step(at, "a daemon has no room", (describe(decision),), "bad", window)
    return Step(at, decision.type.replace(".", " "), tuple(facts(decision)), window=window)


def window_step(window: events.Window, verdicts: Sequence[str]) -> Step:
    cut = window.cut
    avoided = [f"avoiding sold-out {_offerings(cut.unavailable)}"] if cut.unavailable else []
    heading = f"window {cut.number} planned {counted(window.pods, 'pod')} in {window.solve_seconds * 1000:.0f} ms"
    return Step(cut.at, heading, (*avoided, *verdicts), window=cut.number)


def _first_sight(entry: Entry) -> str:
    return "seen" if entry.offset >= 0 else "was already there"


def _asks(pod: Pod) -> Iterator[str]:
    if pod.workload:
        yield f"of {pod.workload}"
    yield f"requests {_amounts(pod.shape.requests) or 'nothing'}"
    if selector := pod.shape.rules.node_selector:
        yield f"selects {listed(selector)}"
    if pod.request:
        yield f"consumes provisioningrequest/{pod.request}"
    if pod.gates:
        yield f"gated by {listed(pod.gates)}"


def _choice(claim: PlannedClaim, prices: Prices) -> Iterator[str]:
    price = f"${claim.price_per_hour:.4f}/h" + " after overlays" * claim.repriced
    purpose = f", for {counted(len(claim.pods), 'pod')}" if claim.pods else ""
    yield f"chose {claim.instance_type} {claim.capacity_type} in {claim.zone} at {price}{purpose}"
    room = {name for name, _ in claim.requests}
    yield f"asking {_amounts(claim.requests)} of its {_amounts(each for each in claim.allocatable if each[0] in room)}"
    others = [
        name + _at(prices.of(name, claim.capacity_type, claim.zones))
        for name in claim.instance_types
        if name != claim.instance_type
    ]
    yield f"runners-up: {listed(others, _RUNNERS_UP)}" if others else "it has no runner-up"


def _trouble(event: events.Launch | events.ClaimFailed) -> tuple[str, ...]:
    return tuple(filter(None, (event.message, f"sold out: {_offerings(event.sold_out)}" if event.sold_out else "")))


def _machine(labels: Labels, prices: Prices) -> str:
    instance_type, capacity_type, zone = offering_of(labels)
    return f"{instance_type or 'an unknown type'} {capacity_type}{zone and ' in '}{zone}{_at(prices.of_labels(labels))}"


def _at(price: float | None) -> str:
    return "" if price is None else f" at ${price:.4f}/h"


def _offerings(offerings: Iterable[Offering]) -> str:
    return listed(f"{each.instance_type} {each.capacity_type} in {each.zone}" for each in offerings)


def _amounts(amounts: Iterable[tuple[str, int]]) -> str:
    def amount(name: str, value: int) -> str:
        if name in (names.MEMORY, names.EPHEMERAL_STORAGE):
            return f"{round(value / 2**30, 2):g} GiB"
        return f"{value / 1000 if name == names.CPU else value:g}"

    return ", ".join(f"{amount(name, value)} {name}" for name, value in amounts if name != names.PODS)


def request_steps(entries: Iterable[Entry]) -> Iterator[Step]:
    existed = False
    for entry in entries:
        if entry.value.record is None:
            yield Step(entry.at, "deleted")
        elif not existed:
            sets = tuple(f"{count} of template {template}" for template, count in entry.value.record.pod_sets)
            yield Step(entry.at, f"{_first_sight(entry)}, of class {entry.value.record.provisioning_class}", sets)
        existed = entry.value.record is not None
