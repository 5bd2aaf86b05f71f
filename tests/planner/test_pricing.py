"""Which offerings a plan picks, and which it lists beside them."""

import random
from itertools import product

import pytest
from support.records import CATALOG, A, B, C, cluster, left_out, one_of, plan, pods, pool, price

from headrace.planner.claims import claim_of
from headrace.planner.instance_types import allocatable
from headrace.planner.solve import solve
from headrace.schemas import names
from headrace.schemas.catalog import Offering
from headrace.schemas.cluster import NodeClass, Overlay, Reservation
from headrace.schemas.plan import Policy
from headrace.schemas.rules import Requirement

TYPES = {each.name: each for each in CATALOG.types}
BOTH = (names.SPOT, names.ON_DEMAND)
ANY_TYPE = tuple(TYPES)


def on_demand(name):
    return dict(TYPES[name].on_demand)[A]


@pytest.mark.parametrize("seed", range(12))
def test_a_small_window_gets_the_cheapest_bill_that_exists(seed):
    rng = random.Random(seed)
    types = ("c5.large", "c5.2xlarge", "m5.xlarge", "r5.large", "r5.2xlarge")
    sizes = [(rng.choice([0.3, 0.9, 1.7, 3]), rng.choice([0.5, 2, 5, 11])) for _ in range(6)]
    made = plan([pods(f"p{n}", 1, *size)[0] for n, size in enumerate(sizes)], pool(types=types))
    disk = made.node_claims[0].bill_per_hour - made.node_claims[0].price_per_hour
    rooms = {name: allocatable(TYPES[name], NodeClass("default"), Policy()) for name in types}

    def cost(group):
        cpu, gib = map(sum, zip(*group, strict=True))
        fitting = (name for name, room in rooms.items() if cpu * 1000 <= room["cpu"] and gib * 2**30 <= room["memory"])
        return min(map(on_demand, fitting), default=1e9) + disk

    best = min(
        sum(cost([size for size, at in zip(sizes, nodes, strict=True) if at == each]) for each in set(nodes))
        for nodes in product(*(range(n + 1) for n in range(len(sizes))))
    )
    assert sum(claim.bill_per_hour for claim in made.node_claims) == pytest.approx(best, abs=1e-5)


def test_a_cost_per_node_makes_fewer_and_larger_nodes_win():
    pending, sizes = pods("web", 3, cpu=1.5), pool(types=("c5.large", "c5.2xlarge"))
    assert len(plan(pending, sizes).node_claims) == 3
    assert len(plan(pending, sizes, node_cost_per_hour=0.1).node_claims) == 1


def test_a_busy_pod_is_kept_off_burstable_types_and_an_idle_one_is_not():
    mixed = pool(types=("t3.large", "m5.large"))
    assert plan(pods("idle", cpu=0.2), mixed).node_claims[0].instance_type == "t3.large"
    assert plan(pods("busy", cpu=1.8), mixed).node_claims[0].instance_types == ("m5.large",)


def test_a_claim_lists_the_sixty_cheapest_types_that_hold_its_pods():
    (claim,) = plan(pods("web")).node_claims
    prices = [on_demand(name) for name in claim.instance_types if A in dict(TYPES[name].on_demand)]
    assert len(claim.instance_types) == 60
    assert prices == sorted(prices)
    assert claim.price_per_hour == prices[0]


def test_metal_and_accelerators_are_launched_only_when_nothing_else_will_do():
    made = plan(pods("web", 300, cpu=3), pool(types=ANY_TYPE, capacity=BOTH))
    listed = [TYPES[name] for claim in made.node_claims for name in claim.instance_types]
    assert not any(each.metal or each.gpus or each.accelerators for each in listed)
    assert TYPES[
        plan(pods("train", extra={names.NVIDIA_GPU: 1}), pool(types=ANY_TYPE)).node_claims[0].instance_type
    ].gpus
    assert plan(pods("web"), pool(types=("m5.metal",))).node_claims[0].instance_type == "m5.metal"


def test_spot_comes_first_stays_flexible_and_is_never_dearer_than_on_demand():
    made = plan(pods("web", 400, cpu=2, gib=6), pool(capacity=BOTH))
    for claim in made.node_claims:
        assert claim.capacity_type == names.SPOT
        assert len(claim.instance_types) >= 10
        ceiling = price(plan(pods("same", cpu=2 * len(claim.pods), gib=6 * len(claim.pods))))
        offered = [cost for name in claim.instance_types for zone, cost in TYPES[name].spot if zone in claim.zones]
        assert max(offered) <= ceiling


