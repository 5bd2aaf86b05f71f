"""From paths to the records that the planner takes."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from ...planner.protection import is_movable
from ...schemas import cluster
from ...schemas.api import kinds
from ...schemas.api.ec2nodeclass import EC2NodeClass
from ...schemas.api.meta import Metadata
from ...schemas.api.node import Namespace, trim_namespace
from ...schemas.api.nodeclass import trim_node_class, trim_unresolved
from ...schemas.api.nodepool import trim_node_pool
from ...schemas.api.pod import DaemonSet, trim_daemon_set
from ...schemas.base import InputError
from ..progress import working
from .admission import Admission
from .objects import Manifest, Manifests, Warn
from .pod_budgets import PodBudgets
from .pods import Pods
from .sources import read_sources

_CLASS_REF = "spec.template.spec.nodeClassRef"
_AS_LIVE = (
    kinds.NODES,
    kinds.NODE_CLAIMS,
    kinds.NAMESPACES,
    kinds.VOLUME_CLAIMS,
    kinds.VOLUMES,
    kinds.STORAGE_CLASSES,
    kinds.CSI_NODES,
    kinds.NODE_OVERLAYS,
    kinds.POD_TEMPLATES,
    kinds.PROVISIONING_REQUESTS,
    kinds.CAPACITY_BUFFERS,
)


@dataclass
class Loaded:
    node_classes: list[cluster.NodeClass]
    objects: list[cluster.ClusterObject]  # Everything else but the pending pods.
    pending: list[cluster.Pod]


def load(paths: Iterable[Path], warn: Warn) -> Loaded:
    return load_bytes(read_sources(paths), warn)


def load_bytes(files: Iterable[tuple[str, bytes]], warn: Warn) -> Loaded:
    manifests = Manifests(files, warn)
    with working("Listing the pods"):
        return _with_successors(_records(manifests, warn))


def _records(manifests: Manifests, warn: Warn) -> Loaded:
    admission = Admission(manifests)
    pods = Pods(manifests, admission)
    daemon_sets = list(_daemon_sets(manifests, admission, warn))
    objects: list[cluster.ClusterObject] = [*daemon_sets, *pods.volume_claims, *pods.others]
    for kind in _AS_LIVE:
        objects += filter(None, (each.read(kind.trim) for each in manifests.of(kind.kind)))
    budgets = PodBudgets(manifests, [*pods.pending, *pods.others])
    objects += filter(None, (each.read(budgets.trim) for each in manifests.of("PodDisruptionBudget")))
    templates = [each for each in objects if isinstance(each, cluster.Template)]
    shapes = {each.shape: each.key for group in (daemon_sets, templates, pods.others, pods.pending) for each in group}
    if "Namespace" not in manifests.kinds:
        _warn_of_namespace_selectors(shapes, warn)
    used = {each.namespace for each in shapes}
    implied = (name for name in sorted(used) if not manifests.has("Namespace", name))
    objects += (trim_namespace(Namespace(Metadata(name))) for name in implied)
    node_classes = [each.read(node_class_of) for each in manifests.of("EC2NodeClass")]
    objects += _usable_pools(manifests, warn)
    return Loaded(node_classes, objects, pods.pending)


def _warn_of_namespace_selectors(shapes: Mapping[cluster.Shape, str], warn: Warn) -> None:
    """Once, if a rule reads a label that a namespace known only by name does not have."""
    implied = {label for label, _ in trim_namespace(Namespace(Metadata())).labels}
    for shape, key in shapes.items():
        terms = (*shape.rules.affinities, *shape.rules.anti_affinities)
        if labels := {each.key for term in terms for each in term.selector.namespace_labels or ()} - implied:
            warn(f"{key} has a namespaceSelector on {min(labels)}, but there are no Namespaces to match; add them")
            return


def _with_successors(loaded: Loaded) -> Loaded:
    """A pod on a node that is being deleted will be made again, so it is planned for under its present name."""
    ending = {each.provider_id for each in loaded.objects if type(each) is cluster.Claim and each.deleting} - {""}
    nodes = (each for each in loaded.objects if type(each) is cluster.Node)
    if leaving := {each.key for each in nodes if each.deleting or each.provider_id in ending}:
        placed = (each for each in loaded.objects if type(each) is cluster.Pod and each.node in leaving)
        evicted = {each.key: each for each in placed if each.workload and is_movable(each)}
        loaded.objects = [each for each in loaded.objects if not (type(each) is cluster.Pod and each.key in evicted)]
        loaded.pending += [replace(each, node="", waiting=True) for each in evicted.values()]
    return loaded


def _daemon_sets(manifests: Manifests, admission: Admission, warn: Warn) -> Iterator[cluster.DaemonSet]:
    for manifest in manifests.of("DaemonSet"):
        daemon_set: DaemonSet = manifest.object
        template = daemon_set.spec.template
        if refusal := admission.refusal(template.spec):
            warn(f"{manifest}: {refusal}; room is kept for it all the same")
        template.spec = admission.admit(template.spec, daemon_set.metadata.namespace)
        if record := manifest.read(trim_daemon_set):
            yield record


def node_class_of(node_class: EC2NodeClass) -> cluster.NodeClass:
    """Whatever its status does not say is taken to be fine."""
    unresolved, live = trim_unresolved(node_class), trim_node_class(node_class)
    not_ready = live.not_ready if node_class.status.conditions or node_class.metadata.deletion_timestamp else ""
    return replace(unresolved, zones=live.zones or None, images=live.images or None, not_ready=not_ready)


def pools_in(manifests: Manifests, warn: Warn) -> Iterator[tuple[Manifest, cluster.Pool]]:
    for manifest in manifests.of("NodePool"):
        pool = trim_node_pool(manifest.object)
        if pool is None:
            warn(f"{manifest}: {_CLASS_REF}: not an EC2NodeClass of karpenter.k8s.aws, so the pool is left out")
        elif pool.invalid:
            raise InputError(f"{manifest}: {pool.invalid}")
        else:
            yield manifest, pool


def _usable_pools(manifests: Manifests, warn: Warn) -> list[cluster.Pool]:
    pools = []
    for manifest, pool in pools_in(manifests, warn):
        if not manifests.has("EC2NodeClass", pool.node_class):
            raise InputError(f"{manifest}: {_CLASS_REF}: EC2NodeClass {pool.node_class} is not among the manifests")
        pools.append(pool)
    if not pools:
        raise InputError("no NodePool among the manifests; add one, with its EC2NodeClass, by another -f")
    return pools
