"""plan --consolidate on a dump, and the standing capacity in a plan."""

import json
import subprocess
import sys

import pytest
from support import manifests
from support.requests import ATOMIC, CHECK, request, template

from headrace.schemas import names
from headrace.schemas.base import InputError
from headrace.schemas.cluster import PodBudget

POOL = manifests.node_pool(
    requirements=[
        manifests.expression(names.INSTANCE_TYPE, "In", "c6a.large", "c6a.4xlarge"),
        manifests.expression(names.CAPACITY_TYPE, "In", names.ON_DEMAND),
    ],
    disruption={"consolidateAfter": "1h"},
)


def machine(name, pool="general"):
    labels = {names.NODE_POOL: pool, names.INSTANCE_TYPE: "c6a.4xlarge", names.ZONE: "us-east-1a"}
    metadata = {"labels": labels | {names.CAPACITY_TYPE: names.ON_DEMAND}}
    spec = {"nodeClassRef": manifests.CLASS_REF, "requirements": []}
    status = {"providerID": name, "conditions": [{"type": "Initialized", "status": "True"}]}
    size = {"capacity": {"cpu": "15", "memory": "28Gi", "pods": "110"}}
    return [
        manifests.manifest("v1", "Node", name, metadata, spec={"providerID": name}, status=size),
        manifests.manifest("karpenter.sh/v1", "NodeClaim", f"claim-{name}", metadata, spec=spec, status=status),
    ]


