import msgspec
import pytest
from support.manifests import (
    PREFERRED,
    REQUIRED,
    container,
    expression,
    manifest,
    node_class,
    node_pool,
    owned_by,
    pod,
    pod_spec,
    trim,
    workload,
)

from headrace.schemas import names
from headrace.schemas.cluster import Disk
from headrace.schemas.rules import HostPort, PodSelector, Requirement, Taint

REFUSED = {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}
DELETED = {"deletionTimestamp": "2026-01-01T00:00:00Z"}


def equals(key, *values):
    return Requirement(key, "In", values)


def rules(metadata=None, **spec):
    return trim(pod(metadata=metadata, **spec)).shape.rules


@pytest.mark.parametrize(
    ("spec", "running", "reason", "counted"),
    [("1", "2", "", 2000), ("3", "2", "Deferred", 3000), ("300", "2", "Infeasible", 2000)],
)
def test_a_resize_counts_the_larger_figure_unless_it_is_infeasible(spec, running, reason, counted):
    status = {"containerStatuses": [{"name": "main", "resources": {"requests": {"cpu": running}}}]}
    status["conditions"] = [{"type": "PodResizePending", "status": "True", "reason": reason}]
    assert trim(pod(containers=[container({"cpu": spec})], status=status)).shape.requests == (("cpu", counted),)


def test_fractions_of_a_byte_are_summed_before_rounding():
    assert trim(pod(containers=[container({"memory": "1500m"})] * 2)).shape.requests == (("memory", 3),)


def test_secrets_never_reach_the_record():
    secret = container(env=[{"name": "KEY", "value": "hunter2"}], args=["hunter2"])
    records = [
        trim(pod(metadata={"annotations": {"note": "hunter2"}}, containers=[secret])),
        trim(node_class(userData="hunter2", tags={"note": "hunter2"}, kubelet={"providerID": "hunter2"})),
    ]
    assert b"hunter2" not in msgspec.json.encode(records)


@pytest.mark.parametrize(
    ("fields", "waiting"),
    [
        ({"status": REFUSED}, True),
        ({}, False),
        ({"status": REFUSED | {"nominatedNodeName": "a"}}, False),
        ({"status": REFUSED, "nodeName": "a"}, False),
        ({"status": REFUSED, "schedulingGates": [{"name": "hold"}]}, False),
        ({"status": REFUSED, "metadata": DELETED}, False),
        ({"status": REFUSED, "metadata": owned_by("DaemonSet", "logs")}, False),
        ({"status": REFUSED, "metadata": owned_by("Node", "a")}, False),
    ],
)
def test_which_pods_wait_for_a_node(fields, waiting):
    assert trim(pod(**fields)).waiting == waiting


@pytest.mark.parametrize(
    ("fields", "queued"),
    [
        ({}, True),
        ({"status": {"conditions": [{"type": "PodScheduled", "status": "False", "reason": "SchedulingGated"}]}}, True),
        ({"status": REFUSED}, False),
        ({"schedulerName": "volcano"}, False),
        ({"nodeName": "a"}, False),
        ({"schedulingGates": [{"name": "hold"}]}, False),
        ({"metadata": owned_by("DaemonSet", "logs")}, False),
    ],
)
def test_which_pods_are_in_the_queue_of_kube_scheduler(fields, queued):
    assert trim(pod(**{"schedulerName": "default-scheduler"} | fields)).queued == queued


def test_a_finished_pod_is_absent():
    assert [trim(pod(status={"phase": phase})) for phase in ("Succeeded", "Failed")] == [None, None]


def test_a_replica_set_stands_for_its_deployment():
    hashed = {"labels": {"pod-template-hash": "5d9c"}}
    assert trim(pod(metadata=owned_by("ReplicaSet", "web-5d9c") | hashed)).workload == "Deployment/web"
    assert trim(pod(metadata=owned_by("ReplicaSet", "web-5d9c"))).workload == "ReplicaSet/web-5d9c"


def test_host_ports_are_those_of_containers_and_sidecars():
    spec = {
        "containers": [
            container(ports=[{"containerPort": 80}, {"hostPort": 53, "protocol": "UDP", "hostIP": "0.0.0.0"}])
        ],
        "initContainers": [
            container(ports=[{"hostPort": 1}]),
            container(ports=[{"hostPort": 90, "hostIP": "127.0.0.1"}], restartPolicy="Always"),
        ],
    }
    explicit = {HostPort(53, "UDP"), HostPort(90, ip="127.0.0.1")}
    assert set(rules(**spec).host_ports) == explicit
    assert set(rules(hostNetwork=True, **spec).host_ports) == explicit | {HostPort(80)}


