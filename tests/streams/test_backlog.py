"""Pods that kube-scheduler has not tried yet."""

import pytest
from msgspec.structs import replace
from support.folding import PROMISE_MS, Story, ordered, queued, waiting

from headrace.schemas import names
from headrace.schemas.catalog import Offering
from headrace.schemas.cluster import Node
from headrace.schemas.events import Release
from headrace.schemas.rules import NodePreference, PodSelector, PodTerm, Requirement, Rules, Spread

EVERYONE = PodSelector((), ("default",))
PREFERENCES = [
    Rules(node_preferences=(NodePreference(1, (Requirement(names.ZONE, "In", ("us-east-1a",)),)),)),
    Rules(anti_affinities=(PodTerm(names.HOSTNAME, EVERYONE, weight=1),)),
    Rules(spreads=(Spread(names.ZONE, EVERYONE, required=False),)),
]


def planned(decisions):
    return sorted(key.removeprefix("default/") for claim in ordered(decisions) for key in claim.pods)


def behind(*pods):
    """One pod has been refused, and these have been queued for a second."""
    story = Story()
    story.put(waiting("first"), *pods)
    story.at += 1000
    return story


def test_a_long_queue_is_planned_to_its_end_with_the_refused_pod():
    story = behind(queued("old", workload="api"))
    story.put(queued("new", workload="db"))
    assert planned(story.window()) == ["first", "new", "old"]
    story.put(waiting("old", workload="api"))
    assert not story.is_due()


def test_a_pod_that_is_only_passing_through_is_left_to_kube_scheduler():
    story = Story()
    story.put(waiting("first"), queued("passing"))
    assert planned(story.window()) == ["first"]


def test_a_queue_orders_nothing_until_a_pod_is_refused():
    story = Story()
    story.put(queued("early"))
    story.at += 60_000
    assert not story.is_due()
    assert story.window() == []


def test_a_queue_opens_a_window_while_a_refused_pod_awaits_its_node():
    story = behind()
    story.window()
    story.put(queued("later", 3000))
    story.at += 1000
    assert story.is_due()
    assert planned(story.window()) == ["later"]


def test_queued_pods_get_the_room_that_there_is():
    story = behind(queued("small", 100))
    story.put(Node("n", ((names.HOSTNAME, "n"),), (("cpu", 500), ("pods", 10))))
    assert planned(story.window()) == ["first"]


@pytest.mark.parametrize("fields", [{"preempts": True}, *({"rules": each} for each in PREFERENCES)])
def test_one_that_may_preempt_or_give_up_a_preference_needs_a_refused_sibling(fields):
    story = behind(queued("api-1", workload="api", **fields))
    assert planned(story.window()) == ["first"]
    assert not story.is_due()
    story.put(waiting("api-0", workload="api", **fields))
    decisions = story.window()
    placed = [key for each in decisions if each.type == "pods.placed" for key in each.pods]
    assert len(placed + planned(decisions)) == 2


def test_a_hopeless_one_is_reported_only_once_kube_scheduler_agrees():
    story = behind(queued("huge", 900_000, "huge"))
    assert [each.type for each in story.window()] == ["claim.ordered"]
    assert not story.is_due()
    story.put(waiting("huge", 900_000, "huge"))
    assert [(each.type, each.pods) for each in story.window()] == [("pods.unschedulable", ("default/huge",))]


def test_a_sold_out_claim_has_its_queued_pods_planned_again_at_once():
    story = behind(queued("second"))
    claims = ordered(story.window())
    story.unavailable = tuple(Offering(each.capacity_type, each.instance_type, each.zone) for each in claims)
    story.release(Release(story.at, tuple(each.name for each in claims), "SoldOut", "", story.unavailable))
    assert planned(story.window()) == ["first", "second"]


def test_a_pod_that_was_never_tried_earns_no_strike_and_no_second_node():
    story = behind(queued("stuck", workload="api"))
    claims = ordered(story.window())
    for claim in claims:
        story.launch(claim, initialized=True)
    story.bind("default/first", next(f"node-{each.name}" for each in claims if "default/first" in each.pods))
    story.at += PROMISE_MS
    assert story.window() == []
    assert not (story.state.ledger.strikes or story.state.ledger.targets or story.is_due())


def test_behind_a_slow_kube_scheduler_a_pod_arrives_when_it_is_queued():
    story = Story()
    pods = [queued("a"), queued("b"), queued("picky", rules=PREFERENCES[0])]
    story.put(*pods)
    story.at += 1000
    story.put(waiting("a"), waiting("b"))
    assert story.state.arrivals == 0
    story.put(queued("c"))
    assert story.state.arrivals == 1
    story.put(replace(pods[2], queued=False, waiting=True))
    assert story.state.arrivals == 2
    story.put(waiting("c"))  # It has caught up.
    assert story.state.arrivals == 3
