"""Pods that kube-scheduler has not tried yet."""

import pytest
from msgspec.structs import replace
from support.folding import PROMISE_MS, Story, ordered, queued, waiting

from headrace.schemas import names
from headrace.schemas.catalog import Offering
from headrace.schemas.cluster import Node, Pool
from headrace.schemas.events import Release
from headrace.schemas.rules import NodePreference, PodSelector, PodTerm, Requirement, Rules, Spread, Taint

EVERYONE = PodSelector((), ("default",))
# The planner would launch for these, where kube-scheduler makes do with the nodes that there are.
FUSSY = [
    Rules(node_preferences=(NodePreference(1, (Requirement(names.ZONE, "In", ("us-east-1b",)),)),)),
    Rules(anti_affinities=(PodTerm(names.HOSTNAME, EVERYONE, weight=1),)),
    Rules(spreads=(Spread(names.ZONE, EVERYONE),)),
    Rules(spreads=(Spread(names.HOSTNAME, EVERYONE),)),
]


def node(cpu, *taints):
    return Node("n", ((names.HOSTNAME, "n"), (names.ZONE, "us-east-1a")), (("cpu", cpu), ("pods", 20)), taints=taints)


def placed(decisions):
    return [key for each in decisions if each.type == "pods.placed" for key in each.pods]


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


@pytest.mark.parametrize(
    ("rules", "taints"), [*((each, ()) for each in FUSSY), (Rules(), (Taint("old", "PreferNoSchedule"),))]
)
def test_pods_that_a_node_has_room_for_are_planned_only_with_a_refused_sibling(rules, taints):
    story = behind(*(queued(f"api-{n}", 100, "api", rules) for n in range(6)))
    story.put(node(900, *taints))
    decisions = story.window()
    assert planned(decisions) + placed(decisions) == ["first"]
    assert not story.is_due()
    story.put(waiting("api-0", 100, "api", rules))
    decisions = story.window()
    assert len(planned(decisions) + placed(decisions)) == 6


def test_room_behind_a_taint_is_no_room():
    story = behind(queued("small", 100, "api"))
    story.put(node(900, Taint("system", "NoSchedule")))
    assert planned(story.window()) == ["first", "small"]


@pytest.mark.parametrize(("tenant", "priority", "is_planned"), [(0, 1, False), (-1, 0, False), (5, 5, True)])
def test_a_pod_that_could_preempt_is_left_to_do_so(tenant, priority, is_planned):
    story = behind(queued("api-0", 500, "api", priority=priority))
    story.put(node(900), replace(waiting("tenant", 900, "db", priority=tenant), node="n", waiting=False))
    assert ("api-0" in planned(story.window())) == is_planned


def test_refused_pods_come_first_under_a_limit():
    story = behind(*(queued(f"batch-{n}", 1700, "batch") for n in range(8)))
    story.put(Pool("general", "default", limits=(("cpu", 4000),)))
    assert "first" in planned(story.window())


def test_a_promised_pod_that_is_queued_again_gets_no_second_node():
    pod = queued("again", 3000, "api")
    story = behind(pod)
    story.window()
    story.put(replace(pod, queued=False), pod)
    story.at += 1000
    assert story.window() == []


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


def test_behind_late_refusals_a_pod_arrives_when_it_is_queued():
    story = Story()
    story.put(queued("a"), queued("b"), queued("bound"))
    story.at += 1000
    story.bind("default/bound", "n")
    story.put(queued("passing"))
    story.put(waiting("a"), waiting("b"))
    assert story.state.arrivals == 0
    story.put(queued("c"))
    assert story.state.arrivals == 1
    story.put(waiting("c"))  # It has caught up.
    assert story.state.arrivals == 2
