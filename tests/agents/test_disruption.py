"""Moves, with every agent and the real controllers and kube-scheduler."""

import json

from support import karpenter, manifests
from support.waiting import wait_until
from support.workers import deployment

from headrace.schemas import names
from headrace.schemas.api.drift import POOL_HASH

QUICK = {"HEADRACE_CALM_SECONDS": "2"}
ONE_AT_A_TIME = manifests.manifest(
    "policy/v1", "PodDisruptionBudget", "web", spec={"maxUnavailable": 1, "selector": {"matchLabels": {"app": "web"}}}
)


def pool(*types, name="general", **fields):
    requirements = [
        manifests.expression(names.INSTANCE_TYPE, "In", *types),
        manifests.expression(names.CAPACITY_TYPE, "In", names.ON_DEMAND),
    ]
    return manifests.node_pool(name, requirements, disruption={"budgets": [{"nodes": "100%"}]}, **fields)


def ended(cluster, reason):
    def found():
        return [each for each in cluster.decisions("disruption.ended") if each.reason == reason]

    [decision] = wait_until(found, f"the end of a move for {reason}")
    assert decision.outcome == "Done", decision.message
    return next(each for each in cluster.decisions("disruption.planned") if each.move == decision.move)


def expect_landed(cluster, planned, app):
    nodes = {each["metadata"]["name"]: each["status"].get("nodeName") for each in cluster.get("nodeclaims")}
    places = sorted(nodes[to] for to, pods in planned.places for _ in pods)
    assert sorted(each["spec"]["nodeName"] for each in cluster.expect_running(app, len(places))) == places


def is_marked(node):
    return names.MOVE_ANNOTATION in node["metadata"].get("annotations", {})


def test_a_node_is_kept_while_protected_then_repacked_replaced_for_drift_and_removed_when_empty(cluster):
    kubectl, types = cluster.sandbox.kubectl, ("c6a.large", "c6a.4xlarge")
    cluster.apply(manifests.node_class(), pool("c6a.4xlarge"), ONE_AT_A_TIME, deployment("web", 2, "1500m"))
    cluster.apply(manifests.pod("keeper", {"annotations": {names.DO_NOT_DISRUPT: "true"}}))
    cluster.run(**QUICK)
    [node] = {each["spec"]["nodeName"] for each in cluster.expect_running("web", 2)}
    cluster.apply(pool(*types))
    wait_until(lambda: "default/keeper has" in cluster.command("explain", f"node/{node}").stdout, "the reason")
    kubectl("annotate", "pod/keeper", f"{names.DO_NOT_DISRUPT}-", f"{names.SAFE_TO_EVICT}=false")
    wait_until(lambda: "keeper is not safe" in cluster.command("explain", f"node/{node}").stdout, "the other reason")
    assert not cluster.decisions("disruption.planned")

    kubectl("delete", "pod/keeper")
    planned = ended(cluster, "Underutilized")
    assert (planned.nodes, len(planned.replacements), planned.evictions) == ((node,), 2, 2)
    expect_landed(cluster, planned, "web")
    wait_until(lambda: not any(map(is_marked, cluster.get("nodes"))), "the marks to go")
    cluster.expect_all_open()

    cluster.apply(pool(*types, labels={"edition": "second"}))
    wait_until(lambda: len(cluster.get("nodes", "-l", "edition")) == len(cluster.get("nodes")) == 2, "new nodes")
    assert all(each["spec"]["nodeName"] != node for each in cluster.expect_running("web", 2))
    assert len(cluster.decisions("claim.ordered")) == 5

    kubectl("delete", "nodeclaim", cluster.get("nodeclaims")[0]["metadata"]["name"], "--wait=false")
    [planned] = wait_until(lambda: [each for each in cluster.decisions("disruption.planned") if each.observed], "word")
    wait_until(lambda: not any(each["spec"]["nodeName"] in planned.nodes for each in cluster.running("web")), "a drain")
    cluster.expect_running("web", 2)
    assert (planned.reason, len(cluster.decisions("claim.ordered"))) == ("Deleted", 6)

    kubectl("scale", "deployment/web", "--replicas=0")
    wait_until(lambda: not cluster.get("nodeclaims"), "the empty nodes to go")
    assert not cluster.aws.instances()
    assert {each.reason for each in cluster.decisions("disruption.planned")} >= {"Drifted", "Empty"}
    cluster.expect_verified()


