"""Budgets, protections and repair."""

from datetime import datetime

import pytest
from msgspec.structs import replace
from support import manifests
from support.records import cluster, node, one_of, pods, term

from headrace.planner.allowances import most_disrupted
from headrace.planner.eligibility import Survey
from headrace.planner.protection import Protection, anchor
from headrace.schemas import names
from headrace.schemas.cluster import Claim, PodBudget
from headrace.schemas.disruption import FOREVER, DisruptionRules, NodeBudget
from headrace.schemas.plan import Policy
from headrace.schemas.rules import Toleration

MINUTE = 60_000
OFFICE_HOURS = NodeBudget("0", (), "0 9 * * mon-fri", 480 * MINUTE)


@pytest.mark.parametrize(
    ("budgets", "time", "allowed"),
    [
        ([NodeBudget("10%")], "2026-03-02T12:00", 3),
        ([NodeBudget("50%"), NodeBudget("4")], "2026-03-02T12:00", 4),
        ([NodeBudget("0", ("Drifted",))], "2026-03-02T12:00", FOREVER),
        ([OFFICE_HOURS], "2026-03-02T08:59:59", FOREVER),
        ([OFFICE_HOURS], "2026-03-02T09:00", 0),
        ([OFFICE_HOURS], "2026-03-02T16:59:59", 0),
        ([OFFICE_HOURS], "2026-03-02T17:00", FOREVER),
        ([OFFICE_HOURS], "2026-03-01T12:00", FOREVER),
        ([NodeBudget("1", (), "@daily", 10 * MINUTE)], "2026-03-02T00:05", 1),
        ([NodeBudget("5", (), "61 * * * *", MINUTE)], "2026-03-02T12:00", 0),
        ([NodeBudget("many")], "2026-03-02T12:00", 0),
    ],
)
def test_the_smallest_active_budget_counts_and_an_unreadable_one_allows_nothing(budgets, time, allowed):
    at = int(datetime.fromisoformat(f"{time}+00:00").timestamp() * 1000)
    assert most_disrupted(DisruptionRules(budgets=tuple(budgets)), "Empty", 21, at) == allowed


def test_what_forbids_an_eviction():
    web, everyone = pods("web"), PodBudget("default/all")
    spent = PodBudget("default/web", (one_of("app", "web"),), spent=True)
    assert "default/web allows no eviction" in Protection([spent], 0).obstacle(web)
    assert "more than one" in Protection([replace(spent, spent=False), everyone], 0).obstacle(web)
    assert not Protection([everyone, replace(spent, key="other/web")], 0).obstacle(web)
    assert not Protection([spent], 0).obstacle(pods("db") + pods("web", tolerations=(Toleration(operator="Exists"),)))
    timed = [replace(web[0], protected_until=5)]
    assert [bool(Protection([], at).obstacle(timed)) for at in (4, 5)] == [True, False]


@pytest.mark.parametrize(
    ("value", "metadata", "is_kept"),
    [
        ("false", {}, True),
        ("on-completion", manifests.owned_by("Job", "train"), True),
        ("true", {}, False),
        ("false", manifests.owned_by("DaemonSet", "agent"), False),
        ("false", {"deletionTimestamp": "2026-03-02T12:00:00Z"}, False),
    ],
)
def test_which_pods_are_not_safe_to_evict(value, metadata, is_kept):
    pod = manifests.trim(manifests.pod(metadata=metadata | {"annotations": {names.SAFE_TO_EVICT: value}}))
    assert ("default/web is not safe to evict" in anchor(False, [pod])) == is_kept


@pytest.mark.parametrize("reason", ["Underutilized", "Drifted"])
@pytest.mark.parametrize(
    ("mode", "affinities", "is_kept"),
    [
        ("ReadWriteOnce", (), True),
        ("ReadWriteMany", (), False),
        ("ReadWriteOnce", (term(names.HOSTNAME, "web"),), False),
    ],
)
def test_pods_that_share_a_volume_of_one_node_are_not_parted(reason, mode, affinities, is_kept):
    written = manifests.manifest("v1", "PersistentVolumeClaim", "data", {"namespace": "default"})
    volume = manifests.trim(written | {"spec": {"accessModes": [mode]}})
    users = [replace(each, volumes=(volume.key,)) for each in pods("web", 2, node="n", affinities=affinities)]
    claim = Claim("c", "general", "default", provider_id="i", initialized=True, drifted="AMIDrift")
    survey = Survey(cluster(node("n", provider_id="i"), claim, volume, *users), Policy(), MINUTE, {}, {})
    why = "2 of its pods share the ReadWriteOnce claim default/data, and could be parted"
    assert survey.why_kept(survey.members["n"], reason) == (why if is_kept else "")


@pytest.mark.parametrize("value", ["true", "false"])
def test_a_node_may_disable_its_scale_down(value):
    written = manifests.manifest("v1", "Node", "n", {"annotations": {names.SCALE_DOWN_DISABLED: value}})
    assert bool(anchor(manifests.trim(written).anchored, [])) == (value == "true")


@pytest.mark.parametrize(
    ("gates", "ailing", "minutes", "repaired"),
    [(("NodeRepair",), 2, 30, 2), ((), 2, 30, 0), (("NodeRepair",), 2, 29, 0), (("NodeRepair",), 3, 30, 0)],
)
def test_repair_needs_its_gate_its_time_and_a_pool_that_is_mostly_well(gates, ailing, minutes, repaired):
    nodes = [node(f"n{n}", provider_id=str(n), ailments=(("Ready", 1),) * (n < ailing)) for n in range(10)]
    claims = [Claim(f"c{n}", "general", "default", provider_id=str(n), initialized=True) for n in range(10)]
    survey = Survey(cluster(*nodes, *claims), Policy(feature_gates=gates), 1 + minutes * MINUTE, {}, {})
    assert len(survey.unhealthy()) == repaired
