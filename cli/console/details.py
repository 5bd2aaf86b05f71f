"""Answers about one window or one decision."""

from collections import Counter, defaultdict
from functools import partial
from typing import Any

import msgspec

from ...schemas import names
from ...schemas.events import ClaimOrdered, Decision, Window
from ...schemas.plan import PlannedClaim
from ...schemas.quantity import describe_quantity
from .digest import Digest
from .query import Json, NotFound, Query, paged
from .tally import tone_of

_NODES = 24
_DECISIONS = 10
_TYPES = 6
_SAMPLE = 3
_NAMES = 200
_OFFERINGS = 12
_WORKLOADS = 8  # That a page of nodes tells apart.
_ENVELOPE = ("type", "id", "window", "at")
_FIRST_RESOURCES = (names.CPU, names.MEMORY, names.PODS)


def window_row(digest: Digest, window: Window) -> Json:
    tally = digest.tallies[window.cut.number]
    facts = {"number": window.cut.number, "at": window.cut.at, "pods": window.pods}
    return facts | {"price": tally.price, "types": tally.types()}


def window(digest: Digest, query: Query) -> Json:
    found = _window(digest, query)
    tally, answer = digest.tallies[found.cut.number], window_row(digest, found)
    for section in answer["types"]:
        decisions = tally.of_type(section["type"])
        page = query.page if query.section == section["type"] else 1
        if orders := [each for each in decisions if isinstance(each, ClaimOrdered)]:
            section |= _nodes(digest, orders, page)
        else:
            section |= paged(decisions, page, _DECISIONS, brief)
    page = query.page if query.section == "unavailable" else 1
    return answer | {
        "bill": tally.bill,
        "solveSeconds": found.solve_seconds,
        "missing": found.decisions - len(tally.decisions),
        "unavailable": paged(found.cut.unavailable, page, _OFFERINGS),
    }


def decision(digest: Digest, query: Query) -> Json:
    number = _window(digest, query).cut.number
    if not (found := digest.tallies[number].decisions.get(query.decision)):
        raise NotFound(f"Window {number} has no decision {query.decision}.")
    return brief(found, _NAMES, query)


def brief(decision: Decision, size: int = _SAMPLE, query: Query | None = None) -> Json:
    """A decision of any type, with each of its lists cut to a page."""
    fields: Json = msgspec.to_builtins(decision)
    envelope = {name: fields.pop(name) for name in _ENVELOPE}
    if isinstance(decision, ClaimOrdered):
        amounts = {"requests": decision.claim.requests, "allocatable": decision.claim.allocatable}
        fields = fields.pop("claim") | fields
        fields |= {name: [f"{r} {describe_quantity(r, n)}" for r, n in each] for name, each in amounts.items()}
    for name, value in fields.items():
        if isinstance(value, tuple | list):
            fields[name] = paged(value, query.page if query and query.section == name else 1, size)
    facts = {"index": decision.index, "subject": decision.subject, "tone": tone_of(decision)}
    return envelope | facts | {"fields": fields}


def _window(digest: Digest, query: Query) -> Window:
    if query.window is not None and (found := digest.window(query.window)):
        return found
    numbers = [each.cut.number for each in (*digest.windows[:1], *digest.windows[-1:])]
    held = f"windows {numbers[0]} to {numbers[1]}" if numbers else "no windows"
    raise NotFound(f"There is no window {query.window} here. This history has {held}.")


def _nodes(digest: Digest, orders: list[ClaimOrdered], page: int | None) -> Json:
    """The dearest first. The workloads that request most CPU on the page get a colour each."""
    answer = paged(sorted(orders, key=lambda each: -each.claim.price_per_hour), page, _NODES)
    shares = [_shares(digest, each) for each in answer["items"]]
    cpu: Counter[str] = Counter()
    for share in shares:
        cpu.update({name: amounts[names.CPU] for name, amounts in share.items() if name})
    workloads = [name for name, _ in cpu.most_common(_WORKLOADS)]
    answer["items"] = [*map(partial(_node, workloads), answer["items"], shares, strict=True)]
    mix = Counter(each.claim.instance_type for each in orders).most_common(_TYPES)
    return answer | {"workloads": workloads, "mix": mix}


def _shares(digest: Digest, order: ClaimOrdered) -> dict[str, Counter[str]]:
    """What each workload requests of the node. Pods that this history has no record of come under ""."""
    shares: dict[str, Counter[str]] = defaultdict(Counter)
    for key in order.claim.pods:
        life = digest.life_of(key, order.at)
        shares[life.workload if life else ""].update({**dict(life.requests if life else ()), names.PODS: 1})
    return shares


def _node(workloads: list[str], order: ClaimOrdered, shares: dict[str, Counter[str]]) -> Json:
    claim = order.claim
    return {
        "index": order.index,
        "name": claim.name,
        "pool": claim.node_pool,
        "offering": (claim.capacity_type, claim.instance_type, claim.zone),
        "price": claim.price_per_hour,
        "pods": len(claim.pods),
        "request": dict(claim.annotations).get(names.REQUEST_ANNOTATION, "").rpartition("/")[0],
        "gauges": [_gauge(claim, resource, workloads, shares) for resource in _resources(claim)],
    }


def _resources(claim: PlannedClaim) -> list[str]:
    room = dict(claim.allocatable)
    wanted = dict.fromkeys((*_FIRST_RESOURCES, names.NVIDIA_GPU, *dict(claim.requests)))
    return [each for each in wanted if room.get(each)]


def _gauge(claim: PlannedClaim, resource: str, workloads: list[str], shares: dict[str, Counter[str]]) -> Json:
    """Its parts are a colour and a share of the room."""
    room, used = dict(claim.allocatable)[resource], dict(claim.requests).get(resource, 0)
    parts: dict[Any, int] = {hue: shares[name][resource] for hue, name in enumerate(workloads) if name in shares}
    # What the pods do not account for is the daemons', unless some pods are unknown or do not exist yet.
    known = used if "" in shares else sum(each[resource] for each in shares.values())
    parts |= {"others": known - sum(parts.values()), "daemons" if claim.pods else "booked": used - known}
    return {
        "resource": resource,
        "share": used / room,
        "text": f"{describe_quantity(resource, used)} of {describe_quantity(resource, room)}",
        "parts": [(hue, amount / room) for hue, amount in parts.items() if amount > 0],
    }
