"""Rules between pods, preferences, and nodes that exist. The random clusters check validity; these check outcomes."""

import pytest
from msgspec.structs import replace
from support.records import A, B, C, by_zone, cluster, left_out, node, one_of, plan, pods, pool, spread, term

from headrace.planner.claims import claim_of
from headrace.planner.solve import judge_pools, solve
from headrace.schemas.cluster import DaemonSet, NodeClass, StorageClass, VolumeClaim
from headrace.schemas.names import EBS_DRIVER, HOSTNAME, NODES, ZONE
from headrace.schemas.plan import Policy
from headrace.schemas.rules import HostPort, NodePreference, Requirement, Taint


def daemon(name, **fields):
    return DaemonSet(f"default/{name}", pods(name, **fields)[0].shape)


def test_a_spread_makes_up_for_the_pods_that_already_run():
    running = [node("full", cpu=3), *pods("web", 3, node="full")]
    assert by_zone(plan(pods("web", 6, spreads=(spread(ZONE, "web"),)), *running), "web") == {B: 3, C: 3}


def test_a_spread_stops_where_one_zones_limit_would_break_it():
    small = pool("a", one_of(ZONE, A), types=("m5.large",), limits={NODES: 2})
    made = plan(pods("web", 30, cpu=1.5, spreads=(spread(ZONE, "web"),)), small, pool("rest", one_of(ZONE, B, C)))
    assert by_zone(made, "web") == {A: 2, B: 3, C: 3}


def test_a_spread_on_a_label_that_the_pool_leaves_open_sets_that_label():
    made = plan(pods("web", 4, spreads=(spread("rack", "web"),)), pool("racks", one_of("rack", "1", "2")))
    assert sorted((claim.labels, len(claim.pods)) for claim in made.node_claims)[-1][0] == (("rack", "2"),)
    assert sum(len(claim.pods) for claim in made.node_claims if claim.labels == (("rack", "1"),)) == 2


def test_a_spread_counts_the_daemons_that_it_selects():
    crowd = pods("crowd", 5, node_selector=(one_of(ZONE, A),), anti_affinities=(term(HOSTNAME, "crowd"),))
    made = plan(crowd + pods("web", 1, spreads=(spread(ZONE, "agent"),)), daemon("agent", cpu=0.1, gib=0.1))
    assert not made.unschedulable
    assert A not in by_zone(made, "web")


def test_pods_that_need_different_values_of_an_open_label_never_share_a_node():
    pending = [each for n in range(5) for each in pods(f"t{n}", 2, cpu=0.1, node_selector=(one_of("team", f"t{n}"),))]
    made = plan(pending, pool("teams", Requirement("team", "Exists")))
    assert sorted((claim.labels, claim.pods) for claim in made.node_claims) == [
        ((("team", f"t{n}"),), (f"default/t{n}-0", f"default/t{n}-1")) for n in range(5)
    ]


def test_zone_anti_affinity_places_one_pod_a_zone_and_says_why_not_more():
    made = plan(pods("db", 5, anti_affinities=(term(ZONE, "db"),)))
    assert by_zone(made, "db") == {A: 1, B: 1, C: 1}
    assert "all 3 domains" in made.unschedulable[0].reason


def test_a_running_pods_anti_affinity_binds_newcomers():
    running = [node("n"), *pods("hermit", node="n", anti_affinities=(term(ZONE, "web"),))]
    made = plan(pods("web"), *running)
    assert not made.existing_nodes
    assert A not in made.node_claims[0].zones


def test_pods_follow_a_pending_pod_into_the_one_zone_that_suits_them_all():
    followers = pods("web", 4, affinities=(term(ZONE, "db"),), node_selector=(one_of(ZONE, C),))
    made = plan(followers + pods("db"))
    assert (by_zone(made, "web"), by_zone(made, "db")) == ({C: 4}, {C: 1})


