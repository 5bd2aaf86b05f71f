"""Kubernetes objects, trimmed to what scheduling reads. Each has a `key`: its name, or NAMESPACE/NAME."""

from .base import Labels, Record, Resources
from .catalog import Needs
from .disruption import DisruptionRules
from .rules import Requirement, Rules, Taint, Term


class Shape(Record, frozen=True, cache_hash=True):
    """What the replicas of a workload share."""

    namespace: str
    labels: Labels
    requests: Resources  # Effective: init containers, sidecars, pod-level figures and overhead. Without `pods`.
    rules: Rules = Rules()


class Pod(Record, frozen=True):
    """A pod that has not finished."""

    key: str
    shape: Shape
    uid: str = ""
    workload: str = ""  # Such as "Deployment/web"; empty for a bare pod.
    node: str = ""  # The Node it is bound to. The scheduler also sets it to the Node or claim it has promised.
    waiting: bool = False  # Wants a node from us: unbound, ungated, refused by kube-scheduler, not a daemon.
    terminating: bool = False
    volumes: tuple[str, ...] = ()  # Keys of its volume claims, those of ephemeral volumes included.
    gates: tuple[str, ...] = ()
    request: str = ""  # The key of the ProvisioningRequest that it consumes. Such a pod is never `waiting`.
    protected_until: int = 0  # When its do-not-disrupt ends.
    unready: bool = False  # Its kubelet says so.
    deletion_cost: int = 0
    queued: bool = False  # Would be `waiting`, but kube-scheduler has not tried it yet.
    priority: int = 0
    anchored: bool = False  # Not safe to evict, by Cluster Autoscaler's annotation.


class DaemonSet(Record, frozen=True):
    """Its pods have the workload "DaemonSet/NAME". The shape has the tolerations that its controller adds."""

    key: str
    shape: Shape


class Node(Record, frozen=True):
    key: str
    labels: Labels
    allocatable: Resources
    capacity: Resources = ()
    taints: tuple[Taint, ...] = ()  # Without steering's. Any other cordon shows as node.kubernetes.io/unschedulable.
    provider_id: str = ""
    ready: bool = True
    deleting: bool = False
    protected: bool = False  # By do-not-disrupt.
    move: str = ""  # The move whose mark it has.
    ailments: tuple[tuple[str, int], ...] = ()  # The conditions that call for repair, and since when.
    anchored: bool = False  # By Cluster Autoscaler's scale-down-disabled.


class Claim(Record, frozen=True):
    """A NodeClaim. Until it has launched, its requirements say what it may become."""

    key: str
    pool: str
    node_class: str
    labels: Labels = ()
    requirements: tuple[Requirement, ...] = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    provider_id: str = ""
    capacity: Resources = ()
    allocatable: Resources = ()
    initialized: bool = False
    deleting: bool = False
    request: str = ""  # The ticket of the ProvisioningRequest that it was launched for.
    initialized_at: int = 0
    expires_at: int = 0  # 0 for never.
    has_deadline: bool = False  # A terminationGracePeriod, or a deadline already set, limits its drain.
    drifted: str = ""  # Why.
    drifted_at: int = 0
    adopted: bool = False  # We did not order it.
    reason: str = ""  # Why it is being deleted, if we did that.


class Pool(Record, frozen=True):
    """A NodePool whose class is an EC2NodeClass."""

    key: str
    node_class: str
    requirements: tuple[Requirement, ...] = ()
    labels: Labels = ()
    taints: tuple[Taint, ...] = ()
    startup_taints: tuple[Taint, ...] = ()
    limits: Resources = ()  # Here a zero is kept.
    weight: int = 0
    static: bool = False  # Has `replicas`, so it never grows for pods.
    deleting: bool = False
    daemon_headroom: Resources = ()
    node_cost_per_hour: float | None = None  # None leaves it to the policy.
    invalid: str = ""  # The field at fault and why. Such a pool keeps only its class, and a limit of 0 nodes.
    replicas: int = 0
    disruption: DisruptionRules = DisruptionRules()


class Disk(Record, frozen=True):
    device: str = ""
    size_bytes: int = 0  # 0 when only a snapshot gives it.
    volume_type: str = "gp3"
    iops: int = 0
    throughput_mibps: int = 0
    root: bool = False


class Kubelet(Record, frozen=True):
    max_pods: int | None = None
    pods_per_core: int = 0
    # Quantities and percentages as the user wrote them.
    kube_reserved: Labels = ()
    system_reserved: Labels = ()
    eviction_hard: Labels = ()
    eviction_soft: Labels = ()


