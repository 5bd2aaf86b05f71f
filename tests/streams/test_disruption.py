"""Moves from their planning to their end, in a cluster in memory."""

import asyncio
import random
from collections import Counter

import pytest
from msgspec.structs import replace
from support import manifests
from support.folding import empty_state, ordered, waiting
from support.recording import Recording
from support.records import spread
from support.world import World

from headrace.planner.protection import Protection
from headrace.schemas import events, names
from headrace.schemas.catalog import Offering
from headrace.schemas.cluster import Buffer, Claim, Node, Pod, Pool, Template
from headrace.schemas.disruption import FOREVER, VOLUNTARY, DisruptionRules, NodeBudget
from headrace.schemas.rules import Requirement, Rules
from headrace.streams.codecs import catalog_message
from headrace.streams.explain import explain
from headrace.streams.story import parse_subject

ON_DEMAND = Requirement(names.CAPACITY_TYPE, "In", (names.ON_DEMAND,))
THREE_ZONES = Requirement(names.ZONE, "In", ("us-east-1a", "us-east-1b", "us-east-1c"))


def pool(nodes="100%", replicas=None, **rules):
    disruption = DisruptionRules(budgets=(NodeBudget(nodes),), **rules)
    static = {} if replicas is None else {"static": True, "replicas": replicas}
    return Pool("general", "default", (ON_DEMAND, THREE_ZONES), disruption=disruption, **static)


def running(replicas, cpu=3500, rules=None, **settings):
    world = World(pool(**settings))
    world.scale("web", replicas, cpu, rules)
    world.run(9)
    assert all(each.node for each in world.pods())
    return world


def oversized(**settings):
    """One large node, with one small pod left on it."""
    world = World(pool(**settings))
    world.scale("big", 1, 13_000)
    world.scale("web", 1, 1000)
    world.run(9)
    [world.node] = world.all(Node)
    [world.claim] = world.all(Claim)
    world.scale("big", 0)
    return world


def types(world):
    return sorted(dict(each.labels)[names.INSTANCE_TYPE] for each in world.all(Node).values())


def until(world, kind):
    for _ in range(120):
        world.tick()
        if said := world.said(kind):
            return said[0]
    raise AssertionError(f"no {kind}")


def test_a_dear_node_is_replaced_before_it_is_drained_and_its_pod_lands_there():
    world = oversized()
    planned = until(world, "disruption.planned")
    assert (planned.reason, planned.nodes, planned.evictions) == ("Underutilized", (world.node,), 1)
    assert planned.saving_per_hour > 0.5
    until(world, "disruption.begun")
    assert world.all(Claim)[planned.replacements[0]].initialized
    world.run(60)
    assert [each.node for each in world.pods()] == [f"node-{planned.replacements[0]}"]
    assert types(world) == ["c6a.large"]
    assert [each.outcome for each in world.said("disruption.ended")] == ["Done"]


def test_empty_nodes_go_within_the_budget_and_after_consolidate_after():
    world = running(6, nodes="2", after_ms=30_000, policy="WhenEmpty")
    count = len(world.all(Node))
    assert count > 2
    world.scale("web", 0)
    world.run(29)
    assert not world.said("disruption.planned")
    world.run(60)
    assert not world.all(Node)
    assert max(len(each.nodes) for each in world.said("disruption.planned", reason="Empty")) == 2


@pytest.mark.parametrize(
    "keep",
    [
        lambda world: world.change(Node, world.node, protected=True),
        lambda world: world.change(Pod, world.pods("web")[0].key, protected_until=FOREVER),
        lambda world: world.change(Node, world.node, anchored=True),
        lambda world: world.change(Pod, world.pods("web")[0].key, anchored=True),
        lambda world: world.most_down.update(web=0),
        lambda world: world.put(pool(nodes="0")),
        lambda world: world.put(pool(policy="WhenEmpty")),
        lambda world: world.put(pool(after_ms=FOREVER)),
        lambda world: world.change(Claim, world.claim, adopted=True),
    ],
)
@pytest.mark.parametrize("is_late", [False, True])
def test_what_keeps_a_node_also_cancels_its_move_and_leaves_nothing_behind(keep, is_late):
    world = oversized()
    if is_late:
        until(world, "disruption.planned")
    keep(world)
    world.run(60)
    assert [(each.key, each.move, each.taints) for each in world.all(Node).values()] == [(world.node, "", ())]
    assert len(world.said("disruption.ended", outcome="Cancelled", nodes=(world.node,))) == is_late
    assert not world.evicted