@pytest.mark.parametrize("zone", [A, B, C])
@pytest.mark.parametrize(("followed", "weight"), [("web", 0), ("web", 50), ("db", 0)])
def test_pods_that_must_share_a_zone_choose_the_one_with_free_room(zone, followed, weight):
    pending = pods("db") + pods("web", 6, affinities=(term(ZONE, followed, weight),))
    slivers = [node(f"sliver-{each}", cpu=2, zone=each) for each in (A, B, C)]
    made = plan(pending, *slivers, node("idle", cpu=8, zone=zone))
    assert (made.node_claims, made.unschedulable) == ((), ())


def test_two_groups_do_not_count_on_the_same_free_room():
    pending = [pod for name in ("one", "two") for pod in pods(name, 4, affinities=(term(ZONE, name),))]
    made = plan(pending, node("b", zone=B), node("c", zone=C))
    assert (made.node_claims, made.unschedulable) == ((), ())


def test_a_little_free_room_does_not_draw_a_group_from_the_heavier_pool():
    pools = pool("heavy", one_of(ZONE, B), weight=9), pool("light")
    made = plan(pods("web", 8, affinities=(term(ZONE, "web"),)), node("small", cpu=2, zone=C), *pools)
    assert {claim.node_pool for claim in made.node_claims} == {"heavy"}


def test_a_node_is_sized_for_a_pod_and_those_that_must_sit_beside_it():
    caches = pods("cache", 3, anti_affinities=(term(HOSTNAME, "cache"),))
    made = plan(caches + pods("web", 6, cpu=3, affinities=(term(HOSTNAME, "cache"),)))
    assert [sorted(key[8:11] for key in claim.pods) for claim in made.node_claims] == [["cac", "web", "web"]] * 3


def test_affinity_to_nothing_is_explained():
    made = plan(pods("web", affinities=(term(ZONE, "db"),)))
    assert "pod affinity on topology.kubernetes.io/zone to pods with app=db" in made.unschedulable[0].reason


def test_the_reason_says_that_one_pod_must_match_every_affinity_term():
    made = plan(pods("db") + pods("cache") + pods("web", affinities=(term(ZONE, "db"), term(ZONE, "cache"))))
    assert "to pods with app=db that are also pods with app=cache: no such pod" in made.unschedulable[0].reason


def test_the_reason_names_a_spread_that_keeps_pods_from_those_they_follow():
    made = plan(pods("db") + pods("web", 3, affinities=(term(HOSTNAME, "db"),), spreads=(spread(ZONE, "web"),)))
    assert made.unschedulable[0].reason.endswith("in a domain that its topology spread allows")


def test_a_preference_holds_as_far_as_it_can_and_can_be_ignored():
    pending = pods("web", 5, cpu=0.1, gib=0.1, anti_affinities=(term(HOSTNAME, "web", weight=50),))
    assert len(plan(pending).node_claims) == 5
    assert len(plan(pending, preference_policy="Ignore").node_claims) == 1
    limited = plan(pending, pool(limits={NODES: 2}))
    assert (len(limited.node_claims), left_out(limited)) == (2, 0)


def test_the_heaviest_node_preference_that_can_be_met_wins():
    wishes = tuple(NodePreference(weight, (one_of(ZONE, zone),)) for weight, zone in ((1, A), (90, "mars"), (50, C)))
    assert plan(pods("web", node_preferences=wishes)).node_claims[0].zones == (C,)


def test_a_soft_taint_is_tolerated_only_as_a_last_resort():
    soft = pool("soft", types=("c5.large",), taints=(Taint("busy", "PreferNoSchedule"),))
    assert plan(pods("web"), soft, pool("plain", types=("r5.large",))).node_claims[0].node_pool == "plain"
    assert plan(pods("web"), soft).node_claims[0].node_pool == "soft"


def test_ports_on_different_addresses_share_a_node_but_not_with_a_wildcard():
    def listening(name, ip):
        return pods(name, cpu=0.1, gib=0.1, host_ports=(HostPort(80, ip=ip),))

    made = plan(listening("one", "127.0.0.2") + listening("two", "127.0.0.3") + listening("all", ""))
    assert sorted(claim.pods for claim in made.node_claims) == [("default/all-0",), ("default/one-0", "default/two-0")]