class Image(Record, frozen=True):
    id: str
    requirements: Term = ()


class Reservation(Record, frozen=True):
    """An active capacity reservation that a node class selects."""

    id: str
    instance_type: str
    zone: str
    slots: int  # How many claims may be in it at once: its available count, plus this cluster's instances in it.
    kind: str = "default"  # Or capacity-block.
    interruptible: bool = False


class NodeClass(Record, frozen=True):
    """An EC2NodeClass, without its user data, tags, role or selectors."""

    key: str
    ami_family: str = "AL2023"
    kubelet: Kubelet = Kubelet()
    disks: tuple[Disk, ...] = ()  # Empty for the family's default.
    raid0: bool = False
    zones: tuple[str, ...] | None = None  # Of its subnets. None, offline, for every zone of the catalogue.
    images: tuple[Image, ...] | None = None  # None, offline, for an image for every type.
    not_ready: str = ""  # Why it cannot launch.
    learned_memory: Resources = ()  # By instance type, the least memory capacity that its Nodes have reported.
    reservations: tuple[Reservation, ...] = ()
    needs: Needs = Needs()
    placement_group: str = ""  # Its id.
    tenancy: str = "default"  # Not the class's own: a pool that asks for dedicated instances plans with a copy.


class Overlay(Record, frozen=True):
    """A NodeOverlay: the price that the user really pays for some offerings, and resources that they also have."""

    key: str
    requirements: Term = ()
    weight: int = 0
    price: float | None = None
    price_change: float = 0.0  # Dollars an hour.
    price_factor: float = 1.0
    capacity: Resources = ()


class Namespace(Record, frozen=True):
    key: str
    labels: Labels = ()


class VolumeClaim(Record, frozen=True):
    key: str
    volume: str = ""
    storage_class: str | None = None  # None for the default class.
    unusable: str = ""  # Such as "is being deleted".
    single_pod: bool = False  # ReadWriteOncePod: while one pod uses it, no other can be scheduled.
    node: str = ""  # The one that its volume is being made for. Until it is bound, its pods can go nowhere else.
    single_node: bool = False  # ReadWriteOnce: its pods must share a node, which kube-scheduler does not see to.


class Volume(Record, frozen=True):
    key: str
    driver: str = ""  # In-tree EBS counts as its CSI driver.
    node_terms: tuple[Term, ...] | None = None
    deleting: bool = False


class StorageClass(Record, frozen=True):
    key: str
    driver: str
    waits_for_pod: bool = False
    node_terms: tuple[Term, ...] | None = None
    default: bool = False


class AttachLimits(Record, frozen=True):
    """A CSINode: the most volumes that each driver can attach to the node of this name."""

    key: str
    limits: Resources = ()


class PodBudget(Record, frozen=True):
    """A PodDisruptionBudget."""

    key: str
    selector: Term = ()
    spent: bool = False  # It allows no eviction now.
    sealed: bool = False  # It never will.
    yields_unready: bool = False  # An unready pod may be evicted all the same.


class Buffer(Record, frozen=True):
    """A CapacityBuffer. Its pods are like a template's, or like a workload's."""

    key: str
    template: str = ""
    workload: str = ""
    replicas: int | None = None
    percentage: int | None = None
    limits: Resources = ()


class Template(Record, frozen=True):
    """A PodTemplate."""

    key: str
    shape: Shape
    volumes: tuple[str, ...] = ()


class Request(Record, frozen=True):
    """A ProvisioningRequest."""

    key: str
    provisioning_class: str
    pod_sets: tuple[tuple[str, int], ...]  # Each template's key, and how many of it.
    uid: str = ""
    created_at: int = 0
    no_retry: bool = False
    processor_instance: str = ""
    valid_seconds: int = 0
    provisioned: bool = False
    closed: bool = False  # Failed, or its booking has expired.
    answered_at: int = 0  # When Provisioned or Failed was last written.

    @property
    def size(self) -> int:
        return sum(count for _, count in self.pod_sets)

    @property
    def ticket(self) -> str:
        return ticket_of(self.key, self.uid)


def ticket_of(request: str, uid: str) -> str:
    """NAMESPACE/NAME/UID, which tells a request from a later one of the same name. Its claims are marked with it."""
    return f"{request}/{uid}" if uid else request


ClusterObject = (
    Pod
    | DaemonSet
    | Node
    | Claim
    | Pool
    | NodeClass
    | Overlay
    | Namespace
    | VolumeClaim
    | Volume
    | StorageClass
    | AttachLimits
    | Template
    | Request
    | PodBudget
    | Buffer
)
