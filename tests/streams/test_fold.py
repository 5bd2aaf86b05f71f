"""The state at a cut depends neither on how topics interleave nor on where checkpoints fall."""

import random

import pytest
from msgspec.structs import replace
from support.folding import Story, empty_state, ordered, waiting

from headrace.schemas import names
from headrace.schemas.catalog import Offering
from headrace.schemas.cluster import Node, Pod, Pool
from headrace.schemas.events import Release
from headrace.schemas.rules import PodSelector, PodTerm, Requirement, Rules, Spread
from headrace.streams import checkpoints, topics
from headrace.streams.codecs import Message, decode, encode
from headrace.streams.decide import decide


def of(app):
    return PodSelector((Requirement("app", "In", (app,)),), ("default",))


WORKLOADS = {
    "web": (700, Rules()),
    "huge": (900_000, Rules()),
    "spread": (500, Rules(spreads=(Spread(names.ZONE, of("spread")),))),
    "lonely": (300, Rules(anti_affinities=(PodTerm(names.HOSTNAME, of("lonely")),))),
    "clingy": (200, Rules(affinities=(PodTerm(names.ZONE, of("lonely")),))),
}


def happen(story, claims, rng):
    pods, nodes = sorted(story.state.seen.all(Pod)), sorted(story.state.seen.all(Node))
    story.at += rng.choice([1, 10, 500, 3000, 20_000])
    match rng.randrange(12):
        case 0 | 1 | 2:
            workload = rng.choice(sorted(WORKLOADS))
            pod = waiting(f"{workload}-{rng.randrange(6)}", WORKLOADS[workload][0], workload, WORKLOADS[workload][1])
            is_queued = rng.random() < 0.3
            story.put(replace(pod, uid=str(rng.random()), waiting=not is_queued, queued=is_queued))
        case 3 if pods:
            story.delete(Pod, rng.choice(pods))
        case 4 if pods and nodes:
            story.bind(rng.choice(pods), rng.choice(nodes))
        case 5 | 6 if claims:
            story.launch(rng.choice(claims), initialized=rng.random() < 0.7, cpu=rng.choice([None, 250]))
        case 7 if claims:
            story.remove(claims.pop(rng.randrange(len(claims))))
        case 8 if claims:
            claim = rng.choice(claims)
            gone = rng.choice([(), (Offering(claim.capacity_type, claim.instance_type, claim.zone),)])
            story.release(Release(story.at, (claim.name,), "Failed", "it failed", gone))
            story.unavailable = gone
        case 9 if rng.random() < 0.3:
            story.put(Pool("general", "default", limits=rng.choice([(), (("cpu", 8000),)])))
        case 10:
            story.write(Message(rng.choice(topics.INPUTS), "Pod/default/web-0", rng.randbytes(9)))
        case 11 if pods and rng.random() < 0.3:
            pod = story.state.seen.all(Pod)[rng.choice(pods)]
            story.put(replace(pod, waiting=False, queued=not (pod.queued or pod.node)))
        case 11 if untried := [story.state.seen.all(Pod)[key] for key in pods if story.state.seen.all(Pod)[key].queued]:
            story.put(replace(rng.choice(untried), waiting=True, queued=False))


def interleaved(entries, rng):
    queues = {topic: [each for each in entries if each.topic == topic] for topic in topics.INPUTS}
    while left := [queue for queue in queues.values() if queue]:
        queue = rng.choice(left)
        for _ in range(rng.randint(1, len(queue))):
            yield queue.pop(0)


def reopened(state):
    return checkpoints.load([decode(topics.CHECKPOINTS, None, each.value) for each in checkpoints.dump(state, 0)])


def tell(seed):
    """A second reader takes the topics in another order, restarts at random, and sometimes only reads the decisions."""
    rng, story, other, claims, kinds = random.Random(seed), Story(), empty_state(), [], set()
    for _ in range(12):
        for _ in range(rng.randrange(14)):
            happen(story, claims, rng)
        for entry in interleaved(story.entries, rng):
            other.apply([entry])
            if rng.random() < 0.1:
                other.cluster()
            if rng.random() < 0.05:
                other = reopened(other)
        decisions = story.window()
        if rng.random() < 0.3:
            other.settle(story.last_cut)
        else:
            assert encode(decide(other, story.last_cut)) == encode(decisions), f"seed={seed}"
        other.record([decode(topics.DECISIONS, None, encode(each)) for each in decisions])
        assert (other.ledger, other.pending) == (story.state.ledger, story.state.pending), f"seed={seed}"
        assert not story.state.pending, f"seed={seed}: a pod was neither placed nor parked"
        claims += ordered(decisions)
        kinds |= {each.type for each in decisions}
    return kinds


@pytest.mark.parametrize("first_seed", [0, 100, 200])
def test_any_interleaving_and_any_checkpoints_give_the_same_bytes(first_seed):
    kinds = set().union(*(tell(seed) for seed in range(first_seed, first_seed + 30)))
    assert kinds >= {"claim.ordered", "claim.failed", "pods.placed", "pods.unschedulable", "pods.delayed"}


def test_a_checkpoint_that_lacks_a_part_does_not_open():
    story, rng = Story(), random.Random(1)
    story.put(*(waiting(rng.randbytes(100).hex()) for _ in range(9000)))
    parts = [decode(topics.CHECKPOINTS, None, each.value) for each in checkpoints.dump(story.state, 0)]
    assert len(parts) > 1
    assert checkpoints.load(parts).pending == story.state.pending
    assert checkpoints.load(parts[:-1]) is None