def test_one_node_expires_one_is_repaired_and_one_stays_since_its_replacement_is_sold_out(cluster):
    kubectl, types = cluster.sandbox.kubectl, {"aged": "c6a.large", "sick": "c5.large", "stuck": "m6a.large"}
    aged = pool(types["aged"], name="aged", template={"expireAfter": "10s"})
    aged["spec"]["disruption"]["budgets"] = [{"nodes": "0"}]
    cluster.apply(manifests.node_class(), aged, *(pool(types[name], name=name) for name in ("sick", "stuck")))
    cluster.apply(*(deployment(name, 1, nodeSelector={names.NODE_POOL: name}) for name in types))
    worker = cluster.run(**QUICK, FEATURE_GATES="NodeRepair=true")
    wait_until(lambda: cluster.get("nodeclaims", "-l", f"{names.NODE_POOL}=aged"), "a claim that will expire")
    kubectl("patch", "nodepool/aged", "--type=merge", "-p", '{"spec":{"template":{"spec":{"expireAfter":"Never"}}}}')
    [sick], [stuck] = ([each["spec"]["nodeName"] for each in cluster.expect_running(n, 1)] for n in ("sick", "stuck"))

    ailment = {"type": "KernelReady", "status": "False", "lastTransitionTime": "2020-01-01T00:00:00Z"}
    kubectl("patch", "node", sick, "--subresource=status", "-p", json.dumps({"status": {"conditions": [ailment]}}))
    cluster.aws.sell_out(types["stuck"])
    cluster.apply(pool(types["stuck"], name="stuck", labels={"edition": "second"}))

    def ends():
        first = {each.reason: each for each in cluster.decisions("disruption.ended")[::-1]}
        return first.keys() >= {"Expired", "Unhealthy", "Drifted"} and first

    ends = wait_until(ends, "three moves to end")
    assert [ends[each].outcome for each in ("Expired", "Unhealthy", "Drifted")] == ["Done", "Done", "Cancelled"]
    assert (ends["Unhealthy"].nodes, ends["Drifted"].nodes) == ((sick,), (stuck,))
    gone = {sick, *ends["Expired"].nodes}
    wait_until(lambda: gone.isdisjoint(each["metadata"]["name"] for each in cluster.get("nodes")), "both nodes to go")
    for name in types:
        [pod] = cluster.expect_running(name, 1)
    assert pod["spec"]["nodeName"] == stuck
    wait_until(lambda: not any(e["spec"].get("taints") for e in cluster.get("nodes")), "the taints to be lifted")

    text = worker.metrics()
    assert 'karpenter_nodepools_allowed_disruptions{nodepool="aged",reason="Drifted"} 0.0' in text
    assert 'karpenter_voluntary_disruption_eligible_nodes{reason="drifted"}' in text


def test_an_adopted_node_is_left_as_it_is_beside_a_static_pool_and_a_buffer(cluster):
    kubectl, types = cluster.sandbox.kubectl, ("m5.large", "c6a.large")
    _, nodes = karpenter.add_nodes(cluster, adopted={})
    spare = {"spec": manifests.pod_spec(nodeSelector={names.INSTANCE_TYPE: "c6a.large", names.NODE_POOL: "general"})}
    cluster.apply(
        manifests.node_class(),
        pool(*types),
        pool("c6a.large", name="fixed", replicas=1),
        manifests.pod(
            "web", nodeName=nodes["adopted"], tolerations=[{"key": names.UNREGISTERED_TAINT, "operator": "Exists"}]
        ),
        manifests.manifest("v1", "PodTemplate", "spare", template=spare),
        manifests.manifest(
            "autoscaling.x-k8s.io/v1beta1",
            "CapacityBuffer",
            "b",
            spec={"podTemplateRef": {"name": "spare"}, "replicas": 1},
        ),
    )
    cluster.run(**QUICK)
    wait_until(lambda: len(cluster.get("nodes", "-l", names.INITIALIZED)) == 3, "a static node and a spare one")
    assert sorted(each.claim.node_pool for each in cluster.decisions("claim.ordered")) == ["fixed", "general"]

    [buffer] = wait_until(lambda: [each for each in cluster.get("capacitybuffers") if "status" in each], "a status")
    assert (buffer["status"]["replicas"], buffer["status"]["conditions"][0]["status"]) == (1, "True")

    def adopted():
        return json.loads(kubectl("get", "nodeclaim/adopted", "-o", "json"))

    wait_until(lambda: POOL_HASH in adopted()["metadata"]["annotations"], "our own hash")
    assert adopted()["metadata"]["annotations"].items() >= karpenter.HASHES.items()
    assert "Drifted" not in {each["type"] for each in adopted()["status"]["conditions"]}
    assert names.REPACK_ANNOTATION in cluster.command("explain", f"node/{nodes['adopted']}").stdout
    assert not cluster.decisions("disruption.planned")

    mark = {names.MOVE_ANNOTATION: "of-wiped-topics", names.MOVE_UNTIL_ANNOTATION: "2999-01-01T00:00:00Z"}
    shut = {
        "metadata": {"annotations": mark},
        "spec": {"taints": [{"key": names.DISRUPTED_TAINT, "effect": "NoSchedule"}]},
    }
    kubectl("patch", "node", nodes["adopted"], "-p", json.dumps(shut))
    wait_until(
        lambda: not any(is_marked(e) or e["spec"].get("taints") for e in cluster.get("nodes")), "it to be undone"
    )

    kubectl("annotate", "nodepool/general", f"{names.REPACK_ANNOTATION}=true")
    assert nodes["adopted"] in ended(cluster, "Underutilized").nodes
    cluster.expect_verified()