def test_attach_limits_cap_the_pods_of_a_node():
    pending = [replace(each, volumes=(each.key,)) for each in pods("db", 25, cpu=0.01, gib=0.01)]
    storage = [StorageClass("gp3", EBS_DRIVER, True, default=True), *(VolumeClaim(each.key) for each in pending)]
    assert len(plan(pending, pool(types=("m5.xlarge",)), *storage).node_claims) == 2


def test_headroom_for_daemons_is_left_free():
    roomy = pool(types=("m5.large", "m5.xlarge"), daemon_headroom=(("cpu", 500),))
    assert plan(pods("web", cpu=1.6), roomy).node_claims[0].instance_type == "m5.xlarge"


def test_a_daemon_that_fits_nowhere_is_reported_and_stops_nothing():
    made = plan(pods("web"), daemon("hog", cpu=5000), node("small", cpu=0.5))
    (misfit,) = made.daemon_misfits
    assert (misfit.daemon_set, misfit.nodes) == ("default/hog", ("small", made.node_claims[0].name))


def test_a_claim_that_has_not_launched_already_counts_as_room():
    general = pool(types=("m5.xlarge", "m5.2xlarge"))
    (first,) = plan(pods("web"), general).node_claims
    ordered = [general, claim_of(first, general), *pods("web", node=first.name)]
    made = plan(pods("more", 3), *ordered)
    assert [(name, len(keys)) for name, keys in made.existing_nodes] == [(first.name, 2)]
    assert len(made.node_claims) == 1


def test_the_reason_names_the_closest_pool_and_the_numbers():
    tainted = pool("tainted", taints=(Taint("gpu", "NoSchedule"),), weight=9)
    small = pool("small", types=("m5.large",))
    (big,) = pods("big", cpu=500)
    assert (
        plan([big], tainted, small).unschedulable[0].reason == "needs 500 cpu; the largest type in pool small has 1.93"
    )
    assert judge_pools(cluster(tainted, small), pods("web")[0], Policy()) == {
        "tainted": "does not tolerate taint gpu:NoSchedule of pool tainted",
        "small": "",
    }


def test_the_reason_speaks_of_the_pool_that_the_pod_asks_for_even_if_it_is_not_ready():
    waiting = [replace(pool("gpu", labels={"team": "ml"}), node_class="new"), NodeClass("new", not_ready="no subnet")]
    made = plan(pods("train", node_selector=(one_of("team", "ml"),)), pool(), *waiting)
    assert made.unschedulable[0].reason == "pool gpu waits for EC2NodeClass new: no subnet"


def test_a_cluster_that_pods_came_to_and_left_plans_like_a_new_one():
    lasting = [node("n"), *pods("web", 2, node="n")]
    passing = pods("hermit", node="n", anti_affinities=(term(HOSTNAME, "web"),), host_ports=(HostPort(80),))
    state = cluster(*lasting, *passing)
    state.remove(type(passing[0]), [each.key for each in passing])
    with state.trial():
        state.put(passing)
        state.remove(type(lasting[0]), ["n"])
    after, fresh = state.occupancy, cluster(*lasting).occupancy
    assert vars(after) | {"used": vars(after.used)} == vars(fresh) | {"used": vars(fresh.used)}
    assert solve(state, pods("web", 3), Policy()) == plan(pods("web", 3), *lasting)


def test_a_spreads_odd_pods_may_avoid_the_zone_that_other_pods_need():
    web = pods("web", 8, cpu=4, gib=4, spreads=(spread(ZONE, "web"),))
    cache = pods("cache", 8, gib=8, node_selector=(one_of(ZONE, C),))
    usual = pool(types=("c6a.4xlarge", "m5a.4xlarge", "r5a.xlarge"))
    assert by_zone(plan(web + cache, usual), "web") == {A: 3, B: 3, C: 2}
