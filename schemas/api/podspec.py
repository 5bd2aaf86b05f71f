"""The fields of a pod that scheduling reads. Commands, arguments and environment are never decoded."""

from typing import Annotated, Literal

from msgspec import Meta, field

from ..names import DO_NOT_DISRUPT, SAFE_TO_EVICT
from ..quantity import Quantity
from ..rules import Effect
from .meta import Api, BriefCondition, Metadata
from .selectors import LabelSelector, NodeSelector, NodeSelectorTerm

Positive = Annotated[int, Meta(ge=1, lt=2**31)]
Count = Annotated[int, Meta(ge=0, lt=2**31)]
_Integer = Annotated[str, Meta(pattern=r"^(-?[0-9]{1,10})?$")]


class Present(Api):
    """An object of which only the presence matters."""


class ResourceRequirements(Api):
    requests: dict[str, Quantity] = {}
    limits: dict[str, Quantity] = {}


class ContainerPort(Api):
    container_port: Count = 0
    host_port: Count = 0
    protocol: Literal["", "TCP", "UDP", "SCTP"] = ""
    host_ip: str = field(default="", name="hostIP")


class Container(Api):
    name: str = ""
    resources: ResourceRequirements | None = None
    ports: tuple[ContainerPort, ...] = ()
    restart_policy: str = ""  # "Always" makes an init container a sidecar.


class PodToleration(Api):
    key: str = ""
    operator: Literal["", "Equal", "Exists", "Gt", "Lt"] = ""
    value: str = ""
    effect: Effect | Literal[""] = ""


class PreferredNodeTerm(Api):
    weight: Count
    preference: NodeSelectorTerm = field(default_factory=NodeSelectorTerm)


class NodeAffinity(Api):
    required: NodeSelector | None = field(default=None, name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredNodeTerm, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class PodAffinityTerm(Api):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class PreferredPodTerm(Api):
    weight: Positive
    pod_affinity_term: PodAffinityTerm


class PodAffinity(Api):
    required: tuple[PodAffinityTerm, ...] = field(default=(), name="requiredDuringSchedulingIgnoredDuringExecution")
    preferred: tuple[PreferredPodTerm, ...] = field(default=(), name="preferredDuringSchedulingIgnoredDuringExecution")


class Affinity(Api):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Api):
    topology_key: str
    max_skew: Positive
    when_unsatisfiable: Literal["DoNotSchedule", "ScheduleAnyway"] = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Positive = 1
    match_label_keys: tuple[str, ...] = ()
    node_affinity_policy: Literal["Honor", "Ignore"] = "Honor"
    node_taints_policy: Literal["Honor", "Ignore"] = "Ignore"


class ClaimSource(Api):
    claim_name: str


class StorageAnnotations(Api):
    storage_class: str | None = field(default=None, name="volume.beta.kubernetes.io/storage-class")
    selected_node: str = field(default="", name="volume.kubernetes.io/selected-node")
    default: str = field(default="", name="storageclass.kubernetes.io/is-default-class")
    beta_default: str = field(default="", name="storageclass.beta.kubernetes.io/is-default-class")


class StorageMetadata(Metadata):
    annotations: StorageAnnotations = field(default_factory=StorageAnnotations)


class VolumeClaimSpec(Api):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] = ()


class VolumeClaimTemplate(Api):
    metadata: StorageMetadata = field(default_factory=StorageMetadata)
    spec: VolumeClaimSpec = field(default_factory=VolumeClaimSpec)


class EphemeralSource(Api):
    volume_claim_template: VolumeClaimTemplate


class PodVolume(Api):
    name: str = ""
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: EphemeralSource | None = None
    # Disks named in the pod itself, which kube-scheduler keeps two pods of a node from sharing.
    aws_elastic_block_store: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    rbd: Present | None = None


class SchedulingGate(Api):
    name: str


class PodSpec(Api):
    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    resources: ResourceRequirements | None = None
    overhead: dict[str, Quantity] = {}
    runtime_class_name: str = ""
    node_name: str = ""
    scheduler_name: str = ""
    priority: int = 0
    node_selector: dict[str, str] = {}
    affinity: Affinity | None = None
    tolerations: tuple[PodToleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    host_network: bool = False
    volumes: tuple[PodVolume, ...] = ()
    scheduling_gates: tuple[SchedulingGate, ...] = ()
    resource_claims: tuple[Present, ...] = ()
    # Two names that Kubernetes has given to membership of a gang.
    workload_ref: Present | None = None
    scheduling_group: Present | None = None


class ContainerStatus(Api):
    name: str = ""
    resources: ResourceRequirements | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodStatus(Api):
    phase: str = ""
    start_time: str | None = None
    conditions: tuple[BriefCondition, ...] = ()
    nominated_node_name: str = ""
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    resources: ResourceRequirements | None = None
    allocated_resources: dict[str, Quantity] = {}


class PodAnnotations(Api):
    do_not_disrupt: str = field(default="", name=DO_NOT_DISRUPT)
    safe_to_evict: str = field(default="", name=SAFE_TO_EVICT)
    deletion_cost: _Integer = field(default="", name="controller.kubernetes.io/pod-deletion-cost")
    request: str = field(default="", name="autoscaling.x-k8s.io/consume-provisioning-request")
    older_request: str = field(default="", name="cluster-autoscaler.kubernetes.io/consume-provisioning-request")


class PodMetadata(Metadata):
    annotations: PodAnnotations | None = None

    @property
    def request(self) -> str:
        """The name of the ProvisioningRequest that the pod consumes."""
        return (self.annotations.request or self.annotations.older_request)[:254] if self.annotations else ""


class PodTemplate(Api):
    spec: PodSpec
    metadata: PodMetadata = field(default_factory=PodMetadata)
