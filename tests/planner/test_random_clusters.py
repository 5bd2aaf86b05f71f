"""Plans for random clusters, judged by a checker that shares no code with headrace.

To search further: RANDOM_CLUSTERS=5000 pytest tests/planner/test_random_clusters.py
"""

import json
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from support import manifests as build
from support.checker.plans import plan_faults
from support.random_clusters import FEATURES, HOST, VALUES, ZONE, random_cluster
from support.small_catalog import small_catalog

from headrace.schemas.plan import Policy

CATALOG = small_catalog()
CLUSTERS = int(os.environ.get("RANDOM_CLUSTERS", "150"))
# Seeds that have shown a fault.
LIMIT_WITH_MIN_VALUES = [17, 191, 363, 479, 961, 1163]
SPREAD_COUNTING_DAEMONS = [305, 408, 456, 500, 1384, 4912]
OPENING_AFFINITIES = [1968, 2946, 3725, 4032, 5393]
ALTERNATIVES_ON_OPEN_LABELS = [2355, 3784]


def faults_by_seed(seeds, **options):
    found = {}
    for seed in seeds:
        objects = random_cluster(seed, **options)
        if faults := plan_faults(objects, CATALOG, build.plan(objects, CATALOG), VALUES):
            found[seed] = faults[0]
    return found


def test_plans_for_random_clusters_are_sound_and_complete():
    assert faults_by_seed(range(CLUSTERS)) == {}


def test_plans_hold_with_every_rule_at_once():
    assert faults_by_seed(range(CLUSTERS // 10), features=FEATURES) == {}


def test_plans_hold_with_many_replicas():
    assert faults_by_seed(range(3000, 3000 + CLUSTERS // 20), scale=6) == {}


@pytest.mark.parametrize(
    "seed", LIMIT_WITH_MIN_VALUES + SPREAD_COUNTING_DAEMONS + OPENING_AFFINITIES + ALTERNATIVES_ON_OPEN_LABELS
)
def test_past_faults_stay_fixed(seed):
    assert faults_by_seed([seed]) == {}


def test_ignoring_preferences_keeps_every_required_rule():
    for seed in range(CLUSTERS // 10):
        objects = random_cluster(seed, ["preferences", "spread", "affinity", "anti-affinity", "nodes", "taints"])
        plan = build.plan(objects, CATALOG, Policy(preference_policy="Ignore"))
        assert [fault for fault in plan_faults(objects, CATALOG, plan, VALUES) if "preference" not in fault] == [], seed


_PLAN_IN_ANOTHER_ORDER = """
import json, random, sys
from headrace.cli.planning import solve_loaded
from headrace.cli.plan_report import encode_report
from headrace.schemas.catalog_file import read_catalog
from headrace.schemas.plan import Policy
from support.manifests import load

catalog, clusters = json.load(sys.stdin)
prices, plans = read_catalog(json.dumps(catalog).encode()), []
for objects in clusters:
    loaded = load(objects)
    for records in (loaded.objects, loaded.pending):
        random.Random(sys.argv[1]).shuffle(records)
    plans.append(json.loads(encode_report(solve_loaded(loaded, prices, Policy())[0].plan, prices, 0, "json")))
json.dump(plans, sys.stdout)
"""


def test_the_decision_is_the_same_in_another_order_process_and_hash_seed():
    hash_seed = "1"
    clusters = [random_cluster(seed) for seed in range(CLUSTERS // 3)]
    shuffled = [random.Random(hash_seed).sample(objects, len(objects)) for objects in clusters]
    there = subprocess.run(
        [sys.executable, "-c", _PLAN_IN_ANOTHER_ORDER, hash_seed],
        input=json.dumps([CATALOG, shuffled]),
        env=os.environ | {"PYTHONHASHSEED": hash_seed, "PYTHONPATH": str(Path(__file__).parents[1])},
        stdout=subprocess.PIPE,
        text=True,
        check=True,
    )
    plans = zip(clusters, json.loads(there.stdout), strict=True)
    assert [seed for seed, (objects, plan) in enumerate(plans) if plan != build.plan(objects, CATALOG)] == []


def _everything_on_one_node(replicas):
    claim = {"name": "one", "nodePool": "general", "capacityType": "on-demand", "labels": {}, "pricePerHour": 0.096}
    claim |= {"instanceType": "m5.large", "instanceTypes": ["m5.large"], "zone": "us-east-1a", "zones": ["us-east-1a"]}
    claim["pods"] = [f"default/web-{n}" for n in range(replicas)]
    return {"nodeClaims": [claim], "existingNodes": {}, "unschedulable": []}


_OWN = {"labelSelector": {"matchLabels": {"app": "web"}}}
_SPREAD = _OWN | {"topologyKey": ZONE, "maxSkew": 1, "minDomains": 2, "whenUnsatisfiable": "DoNotSchedule"}
_ABSENT = {"topologyKey": ZONE, "labelSelector": {"matchLabels": {"app": "absent"}}}


@pytest.mark.parametrize(
    ("pod", "pool", "complaint"),
    [
        ({"containers": [build.container({"cpu": "1"})]}, {}, "cpu: 2.0 requested of 1.93"),
        ({"containers": [build.container(ports=[{"hostPort": 80}])]}, {}, "same host port"),
        ({"nodeSelector": {ZONE: "us-east-1b"}}, {}, "does not select"),
        ({"affinity": {"podAntiAffinity": {build.REQUIRED: [_OWN | {"topologyKey": HOST}]}}}, {}, "shuns"),
        ({"affinity": {"podAffinity": {build.REQUIRED: [_ABSENT]}}}, {}, "no order"),
        ({"topologySpreadConstraints": [_SPREAD]}, {}, "no order"),
        ({}, {"template": {"taints": [{"key": "a", "effect": "NoSchedule"}]}}, "does not tolerate"),
        ({}, {"limits": {"cpu": "1"}}, "past its limit"),
        ({}, {"requirements": [build.expression(ZONE, "Exists") | {"minValues": 2}]}, "minValues"),
    ],
)
def test_the_checker_notices_a_broken_rule(pod, pool, complaint):
    def faults(pod, pool):
        web = build.workload("Deployment", pod=build.pod_spec(**pod), replicas=2)
        return plan_faults([build.node_class(), build.node_pool(**pool), web], CATALOG, _everything_on_one_node(2), {})

    assert faults({}, {}) == []
    assert complaint in faults(pod, pool)[0]


def test_the_checker_notices_a_pod_left_out_for_nothing():
    plan = _everything_on_one_node(1)
    plan["unschedulable"] = [{"pod": "default/web-1", "workload": "web", "reason": "none"}]
    objects = [build.node_class(), build.node_pool(), build.workload("Deployment", replicas=2)]
    assert "fits pool general" in plan_faults(objects, CATALOG, plan, {})[0]