def test_cluster_autoscalers_annotations_do_not_hold_a_drifted_node():
    world = oversized()
    world.change(Node, world.node, anchored=True)
    world.change(Pod, world.pods("web")[0].key, anchored=True)
    world.change(Claim, world.claim, drifted="AMIDrift")
    world.run(60)
    assert types(world) == ["c6a.large"]


def test_an_adopted_node_is_repacked_once_its_pool_says_so():
    world = oversized(repack_adopted=True)
    world.change(Claim, world.claim, adopted=True)
    world.run(40)
    assert types(world) == ["c6a.large"]


def test_a_move_whose_replacement_cannot_launch_is_tried_less_and_less_often():
    world = oversized()
    world.sold_out = lambda: True
    world.run(200)
    assert len(world.said("disruption.planned")) == len(world.said("disruption.ended", outcome="Cancelled")) == 4
    assert not world.evicted


class Capped(World):
    def carry_out(self, decision):
        if isinstance(decision, events.ClaimOrdered):
            self.release(events.Release(self.at, (decision.claim.name,), "PriceCapReached", "it would pass the cap"))


@pytest.mark.parametrize("wish", ["pods", "static pool", "buffer"])
def test_what_the_launcher_keeps_refusing_is_ordered_less_and_less_often(wish):
    world = Capped(pool(replicas=1 if wish == "static pool" else None))
    if wish == "buffer":
        world.put(Template("default/t", waiting("t").shape), Buffer("default/b", "default/t", replicas=1))
    world.scale("web", int(wish == "pods"))
    world.run(200)
    assert len(world.said("claim.ordered")) == len(world.said("claim.failed", reason="PriceCapReached")) <= 6
    assert world.said("claim.failed")
    assert wish != "pods" or world.said("pods.delayed")[-1].reason.endswith("(PriceCapReached): it would pass the cap")


class Pausable(World):
    paused = ""

    def cut(self):
        return replace(super().cut(), paused=self.paused, unavailable=(Offering("*", "*", "*"),) * bool(self.paused))


def test_while_launches_are_paused_pods_are_told_empty_nodes_go_and_expired_ones_stay():
    world = Pausable(pool(policy="WhenEmpty"))
    for name in ("web", "batch"):
        world.scale(name, 1, 3500)
        world.run(9)
    [kept] = (each.node.removeprefix("node-") for each in world.pods("web"))
    world.paused = "paused launches for an audit"
    world.change(Claim, kept, expires_at=world.at)
    world.scale("batch", 0)
    world.scale("big", 1, 13_000)
    world.run(40)
    assert (list(world.all(Claim)), len(world.said("claim.ordered"))) == ([kept], 2)
    assert "for an audit" in world.said("pods.unschedulable")[0].reason
    world.paused = ""
    world.run(40)
    assert kept not in world.all(Claim)
    assert [bool(each.node) for each in world.pods()] == [True, True]


@pytest.mark.parametrize(("policy", "moves"), [("AlwaysAllow", True), ("IfHealthyBudget", False)])
def test_a_budget_may_let_an_unready_pod_go(policy, moves):
    spec = {"selector": {}, "maxUnavailable": 0, "unhealthyPodEvictionPolicy": policy}
    budget = manifests.trim(
        manifests.manifest("policy/v1", "PodDisruptionBudget", "b", {"namespace": "default"}, spec=spec)
    )
    ready, unready = (
        manifests.trim(manifests.pod(status={"conditions": [{"type": "Ready", "status": each}]}))
        for each in ("True", "False")
    )
    protection = Protection([budget], 0)
    assert protection.obstacle([ready])
    assert bool(protection.obstacle([unready])) == protection.is_stuck(unready) == (not moves)