def plan(objects, *arguments):
    command = [sys.executable, "-m", "headrace", "plan", "-f", "-", *arguments]
    done = subprocess.run(command, input=json.dumps([manifests.node_class(), *objects]), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_the_moves_of_a_dump_and_their_saving():
    def filling(cpu):
        return {"containers": [manifests.container({"cpu": cpu})]}

    dump = [POOL, *machine("idle"), *machine("roomy"), *machine("kept"), manifests.pod("web", nodeName="roomy")]
    dump.append(manifests.pod("db", {"labels": {"app": "db"}}, nodeName="kept", **filling("14950m")))
    sealed = {"maxUnavailable": 0, "selector": {"matchLabels": {"app": "db"}}}
    dump.append(manifests.manifest("policy/v1", "PodDisruptionBudget", "db", spec=sealed))
    report = json.loads(plan(dump, "--consolidate", "-o", "json"))
    assert [
        (each["reason"], each["nodes"], [(new["instanceType"], new["pods"]) for new in each["replacements"]])
        for each in report["disruptions"]
    ] == [("Empty", ["idle"], []), ("Underutilized", ["roomy"], [("c6a.large", ["default/web"])])]
    assert 1.14 * 730 < report["savingPerMonth"] < 1.16 * 730
    assert f"${report['savingPerMonth']:,.2f} a month" in plan(dump, "--consolidate")
    dump[0] = POOL | {"spec": POOL["spec"] | {"disruption": {"consolidateAfter": "Never"}}}
    assert "  idle, kept, roomy: pool general has consolidateAfter: Never\n" in plan(dump, "--consolidate")


def test_a_static_pool_is_planned_with_no_pod():
    report = json.loads(plan([POOL | {"spec": POOL["spec"] | {"replicas": 2}}], "-o", "json"))
    assert [(each["instanceType"], each["pods"]) for each in report["nodeClaims"]] == [("c6a.large", [])] * 2
    assert "disruptions" not in report


def moves(objects):
    return json.loads(plan([POOL, *objects], "--consolidate", "-o", "json"))["disruptions"]


def condition(name):
    return {"status": {"conditions": [{"type": name, "status": "True"}]}}


@pytest.mark.parametrize(
    ("kind", "status", "removed"),
    [(ATOMIC, condition("Provisioned"), 1), (ATOMIC, {}, 1), (CHECK, {}, 1), (ATOMIC, condition("BookingExpired"), 3)],
)
def test_booked_room_keeps_its_nodes(kind, status, removed):
    booking = [template("rank", {"cpu": "10"}), request("job", kind, {"rank": 2}) | status]
    [move] = moves([*machine("a"), *machine("b"), *machine("c"), *booking])
    assert (move["reason"], len(move["nodes"])) == ("Empty", removed)


def test_the_nodes_launched_for_an_open_request_are_kept():
    asked = request("job", ATOMIC, {"rank": 1}) | condition("Provisioned")
    node, claim = machine("own")
    claim["metadata"]["annotations"] = {names.REQUEST_ANNOTATION: manifests.trim(asked).ticket}
    found = moves([*machine("a"), node, claim, *machine("z"), template("rank", {"cpu": "10"}), asked])
    assert [(len(each["nodes"]), "own" in each["nodes"]) for each in found] == [(1, False)]


def test_no_pod_moves_into_booked_room():
    booking = [template("rank", {"cpu": "15"}), request("job", ATOMIC, {"rank": 1}) | condition("Provisioned")]
    [move] = moves([*machine("booked"), *machine("roomy"), manifests.pod("web", nodeName="roomy"), *booking])
    assert (move["nodes"], move["existingNodes"], len(move["replacements"])) == (["roomy"], {}, 1)


@pytest.mark.parametrize("existing", [machine("a"), []], ids=["on a node", "on a new claim"])
def test_a_buffer_does_not_count_on_booked_room(existing):
    spec = {"podTemplateRef": {"name": "rank"}, "replicas": 1}
    buffer = manifests.manifest("autoscaling.x-k8s.io/v1beta1", "CapacityBuffer", "spare", spec=spec)
    objects = [POOL, *existing, template("rank", {"cpu": "10"}), request("job", ATOMIC, {"rank": 1}), buffer]
    claims = json.loads(plan(objects, "-o", "json"))["nodeClaims"]
    assert [each["instanceType"] for each in claims if not each["pods"]] == ["c6a.4xlarge"]


def budget(spec, **fields):
    spec = {"selector": {"matchLabels": {"app": "web"}}} | spec
    return manifests.manifest("policy/v1", "PodDisruptionBudget", "web", spec=spec, **fields)


def replica(name, node="a", owner="ReplicaSet", **fields):
    metadata = {"labels": {"app": "web"}} | (manifests.owned_by(owner, "web") if owner else {})
    return manifests.pod(name, metadata, nodeName=node, **fields)


def allows_eviction(objects):
    loaded = manifests.load([manifests.node_class(), POOL, *objects], pytest.fail)
    [record] = [each for each in loaded.objects if type(each) is PodBudget]
    return not record.spent


THREE = [replica(f"web-{number}") for number in range(3)]
UNREADY = replica("sick", status={"conditions": [{"type": "Ready", "status": "False"}]})


@pytest.mark.parametrize(
    ("spec", "objects", "allowed"),
    [
        ({"minAvailable": 3}, THREE, False),
        ({"minAvailable": 2}, THREE, True),
        ({"minAvailable": "67%"}, THREE, False),
        ({"minAvailable": "66%"}, THREE, True),
        ({"maxUnavailable": "1%"}, THREE, True),
        ({"maxUnavailable": 0}, THREE, False),
        ({}, THREE, False),
        ({"minAvailable": 3}, [*THREE, UNREADY, replica("waiting", ""), manifests.pod("other", nodeName="a")], False),
        (
            {"minAvailable": 3},
            [*THREE, manifests.pod("x", {"namespace": "x", "labels": {"app": "web"}}, nodeName="a")],
            False,
        ),
        ({"maxUnavailable": 1}, [*THREE, UNREADY], False),
        ({"maxUnavailable": 2}, [*THREE, UNREADY], True),
        ({"maxUnavailable": 1}, [*THREE, manifests.workload("ReplicaSet", replicas=4)], False),
        ({"minAvailable": "100%"}, [*THREE, manifests.workload("ReplicaSet", replicas=2)], True),
        ({"maxUnavailable": 1}, [replica("bare", owner="")], False),
        ({"maxUnavailable": 1}, [replica("run", owner="Job")], False),
        ({"minAvailable": 0}, [replica("bare", owner="")], True),
    ],
)
def test_a_budget_without_a_status_is_judged_by_the_pods(spec, objects, allowed):
    assert allows_eviction([budget(spec), *objects]) == allowed


@pytest.mark.parametrize(
    ("least", "fields", "allowed"),
    [
        (3, {"status": {"disruptionsAllowed": 1}}, True),
        (1, {"status": {"disruptionsAllowed": 0}}, False),
        (1, {"status": {"currentHealthy": 0, "desiredHealthy": 0, "disruptionsAllowed": 0, "expectedPods": 0}}, True),
        (1, {"metadata": {"uid": "stored"}}, False),
    ],
)
def test_the_status_of_a_budget_counts_unless_it_is_a_placeholder(least, fields, allowed):
    assert allows_eviction([budget({"minAvailable": least}, **fields), *THREE]) == allowed


@pytest.mark.parametrize(
    "spec",
    [
        {"minAvailable": "half"},
        {"minAvailable": -1},
        {"maxUnavailable": "101%"},
        {"minAvailable": 1, "maxUnavailable": 1},
    ],
)
def test_a_budget_that_kubernetes_would_refuse_is_named(spec):
    with pytest.raises(InputError, match=f"PodDisruptionBudget default/web: spec.*{next(iter(spec))}"):
        allows_eviction([budget(spec)])


def test_the_table_says_what_keeps_nodes():
    dump = [POOL, budget({"minAvailable": 4}), *(each for name in "abcde" for each in machine(name))]
    dump += [replica(f"web-{name}", name) for name in "abcd"]
    dump.append(manifests.pod("db", {"annotations": {"karpenter.sh/do-not-disrupt": "true"}}, nodeName="e"))
    assert (
        "Kept, whatever the price\n"
        "  a, b, c and 1 more: PodDisruptionBudget default/web allows no eviction of a pod now\n"
        "  e: pod default/db has karpenter.sh/do-not-disrupt\n\n"
        "No other node can be removed"
    ) in plan(dump, "--consolidate")


def test_the_table_shows_ten_reasons_and_the_report_all():
    dump = []
    for name in "abcdefghijkl":
        dump += [manifests.node_pool(name, disruption={"budgets": [{"nodes": "0"}]}), *machine(name, pool=name)]
    why = {name: f"the budgets of pool {name} allow no Empty disruptions" for name in "abcdefghijkl"}
    assert f"  j: {why['j']}\n  2 more nodes: see keptNodes" in plan(dump, "--consolidate")
    assert json.loads(plan(dump, "--consolidate", "-o", "json"))["keptNodes"] == why


def test_a_node_that_only_takes_moved_pods_is_not_listed_as_kept():
    full = manifests.pod("big", nodeName="a", containers=[manifests.container({"cpu": "14"})])
    dump = [POOL, *machine("a"), *machine("b"), full, manifests.pod("web", nodeName="b")]
    report = json.loads(plan(dump, "--consolidate", "-o", "json"))
    assert ([each["existingNodes"] for each in report["disruptions"]], report["keptNodes"]) == (
        [{"a": ["default/web"]}],
        {},
    )


def test_a_quoted_count_in_a_budget_is_read_and_mentioned():
    objects, warnings = [manifests.node_class(), POOL, *THREE], []
    quoted = manifests.load([*objects, budget({"minAvailable": "2"})], warnings.append)
    assert quoted == manifests.load([*objects, budget({"minAvailable": 2})])
    assert ["minAvailable: read as 2" in each for each in warnings] == [True]
