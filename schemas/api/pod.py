"""Pods and DaemonSets."""

from msgspec import field
from msgspec.structs import replace

from .. import cluster
from ..base import pairs
from ..names import NODE_NAME_FIELD
from ..rules import Requirement, Toleration
from .meta import Api, FieldError, Metadata
from .podrules import rules_of
from .podspec import PodMetadata, PodSpec, PodStatus, PodTemplate
from .requests import effective_requests
from .selectors import term_of
from .times import milliseconds, protected_until

TEMPLATE_HASH = "pod-template-hash"

_KUBE_SCHEDULER = "default-scheduler"
_NO_STATUS = PodStatus()
_DAEMON_TOLERATIONS = (
    Toleration("node.kubernetes.io/not-ready", "Exists", effect="NoExecute"),
    Toleration("node.kubernetes.io/unreachable", "Exists", effect="NoExecute"),
    Toleration("node.kubernetes.io/disk-pressure", "Exists", effect="NoSchedule"),
    Toleration("node.kubernetes.io/memory-pressure", "Exists", effect="NoSchedule"),
    Toleration("node.kubernetes.io/pid-pressure", "Exists", effect="NoSchedule"),
    Toleration("node.kubernetes.io/unschedulable", "Exists", effect="NoSchedule"),
)
_HOST_NETWORK_TOLERATION = Toleration("node.kubernetes.io/network-unavailable", "Exists", effect="NoSchedule")


class Pod(Api):
    metadata: PodMetadata
    spec: PodSpec
    status: PodStatus = field(default_factory=PodStatus)


class DaemonSetSpec(Api):
    template: PodTemplate


class DaemonSet(Api):
    metadata: Metadata
    spec: DaemonSetSpec


def shape_of(spec: PodSpec, pod: Metadata, path: str, status: PodStatus = _NO_STATUS) -> cluster.Shape:
    """`path` is where the spec sits in its object, for error messages."""
    try:
        return cluster.Shape(pod.namespace, pairs(pod.labels), effective_requests(spec, status), rules_of(spec, pod))
    except FieldError as error:
        raise error.under(path) from None


def workload_of(pod: Metadata) -> str:
    for owner in pod.owner_references:
        if owner.controller or owner.kind in ("DaemonSet", "Node"):
            if owner.kind == "ReplicaSet" and owner.name.endswith(suffix := f"-{pod.labels.get(TEMPLATE_HASH)}"):
                return f"Deployment/{owner.name.removesuffix(suffix)}"
            return f"{owner.kind}/{owner.name}"
    return ""


def volume_keys(spec: PodSpec, namespace: str, pod_name: str) -> tuple[str, ...]:
    keys = set()
    for volume in spec.volumes:
        if volume.persistent_volume_claim:
            keys.add(f"{namespace}/{volume.persistent_volume_claim.claim_name}")
        elif volume.ephemeral:
            keys.add(f"{namespace}/{pod_name}-{volume.name}")
    return tuple(sorted(keys))


def needs_node(pod: Pod) -> bool:
    """Whether a new node could be what the pod lacks. A nominated pod is about to get room by preemption."""
    if pod.spec.node_name or pod.status.nominated_node_name or pod.metadata.deletion_timestamp:
        return False
    if pod.metadata.request:  # Its request gets the nodes.
        return False
    return not any(owner.kind in ("DaemonSet", "Node") for owner in pod.metadata.owner_references)


def trim_pod(pod: Pod) -> cluster.Pod | None:
    metadata, spec, status = pod.metadata, pod.spec, pod.status
    if status.phase in ("Succeeded", "Failed"):
        return None
    protection = metadata.annotations.do_not_disrupt if metadata.annotations else ""
    is_ours = needs_node(pod) and not spec.scheduling_gates
    verdict = next((each.reason for each in status.conditions if each.type == "PodScheduled"), None) if is_ours else ""
    return cluster.Pod(
        key=metadata.key,
        shape=shape_of(spec, metadata, "spec", status),
        uid=metadata.uid,
        workload=workload_of(metadata),
        node=spec.node_name,
        waiting=verdict == "Unschedulable",
        terminating=metadata.deletion_timestamp is not None,
        volumes=volume_keys(spec, metadata.namespace, metadata.name),
        gates=tuple([gate.name for gate in spec.scheduling_gates]),
        request=f"{metadata.namespace}/{metadata.request}" if metadata.request else "",
        protected_until=milliseconds(protected_until(protection, status.start_time)) if protection else 0,
        unready=not metadata.deletion_timestamp
        and any(each.type == "Ready" and each.status == "False" for each in status.conditions),
        deletion_cost=int(metadata.annotations.deletion_cost or 0) if metadata.annotations else 0,
        # The mark of a gate stays on after the gate has gone. Other schedulers may hold pods back on purpose.
        queued=verdict in (None, "SchedulingGated") and spec.scheduler_name == _KUBE_SCHEDULER,
        priority=spec.priority,
        anchored=metadata.annotations.safe_to_evict in ("false", "on-completion") if metadata.annotations else False,
    )


def trim_daemon_set(daemon_set: DaemonSet) -> cluster.DaemonSet | None:
    if daemon_set.metadata.deletion_timestamp:
        return None
    template = daemon_set.spec.template
    pod = Metadata(namespace=daemon_set.metadata.namespace, labels=template.metadata.labels)
    shape = shape_of(template.spec, pod, "spec.template.spec")
    added = (*_DAEMON_TOLERATIONS, _HOST_NETWORK_TOLERATION) if template.spec.host_network else _DAEMON_TOLERATIONS
    rules = replace(shape.rules, tolerations=tuple(dict.fromkeys(shape.rules.tolerations + added)))
    if template.spec.node_name:
        only_there = Requirement(NODE_NAME_FIELD, "In", (template.spec.node_name,))
        rules = replace(rules, node_selector=term_of((*rules.node_selector, only_there)))
    return cluster.DaemonSet(daemon_set.metadata.key, replace(shape, rules=rules))
