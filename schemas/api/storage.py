"""Volume claims, volumes, storage classes and attach limits."""

from typing import Literal

from msgspec import field

from .. import cluster
from ..base import pairs
from ..names import ALIASES, EBS_DRIVER, REGION, ZONE
from ..rules import Term
from .meta import Api, Metadata
from .podspec import Present, StorageMetadata, VolumeClaimSpec
from .selectors import NodeSelector, node_requirement, node_terms, term_of


class VolumeClaimStatus(Api):
    phase: str = ""


class PersistentVolumeClaim(Api):
    metadata: StorageMetadata
    spec: VolumeClaimSpec = field(default_factory=VolumeClaimSpec)
    status: VolumeClaimStatus = field(default_factory=VolumeClaimStatus)


class CsiSource(Api):
    driver: str


class VolumeNodeAffinity(Api):
    required: NodeSelector | None = None


class VolumeSpec(Api):
    csi: CsiSource | None = None
    aws_elastic_block_store: Present | None = None
    node_affinity: VolumeNodeAffinity = field(default_factory=VolumeNodeAffinity)


class PersistentVolume(Api):
    metadata: Metadata
    spec: VolumeSpec = field(default_factory=VolumeSpec)


class TopologyExpression(Api):
    key: str
    values: tuple[str, ...]


class TopologyTerm(Api):
    match_label_expressions: tuple[TopologyExpression, ...] = ()


class StorageClass(Api):
    metadata: StorageMetadata
    provisioner: str
    volume_binding_mode: Literal["Immediate", "WaitForFirstConsumer"] = "Immediate"
    allowed_topologies: tuple[TopologyTerm, ...] = ()


class DriverAllocatable(Api):
    count: int | None = None


class NodeDriver(Api):
    name: str
    allocatable: DriverAllocatable = field(default_factory=DriverAllocatable)


class CSINodeSpec(Api):
    drivers: tuple[NodeDriver, ...] | None = None


class CSINode(Api):
    metadata: Metadata
    spec: CSINodeSpec = field(default_factory=CSINodeSpec)


def trim_volume_claim(claim: PersistentVolumeClaim) -> cluster.VolumeClaim:
    annotated = claim.metadata.annotations.storage_class
    return cluster.VolumeClaim(
        key=claim.metadata.key,
        volume=claim.spec.volume_name,
        storage_class=claim.spec.storage_class_name if annotated is None else annotated,
        unusable=_why_unusable(claim),
        single_pod="ReadWriteOncePod" in claim.spec.access_modes,
        node="" if claim.spec.volume_name else claim.metadata.annotations.selected_node,
        single_node=set(claim.spec.access_modes) == {"ReadWriteOnce"},
    )


def _why_unusable(claim: PersistentVolumeClaim) -> str:
    if claim.metadata.deletion_timestamp:
        return "is being deleted"
    if claim.status.phase == "Lost":
        return "has lost its volume"
    if claim.status.phase == "Pending" and claim.spec.volume_name:
        return "is not yet bound to the volume that it names"
    return ""


def trim_volume(volume: PersistentVolume) -> cluster.Volume:
    spec = volume.spec
    # kube-scheduler matches a volume's terms against the node's labels alone.
    terms = node_terms(spec.node_affinity.required, fields=False)
    if labelled := _labelled_topology(volume.metadata):
        terms = (labelled,) if terms is None else tuple(term_of(term + labelled) for term in terms)
    driver = spec.csi.driver if spec.csi else EBS_DRIVER if spec.aws_elastic_block_store else ""
    return cluster.Volume(volume.metadata.name, driver, terms, volume.metadata.deletion_timestamp is not None)


def _labelled_topology(volume: Metadata) -> Term:
    """Older volumes give their zones in a label, joined by two underscores."""
    return term_of(
        node_requirement(key, "In", value.split("__"))
        for key, value in volume.labels.items()
        if value and "kubernetes.io/" in key and ALIASES.get(key, key) in (ZONE, REGION)
    )


def trim_storage_class(storage_class: StorageClass) -> cluster.StorageClass:
    annotations = storage_class.metadata.annotations
    terms = tuple(
        term_of(node_requirement(each.key, "In", each.values) for each in term.match_label_expressions)
        for term in storage_class.allowed_topologies
        if term.match_label_expressions
    )
    return cluster.StorageClass(
        key=storage_class.metadata.name,
        driver=EBS_DRIVER if storage_class.provisioner == "kubernetes.io/aws-ebs" else storage_class.provisioner,
        waits_for_pod=storage_class.volume_binding_mode == "WaitForFirstConsumer",
        node_terms=terms if storage_class.allowed_topologies else None,
        default="true" in (annotations.default, annotations.beta_default),
    )


def trim_csi_node(node: CSINode) -> cluster.AttachLimits:
    limits = {each.name: each.allocatable.count for each in node.spec.drivers or ()}
    return cluster.AttachLimits(node.metadata.name, pairs({k: v for k, v in limits.items() if v is not None}))