def test_pods_fall_back_through_zones_and_then_to_on_demand():
    only = pool(types=("m5.large",), capacity=BOTH)
    gone = [Offering(names.SPOT, "m5.large", zone) for zone in (A, B, C)]
    (claim,) = plan(pods("web"), only, unavailable=gone[:2]).node_claims
    assert (claim.capacity_type, claim.zones) == (names.SPOT, (C,))
    assert plan(pods("web"), only, unavailable=gone).node_claims[0].capacity_type == names.ON_DEMAND
    everything = gone + [each._replace(capacity_type=names.ON_DEMAND) for each in gone]
    assert "sold out" in plan(pods("web"), only, unavailable=everything).unschedulable[0].reason


def test_weight_beats_price_and_price_decides_among_equals():
    cheap, dear = pool("cheap", types=("c5.large",)), pool("dear", types=("r5.large",))
    assert plan(pods("web"), cheap, dear).node_claims[0].node_pool == "cheap"
    assert plan(pods("web"), cheap, pool("dear", types=("r5.large",), weight=5)).node_claims[0].node_pool == "dear"


def test_no_choice_of_options_overshoots_a_limit():
    made = plan(pods("web", 100), pool(limits={names.CPU: 40_000}))
    assert sum(max(TYPES[name].vcpus for name in claim.instance_types) for claim in made.node_claims) <= 40
    assert left_out(made) == 62  # A node keeps a little for itself: 31 on 32 cores and 7 on 8.
    assert "cpu limit of 40" in made.unschedulable[0].reason


def test_a_limit_on_nodes_is_met_with_larger_nodes_before_any_pod_is_left_out():
    made = plan(pods("web", 6, cpu=1.5), pool(types=("c5.large", "r5.4xlarge"), limits={names.NODES: 2}))
    assert not made.unschedulable
    assert len(made.node_claims) <= 2


def test_min_values_is_strict_unless_the_policy_says_otherwise():
    picky = pool("picky", one_of(names.INSTANCE_TYPE, "m5.large", "m5.4xlarge", min_values=2))
    assert "minValues 2" in plan(pods("big", cpu=8), picky).unschedulable[0].reason
    assert plan(pods("big", cpu=8), picky, min_values_policy="BestEffort").node_claims[0].min_values_relaxed


def test_min_values_under_a_limit_finds_types_of_like_size():
    varied = Requirement(names.INSTANCE_TYPE, "Exists", (), 20)
    only = pool("varied", varied, one_of(names.ARCH, "amd64"), capacity=(names.SPOT,), limits={names.CPU: 64_000})
    made = plan(pods("web", 50, gib=3), only)
    assert not made.unschedulable
    assert all(len(claim.instance_types) >= 20 for claim in made.node_claims)
    assert sum(max(TYPES[name].vcpus for name in claim.instance_types) for claim in made.node_claims) <= 64


def test_reservations_fill_first_and_are_not_overbooked_across_pools_or_windows():
    reserving = NodeClass("default", reservations=(Reservation("cr-1", "m5.large", B, slots=3),))
    pools = {name: pool(name, capacity=(names.RESERVED, names.ON_DEMAND)) for name in ("one", "two")}
    state = cluster(reserving, *pools.values())
    reserved = []
    for window in range(2):
        made = solve(state, pods(f"web{window}", 2, cpu=1.5), Policy(), seed=str(window))
        assert not made.unschedulable
        state.put(claim_of(claim, pools[claim.node_pool]) for claim in made.node_claims)
        for claim in made.node_claims:
            state.put(pods("held", 1, cpu=1.5, node=claim.name))
        reserved += [claim for claim in made.node_claims if claim.capacity_type == names.RESERVED]
    assert [(each.reservation_id, each.instance_types, each.zones) for each in reserved] == [
        ("cr-1", ("m5.large",), (B,))
    ] * 3
    assert {each.price_per_hour for each in reserved} == {0}


def test_an_overlay_changes_the_choice_and_the_heaviest_wins():
    both, dear = pool(types=("c5.large", "r5.large")), (one_of(names.INSTANCE_TYPE, "r5.large"),)
    (claim,) = plan(pods("web"), both, Overlay("deal", dear, price_factor=0.5)).node_claims
    assert (claim.instance_types, claim.repriced) == (("r5.large", "c5.large"), True)
    assert claim.price_per_hour == pytest.approx(on_demand("r5.large") / 2)
    overruled = plan(pods("web"), both, Overlay("deal", dear, price_factor=0.5), Overlay("list", dear, 10, price=9))
    assert overruled.node_claims[0].instance_type == "c5.large"


def test_an_overlay_adds_a_resource():
    fuse = Overlay("fuse", (one_of(names.AWS + "instance-family", "m5"),), capacity=(("example.com/fuse", 2),))
    made = plan(pods("mount", 3, cpu=0.1, extra={"example.com/fuse": 1}), fuse)
    assert [claim.instance_type for claim in made.node_claims] == ["m5.large"] * 2
