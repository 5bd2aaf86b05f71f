"""Nodes and Namespaces."""

from msgspec import field

from .. import cluster
from ..base import pairs, resources
from ..names import DO_NOT_DISRUPT, MOVE_ANNOTATION, SCALE_DOWN_DISABLED, STEERING_CORDON_ANNOTATION, STEERING_TAINT
from ..quantity import Quantity
from ..rules import Effect, Taint
from .meta import Api, BriefCondition, Metadata, amounts, is_true, node_labels
from .times import milliseconds, moment

_CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
# The kubelet's, and those of EKS's node monitoring agent.
_HEALTH = (
    "Ready",
    *(f"{part}Ready" for part in ["AcceleratedHardware", "ContainerRuntime", "Kernel", "Networking", "Storage"]),
)


class NodeAnnotations(Api):
    steering_cordon: str | None = field(default=None, name=STEERING_CORDON_ANNOTATION)
    do_not_disrupt: str = field(default="", name=DO_NOT_DISRUPT)
    scale_down_disabled: str = field(default="", name=SCALE_DOWN_DISABLED)
    move: str = field(default="", name=MOVE_ANNOTATION)


class NodeMetadata(Metadata):
    annotations: NodeAnnotations = field(default_factory=NodeAnnotations)


class NodeTaint(Api):
    key: str
    effect: Effect
    value: str = ""


class NodeSpec(Api):
    provider_id: str = field(default="", name="providerID")
    taints: tuple[NodeTaint, ...] = ()
    unschedulable: bool = False


class NodeStatus(Api):
    capacity: dict[str, Quantity] = {}
    allocatable: dict[str, Quantity] = {}
    conditions: tuple[BriefCondition, ...] = ()


class Node(Api):
    metadata: NodeMetadata
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)


class Namespace(Api):
    metadata: Metadata


def trim_node(node: Node) -> cluster.Node:
    metadata, status = node.metadata, node.status
    capacity = resources(amounts(status.capacity, "status.capacity"))
    return cluster.Node(
        key=metadata.name,
        labels=node_labels(metadata.labels),
        allocatable=resources(amounts(status.allocatable, "status.allocatable")) if status.allocatable else capacity,
        capacity=capacity,
        taints=_taints(node),
        provider_id=node.spec.provider_id,
        # A Node written by hand for an offline plan needs no conditions.
        ready=is_true(status.conditions, "Ready") or not (status.conditions or metadata.uid),
        deleting=metadata.deletion_timestamp is not None,
        protected=metadata.annotations.do_not_disrupt == "true",
        move=metadata.annotations.move[:100],
        ailments=pairs(
            {
                each.type: since
                for each in status.conditions
                if each.type in _HEALTH
                and (each.status == "False" or (each.type, each.status) == ("Ready", "Unknown"))
                and (since := milliseconds(moment(each.last_transition_time)))
            }
        ),
        anchored=metadata.annotations.scale_down_disabled == "true",
    )


def _taints(node: Node) -> tuple[Taint, ...]:
    taints = {Taint(each.key, each.effect, each.value) for each in node.spec.taints if each.key != STEERING_TAINT}
    if node.metadata.uid or node.spec.unschedulable:
        # A controller mirrors spec.unschedulable in this taint a moment later, so the field is the truth.
        taints.discard(_CORDON)
    if node.spec.unschedulable and node.metadata.annotations.steering_cordon is None:
        taints.add(_CORDON)
    return tuple(sorted(taints, key=str))


def trim_namespace(namespace: Namespace) -> cluster.Namespace:
    name = namespace.metadata.name
    return cluster.Namespace(name, pairs(namespace.metadata.labels | {"kubernetes.io/metadata.name": name}))
