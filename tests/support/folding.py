"""A log in memory, for tests of the fold: records go through the real codecs, and windows through the real planner."""

from functools import cache

from msgspec.structs import replace

from headrace.planner.claims import claim_of
from headrace.schemas import names
from headrace.schemas.catalog_file import bundled_catalog
from headrace.schemas.cluster import Claim, Node, NodeClass, Pod, Pool, Shape
from headrace.schemas.events import ClaimOrdered, Cut
from headrace.schemas.plan import Policy
from headrace.schemas.rules import Rules
from headrace.streams import topics
from headrace.streams.codecs import Message, Undecodable, catalog_message, change_message, decode, encode
from headrace.streams.decide import decide
from headrace.streams.reader import Entry
from headrace.streams.state import Ledger, State

PROMISE_MS = 45_000


@cache
def catalog():
    whole = bundled_catalog()
    wanted = {f"{family}.{size}" for family in ("c6a", "m6a") for size in ("large", "xlarge", "4xlarge")}
    return replace(whole, types=tuple(each for each in whole.types if each.name in wanted))


def waiting(name, cpu=1000, workload="web", rules=None, **fields):
    shape = Shape("default", (("app", workload),), (("cpu", cpu),), rules or Rules())
    return Pod(f"default/{name}", shape, f"uid-{name}", f"Deployment/{workload}", waiting=True, **fields)


def queued(*args, **fields):
    return replace(waiting(*args, **fields), waiting=False, queued=True)


def empty_state():
    return State(Ledger("e", dict.fromkeys(topics.INPUTS, 0), dict.fromkeys(topics.INPUTS, 0)))


def ordered(decisions):
    return [each.claim for each in decisions if isinstance(each, ClaimOrdered)]


class Story:
    """Starts with a catalogue, a class and a pool. `entries` are the records since the last window."""

    def __init__(self):
        self.state, self.entries, self.at, self.unavailable = empty_state(), [], 1_000_000, ()
        self.write(catalog_message(catalog()))
        self.put(NodeClass("default"), Pool("general", "default"))

    def write(self, message):
        key, offset = message.key.encode(), self.state.ledger.offsets[message.topic]
        try:
            value, error = decode(message.topic, key, message.value), ""
        except Undecodable as problem:
            value, error = None, str(problem)
        self.entries.append(Entry(message.topic, 0, offset, self.at, key, message.value, value, error))
        self.state.apply(self.entries[-1:])

    def put(self, *records):
        for each in records:
            self.write(change_message(type(each), each.key, each))

    def delete(self, kind, key):
        self.write(change_message(kind, key, None))

    def release(self, release):
        self.write(Message(topics.CAPACITY, "release", encode(release)))

    def bind(self, key, node):
        self.put(replace(self.state.seen.all(Pod)[key], node=node, waiting=False, queued=False))

    def launch(self, planned, initialized=False, cpu=None):
        """Its claim as the watcher would report it, and its Node if it is initialized."""
        room = tuple((name, cpu if cpu and name == "cpu" else amount) for name, amount in planned.allocatable)
        claim = claim_of(planned, Pool("general", "default"))
        labels = (*claim.labels, (names.INSTANCE_TYPE, planned.instance_type), (names.ZONE, planned.zone))
        facts = {"labels": tuple(sorted(labels)), "allocatable": room, "provider_id": f"aws:///{planned.name}"}
        self.put(replace(claim, initialized=initialized, capacity=room, **facts))
        if initialized:
            self.put(Node(f"node-{planned.name}", capacity=room, **facts))

    def remove(self, planned):
        self.delete(Claim, planned.name)
        self.delete(Node, f"node-{planned.name}")

    def cut(self):
        ledger = self.state.ledger
        return Cut("e", ledger.window + 1, self.at, dict(ledger.offsets), Policy(), PROMISE_MS, self.unavailable, 1)

    def is_due(self):
        return bool(self.state.pending or any(self.state.review(self.cut())))

    def window(self):
        self.at += 1
        self.last_cut, self.entries = self.cut(), []
        decisions = decide(self.state, self.last_cut)
        self.state.record(decisions)
        return decisions