def test_node_terms_lose_aliases_and_the_terms_that_match_nothing():
    terms = [
        {},
        {"matchExpressions": [expression("size", "Gt", "large")]},
        {"matchExpressions": [expression("failure-domain.beta.kubernetes.io/zone", "In", "b", "a")]},
        {"matchFields": [expression("metadata.name", "In", "node-1")]},
    ]
    affinity = {REQUIRED: {"nodeSelectorTerms": terms}, PREFERRED: [{"weight": 1, "preference": {}}]}
    found = rules(
        affinity={"nodeAffinity": affinity}, nodeSelector={"beta.kubernetes.io/os": "linux", names.OS: "linux"}
    )
    assert found.node_terms == ((equals(names.ZONE, "a", "b"),), (equals(names.NODE_NAME_FIELD, "node-1"),))
    assert (found.node_selector, found.node_preferences) == ((equals(names.OS, "linux"),), ())

    hopeless = rules(affinity={"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": terms[:2]}}})
    assert hopeless.node_terms == ()
    assert "Gt needs exactly one integer" in hopeless.unsupported


@pytest.mark.parametrize(
    ("term", "selector"),
    [
        ({}, PodSelector(())),
        ({"namespaceSelector": {}}, PodSelector(())),
        ({"labelSelector": {}}, PodSelector((), ("default",))),
        ({"labelSelector": {}, "namespaceSelector": {}}, PodSelector((), (), ())),
        ({"labelSelector": {}, "namespaces": ["b", "a"]}, PodSelector((), ("a", "b"))),
        ({"labelSelector": {}, "matchLabelKeys": ["v", "absent"]}, PodSelector((equals("v", "2"),), ("default",))),
        (
            {"labelSelector": {}, "mismatchLabelKeys": ["v"]},
            PodSelector((Requirement("v", "NotIn", ("2",)),), ("default",)),
        ),
    ],
)
def test_the_pods_that_an_affinity_term_counts(term, selector):
    affinity = {"podAntiAffinity": {REQUIRED: [term | {"topologyKey": names.ZONE}]}}
    assert rules({"labels": {"v": "2"}}, affinity=affinity).anti_affinities[0].selector == selector


def test_what_the_api_server_merged_outlives_a_change_of_label():
    term = {
        "topologyKey": "k",
        "matchLabelKeys": ["v"],
        "labelSelector": {"matchExpressions": [expression("v", "In", "1")]},
    }
    found = rules({"uid": "u", "labels": {"v": "2"}}, affinity={"podAffinity": {REQUIRED: [term]}})
    assert found.affinities[0].selector.labels == (equals("v", "1"),)


def test_a_spread_with_an_empty_selector_counts_no_pod():
    spread = rules(topologySpreadConstraints=[{"topologyKey": "k", "maxSkew": 1, "labelSelector": {}}]).spreads[0]
    assert spread.selector == PodSelector(())


@pytest.mark.parametrize(
    "spec",
    [
        {"resourceClaims": [{"name": "gpu"}]},
        {"schedulingGroup": {"podGroupName": "gang"}},
        {"volumes": [{"name": "disk", "awsElasticBlockStore": {"volumeID": "vol-1"}}]},
    ],
)
def test_a_rule_that_we_do_not_model_is_flagged(spec):
    assert "does not support" in rules(**spec).unsupported


def test_a_daemon_has_the_tolerations_that_its_controller_adds():
    def tolerates(key, **spec):
        daemon = trim(workload("DaemonSet", pod=pod_spec(**spec)))
        return daemon.shape.rules.tolerates(Taint(f"node.kubernetes.io/{key}", "NoSchedule"))

    assert tolerates("unschedulable")
    assert tolerates("network-unavailable", hostNetwork=True)
    assert not tolerates("network-unavailable")
    assert not tolerates("not-ready")


def test_steering_leaves_no_trace_but_another_cordon_does():
    cordon = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
    taints = [{"key": key, "effect": "NoSchedule"} for key in (names.STEERING_TAINT, cordon.key)]

    def node_taints(unschedulable, **annotations):
        spec = {"taints": taints, "unschedulable": unschedulable}
        return trim(manifest("v1", "Node", "a", {"uid": "u", "annotations": annotations}, spec=spec)).taints

    assert node_taints(True, **{names.STEERING_CORDON_ANNOTATION: ""}) == ()
    assert node_taints(False) == ()
    assert node_taints(True) == (cordon,)
    assert trim(pod(tolerations=[{"key": names.STEERING_TAINT, "value": "claim"}])) == trim(pod())