def test_marks_are_lifted_after_the_topics_were_wiped():
    world = oversized()
    until(world, "disruption.planned")
    old, world.state = world.state, empty_state()
    world.write(catalog_message(old.catalog))
    world.put(*old.seen, pool(nodes="0"))
    world.run(40)
    assert {(each.move, each.taints) for each in world.all(Node).values()} == {("", ())}


def test_a_spread_under_a_budget_of_one_moves_with_no_extra_launch():
    world = running(9, 1000, Rules(spreads=(spread(names.ZONE, "web"),)))
    world.most_down["web"], old = 1, set(world.all(Claim))
    world.tick()
    for name in old:
        world.change(Claim, name, drifted="AMIDrift")
    planned = until(world, "disruption.planned")
    world.run(40)
    assert (planned.reason, set(planned.claims)) == ("Drifted", old)
    assert set(world.all(Claim)) == set(planned.replacements)
    assert len(world.said("claim.ordered")) == len(old) + len(planned.replacements)
    assert Counter(each.node for each in world.pods()) == {f"node-{to}": len(keys) for to, keys in planned.places}


def test_the_replacement_of_an_interrupted_node_is_ordered_before_any_pod_is_evicted():
    world = running(1)
    world.most_down["web"] = 0
    world.doom(*world.all(Claim), "SpotInterruption")
    world.tick()
    [planned] = world.said("disruption.planned", reason="SpotInterruption", observed=True, evictions=1)
    world.run(30)
    world.most_down["web"] = 1
    world.run(10)
    assert list(world.all(Claim)) == list(planned.replacements)
    assert len(world.said("claim.ordered")) == 2


def test_a_replacement_that_is_interrupted_in_its_turn_is_replaced_once():
    world = running(1)
    world.most_down["web"] = 0
    world.doom(*world.all(Claim), "SpotInterruption")
    world.run(10)
    world.doom(*world.said("disruption.planned")[0].replacements, "SpotInterruption")
    world.run(10)
    assert len(world.said("claim.ordered")) == 3


def test_room_that_is_kept_on_an_interrupted_node_is_found_again_once():
    world = running(1, 1000)
    [first], world.most_down["web"] = world.all(Claim), 0
    world.scale("big", 1, 13_000)
    world.run(9)
    world.doom(first, "SpotInterruption")
    [(to, _)] = until(world, "disruption.planned").places
    world.scale("big", 0)
    world.tick()
    world.doom(to.removeprefix("node-"), "SpotInterruption")
    world.run(10)
    assert [each.claim.instance_type for each in world.said("claim.ordered")[2:]] == ["c6a.large"]


def test_expiry_ignores_budgets():
    world = running(1, nodes="0")
    [old] = world.all(Claim)
    world.change(Claim, old, expires_at=world.at + 20_000)
    planned = until(world, "disruption.planned")
    assert (planned.reason, planned.at >= world.all(Claim)[old].expires_at) == ("Expired", True)
    world.run(10)
    assert [each.node for each in world.pods()] == [f"node-{planned.replacements[0]}"]


def test_a_static_pool_follows_its_replicas_and_replaces_a_drifted_node_first():
    world = World(pool(replicas=3))
    world.run(30)
    assert len(world.all(Node)) == len(world.said("claim.ordered")) == 3
    world.change(Claim, drifted := min(world.all(Claim)), drifted="AMIDrift")
    until(world, "disruption.begun")
    assert len(world.all(Node)) == 4
    world.run(20)
    assert (len(world.all(Node)), drifted in world.all(Claim)) == (3, False)
    world.put(pool(replicas=1))
    world.run(20)
    assert (len(world.all(Node)), len(world.said("claim.ordered"))) == (1, 4)


