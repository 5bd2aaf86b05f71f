"""Pods land where they were planned, and every taint and cordon comes off."""

import signal
import socket

import psutil
import pytest
from support import manifests
from support.waiting import wait_until
from support.workers import deployment

from headrace.schemas import names

NEVER = "1h"
WITHOUT_STEERING = ("watcher", "catalog", "node-classes", "scheduler", "launcher", "lifecycle")


def spread(app):
    rule = {"maxSkew": 1, "topologyKey": names.ZONE, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [{**rule, "labelSelector": {"matchLabels": {"app": app}}}]}


def expect_as_planned(cluster, pods):
    nodes = {each["metadata"]["name"]: each["status"]["nodeName"] for each in cluster.get("nodeclaims")}
    planned = {pod: nodes[each.claim.name] for each in cluster.decisions("claim.ordered") for pod in each.claim.pods}
    assert {f"default/{each['metadata']['name']}": each["spec"]["nodeName"] for each in pods} == planned


def test_a_tight_plan_comes_true_beside_a_daemon_that_does_not_tolerate_the_taint(cluster):
    cluster.add_pool(("c6a.large",))
    cluster.apply(manifests.workload("DaemonSet", "agent"))
    cluster.apply(deployment("big", 6, "1100m", **spread("big")), deployment("small", 12, "350m"))
    wait_until(lambda: cluster.sandbox.kubectl("get", "pods", "-o", "json").count("Unschedulable") == 18)
    worker = cluster.run(HEADRACE_STEERING_TIMEOUT=NEVER, LOG_LEVEL="debug")
    pods = cluster.expect_running("big", 6) + cluster.expect_running("small", 12)
    cluster.expect_running("agent", 6)
    cluster.expect_all_open()

    expect_as_planned(cluster, pods)
    assert [worker.log().count(f"gate {each}") >= 6 for each in ("DAEMONS", "PLANNED", "OPEN")] == [True] * 3
    assert cluster.aws.calls()["CreateFleet"] < 6


def test_pods_that_kube_scheduler_has_not_tried_get_nodes_and_bind_there(cluster):
    services = psutil.Process(cluster.sandbox.process.pid).children(recursive=True)
    [kube_scheduler] = [each for each in services if each.is_running() and each.name() == "kube-scheduler"]
    cluster.add_pool(("c6a.large",))
    cluster.apply(deployment("first", 1, "1500m"))
    wait_until(lambda: "Unschedulable" in cluster.sandbox.kubectl("get", "pods", "-o", "json"))
    kube_scheduler.suspend()
    try:
        cluster.apply(deployment("queued", 3, "1500m", **spread("queued")))
        cluster.run(HEADRACE_STEERING_TIMEOUT=NEVER)
        wait_until(lambda: len(cluster.get("nodes", "-l", names.INITIALIZED)) == 4, "a node for every pod")
        assert [each["status"].get("conditions") for each in cluster.get("pods", "-l", "app=queued")] == [None] * 3
    finally:
        kube_scheduler.resume()
    expect_as_planned(cluster, cluster.expect_running("first", 1) + cluster.expect_running("queued", 3))
    cluster.expect_all_open()
    cluster.expect_verified()


def test_gpu_pods_do_not_wait_for_a_device_plugin_that_the_taint_keeps_out(cluster):
    plugin = manifests.pod_spec(tolerations=[{"key": names.NVIDIA_GPU, "operator": "Exists", "effect": "NoSchedule"}])
    trainer = {"containers": [manifests.container(limits={names.NVIDIA_GPU: "1"})]}
    cluster.add_pool(("g5.xlarge",))
    cluster.apply(manifests.workload("DaemonSet", "nvidia-device-plugin", plugin), deployment("train", 1, **trainer))
    cluster.run(HEADRACE_STEERING_TIMEOUT=NEVER)
    cluster.expect_running("train", 1)
    cluster.expect_all_open()
    assert len(cluster.aws.instances()) == 1


def test_a_refused_patch_leaves_the_node_open(cluster):
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["UPDATE"], "resources": ["pods"]}
    policy = {"matchConstraints": {"resourceRules": [rule]}, "validations": [{"expression": "false"}]}
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    version = "admissionregistration.k8s.io/v1"
    cluster.apply(
        manifests.manifest(version, "ValidatingAdmissionPolicy", "frozen", spec=policy),
        manifests.manifest(version, "ValidatingAdmissionPolicyBinding", "frozen", spec=binding),
    )
    cluster.add_pool()
    cluster.apply(deployment("web", 2))
    worker = cluster.run(HEADRACE_STEERING_TIMEOUT=NEVER)
    cluster.expect_running("web", 2)
    cluster.expect_all_open()
    assert "open to any pod" in worker.log()


@pytest.mark.parametrize("setting", [{"HEADRACE_STEERING_TIMEOUT": "1s"}, {"HEADRACE_STEERING": "false"}], ids=str)
def test_taints_come_off_after_a_restart_with_kafka_gone(cluster, setting):
    cluster.add_pool()
    cluster.apply(deployment("web", 1))
    worker = cluster.run(*WITHOUT_STEERING, HEADRACE_STEERING_TIMEOUT=NEVER)
    wait_until(cluster.shut_nodes, "a tainted node")
    worker.stop(signal.SIGKILL)
    assert not cluster.running("web")
    with socket.socket() as nobody:
        nobody.bind(("127.0.0.1", 0))
        cluster.run("lifecycle", HEADRACE_KAFKA=f"127.0.0.1:{nobody.getsockname()[1]}", **setting)
        cluster.expect_running("web", 1)
        cluster.expect_all_open()


def test_a_node_that_never_arrives_blocks_nobody_and_is_planned_for_in_flight(cluster):
    cluster.aws.keep_from_joining(1)
    cluster.add_pool(("c6a.large",))
    cluster.apply(deployment("first", 1, "1200m"))
    cluster.run(HEADRACE_STEERING_TIMEOUT=NEVER).wait_to_say("launched 1")
    cluster.apply(deployment("small", 1, "300m"))
    [placed] = wait_until(lambda: cluster.decisions("pods.placed"), "a promise on the claim in flight")
    wait_until(lambda: placed.claim in str(cluster.get("pods", "-l", "app=small")[0]["spec"]["tolerations"]))

    cluster.apply(deployment("second", 1, "1200m"))
    cluster.expect_running("second", 1)
    cluster.expect_running("small", 1)  # In the spare room of the node that did arrive.
    cluster.expect_all_open()