def test_volumes_keep_their_host_and_take_their_zones_from_labels_too():
    on_host = {"required": {"nodeSelectorTerms": [{"matchExpressions": [expression(names.HOSTNAME, "In", "a")]}]}}
    local = trim(manifest("v1", "PersistentVolume", "v", spec={"local": {"path": "/x"}, "nodeAffinity": on_host}))
    assert (local.driver, local.node_terms) == ("", ((equals(names.HOSTNAME, "a"),),))

    labelled = {"labels": {"failure-domain.beta.kubernetes.io/zone": "a__b"}}
    in_tree = trim(manifest("v1", "PersistentVolume", "v", labelled, spec={"awsElasticBlockStore": {}}))
    assert (in_tree.driver, in_tree.node_terms) == (names.EBS_DRIVER, ((equals(names.ZONE, "a", "b"),),))


def test_a_csi_node_may_have_no_drivers_or_no_limit():
    def limits(drivers):
        return trim(manifest("storage.k8s.io/v1", "CSINode", "a", spec={"drivers": drivers})).limits

    assert limits(None) == ()
    assert limits([{"name": "efs"}, {"name": "ebs", "allocatable": {"count": 0}}]) == (("ebs", 0),)


def test_a_pool_keeps_its_annotations_and_a_limit_of_zero():
    annotations = {names.DAEMON_HEADROOM_ANNOTATION: "cpu=100m, memory=1Ki", names.NODE_COST_ANNOTATION: "0.05"}
    pool = trim(node_pool(metadata={"annotations": annotations}, limits={"cpu": 0, "nodes": "3"}))
    assert (pool.daemon_headroom, pool.node_cost_per_hour) == ((("cpu", 100), ("memory", 1024)), 0.05)
    assert pool.limits == (("cpu", 0), ("nodes", 3))


@pytest.mark.parametrize(
    ("fields", "field"),
    [
        ({"metadata": {"annotations": {names.DAEMON_HEADROOM_ANNOTATION: "cpu:1"}}}, names.DAEMON_HEADROOM_ANNOTATION),
        ({"metadata": {"annotations": {names.NODE_COST_ANNOTATION: "nan"}}}, names.NODE_COST_ANNOTATION),
        ({"labels": {names.HOSTNAME: "a"}}, "spec.template.metadata.labels"),
        ({"requirements": [expression(names.NODE_POOL, "Exists")]}, "requirements[0].key"),
        ({"requirements": [expression("a", "Near", "1")]}, "requirements[0]"),
        ({"limits": {"cpu": "1e1.5"}}, "spec.limits.cpu"),
    ],
)
def test_an_invalid_pool_says_why_and_can_launch_nothing(fields, field):
    pool = trim(node_pool(**fields))
    assert field in pool.invalid
    assert pool.limits == (("nodes", 0),)


def test_a_pool_of_another_provider_is_absent():
    assert trim(node_pool(template={"nodeClassRef": {"group": "other.io", "kind": "Class", "name": "a"}})) is None


def test_a_class_is_ready_only_when_its_status_says_so():
    def with_status(*conditions, **spec):
        status = {"subnets": [{"id": "s", "zone": "b"}], "amis": [{"id": "ami-1", "requirements": []}]}
        return trim(node_class(**spec) | {"status": status | {"conditions": conditions}})

    ready = {"type": "Ready", "status": "True"}
    disks = [{"deviceName": "/dev/xvda", "ebs": {"volumeSize": "1Gi"}}]
    good = with_status(
        ready, blockDeviceMappings=disks, kubelet={"maxPods": 9, "evictionHard": {"memory.available": "5%"}}
    )
    assert (good.not_ready, good.zones, good.kubelet.max_pods) == ("", ("b",), 9)
    assert good.disks == (Disk("/dev/xvda", 2**30),)

    failed = {"type": "SubnetsReady", "status": "False", "reason": "SubnetsNotFound"}
    assert "SubnetsNotFound" in with_status(ready | {"status": "False"}, failed).not_ready
    assert "spec.kubelet.maxPods" in with_status(ready, kubelet={"maxPods": "vcpus * 8"}).not_ready
    assert "not been resolved" in trim(node_class()).not_ready
    assert trim(manifest("karpenter.k8s.aws/v1", "EC2NodeClass", "empty")).not_ready