def test_a_buffer_keeps_room_that_real_pods_may_take():
    world = World(pool(), Template("default/t", waiting("t", 3500).shape), Buffer("default/b", "default/t", replicas=2))
    world.run(40)
    assert (types(world), world.said("disruption.planned")) == (["c6a.xlarge"] * 2, [])
    world.scale("web", 1, 3500)
    world.tick()
    assert world.pods()[0].node
    world.run(30)
    assert types(world) == ["c6a.xlarge"] * 3
    world.delete(Buffer, "default/b")
    world.run(30)
    assert types(world) == ["c6a.xlarge"]


class Audited(World):
    def carry_out(self, decision):
        if isinstance(decision, events.DisruptionBegun) and decision.reason in VOLUNTARY:
            pods = [pod for name in decision.nodes for pod in self.pods(node=name)]
            assert not any(pod.protected_until for pod in pods)
            assert all(self._may_evict(pod.workload.partition("/")[2]) for pod in pods)
            assert {pod.key for pod in pods} == {key for _, keys in decision.places for key in keys}
            assert (
                sum(each.deleting and each.initialized for each in self.all(Claim).values()) + len(decision.nodes) <= 3
            )
            for name, keys in decision.places:
                needed = sum(dict(self.all(Pod)[key].shape.requests)[names.CPU] for key in keys)
                assert needed <= self._free(self.all(Node)["node-" + name.removeprefix("node-")])
        super().carry_out(decision)


@pytest.mark.parametrize("seed", range(3))
def test_scaling_and_faults_break_no_budget_strand_no_pod_and_end_in_rest(seed):
    rng, world = random.Random(seed), Audited(pool(nodes="3"), verify=True)
    workloads = {
        "web": (700, Rules(), False),
        "api": (2500, Rules(), False),
        "zonal": (1200, Rules(spreads=(spread(names.ZONE, "zonal"),)), False),
        "job": (400, Rules(), True),
    }
    for name, rest in workloads.items():
        world.scale(name, 2 if name == "job" else 10, *rest)
    world.most_down |= {"api": 1, "zonal": 2}
    world.sold_out = lambda: rng.random() < 0.1
    for _ in range(14):
        world.run(rng.choice([1, 4, 15, 30]))
        claims = [name for name, each in world.all(Claim).items() if each.initialized and not each.deleting]
        match rng.randrange(7):
            case 0 | 1 | 2 | 3:
                name = rng.choice(sorted(workloads))
                world.scale(name, rng.randrange(3 if name == "job" else 14), *workloads[name])
            case 4 if claims:
                world.doom(rng.choice(claims), "SpotInterruption")
            case 5 if claims:
                world.change(Claim, rng.choice(claims), drifted="AMIDrift")
            case 6:
                world.obeys = not world.obeys
    world.obeys, world.sold_out, world.verify = True, lambda: False, False
    world.scale("job", 0)
    world.run(250)
    said = len(world.log)
    world.run(60)
    assert world.log[said:] == []
    assert all(each.node for each in world.pods())
    assert not any(each.move or each.taints for each in world.all(Node).values())
    assert not any(each.deleting or each.drifted for each in world.all(Claim).values())
    assert not world.state.ledger.moves.moves
    assert any(reason in VOLUNTARY for _, reason in world.evicted)


def test_explain_says_why_a_node_is_kept():
    story = Recording()
    story.put(waiting("web", protected_until=FOREVER))
    [claim] = ordered(story.window())
    story.launch(claim, initialized=True)
    story.bind("default/web", node := f"node-{claim.name}")
    story.at += 60_000
    story.put(waiting("other", node="elsewhere"))
    last = asyncio.run(explain(story.source(), parse_subject(f"node/{node}"))).steps[-1]
    assert (last.heading, last.details) == (
        f"node {node} is kept",
        ("pod default/web has karpenter.sh/do-not-disrupt",),
    )
