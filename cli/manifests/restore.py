"""From records back to manifests that `plan` reads as the same records. What was trimmed away is a placeholder."""

from collections.abc import Iterable
from typing import Any

import msgspec

from ...schemas import cluster, names
from ...schemas.api.kinds import KINDS
from ...schemas.api.nodeclass import Findings
from ...schemas.api.pod import TEMPLATE_HASH
from ...schemas.rules import Taint
from .restore_pods import Json, expressions, filled, node_selector, pod_spec, quantities

_KINDS = {each.record: each for each in KINDS}
_LONG_AGO = "1970-01-01T00:00:00Z"
_ANY = [{"tags": {"karpenter.sh/discovery": "placeholder"}}]


def manifest_of(record: cluster.ClusterObject) -> Json | None:
    """None for the kinds that `plan` does not use."""
    if (fields := _fields(record)) is None:
        return None
    kind = _KINDS[type(record)]
    namespace, _, name = record.key.rpartition("/")
    going = getattr(record, "deleting", False) or getattr(record, "terminating", False)
    metadata = filled(name=name, namespace=namespace, deletionTimestamp=going and _LONG_AGO)
    metadata |= filled(**fields.pop("metadata", {}))
    return {"apiVersion": kind.api_version, "kind": kind.kind, "metadata": metadata, **filled(**fields)}


def _fields(record: cluster.ClusterObject) -> Json | None:
    match record:
        case cluster.Pod():
            return _pod(record)
        case cluster.DaemonSet(shape=shape):
            return {"spec": {"template": {"metadata": {"labels": dict(shape.labels)}, "spec": pod_spec(shape)}}}
        case cluster.Node():
            spec = filled(providerID=record.provider_id, taints=_taints(record.taints))
            status = _sizes(record) | {"conditions": [_condition("Ready", record.ready)]}
            return {"metadata": {"labels": dict(record.labels)}, "spec": spec, "status": status}
        case cluster.Claim():
            status = _sizes(record) | filled(providerID=record.provider_id)
            status["conditions"] = [_condition("Initialized", record.initialized)]
            labels = dict(record.labels) | filled(**{names.NODE_POOL: record.pool})
            metadata = {"labels": labels, "annotations": filled(**{names.REQUEST_ANNOTATION: record.request})}
            return {"metadata": metadata, "spec": _claim_spec(record), "status": status}
        case cluster.Pool():
            return _pool(record)
        case cluster.NodeClass():
            return _node_class(record)
        case cluster.Overlay():
            return {"spec": _overlay(record)}
        case cluster.Namespace():
            return {"metadata": {"labels": dict(record.labels)}}
        case cluster.VolumeClaim():
            modes = filled(ReadWriteOncePod=record.single_pod, ReadWriteOnce=record.single_node)
            spec = filled(volumeName=record.volume, accessModes=list(modes))
            spec |= {} if record.storage_class is None else {"storageClassName": record.storage_class}
            chosen = filled(**{"volume.kubernetes.io/selected-node": record.node})
            return {
                "metadata": {"annotations": chosen},
                "spec": spec,
                "status": filled(phase=record.unusable and "Lost"),
            }
        case cluster.Volume(node_terms=terms):
            affinity = terms is not None and {"required": node_selector(terms)}
            return {"spec": filled(csi=filled(driver=record.driver), nodeAffinity=affinity)}
        case cluster.StorageClass():
            return _storage_class(record)
        case cluster.AttachLimits():
            return {"spec": {"drivers": [{"name": name, "allocatable": {"count": n}} for name, n in record.limits]}}
    return None


def _pod(pod: cluster.Pod) -> Json:
    kind, _, owner = pod.workload.partition("/")
    labels = dict(pod.shape.labels)
    if kind == "Deployment" and TEMPLATE_HASH in labels:
        kind, owner = "ReplicaSet", f"{owner}-{labels[TEMPLATE_HASH]}"
    owners = owner and [{"kind": kind, "name": owner, "controller": True}]
    spec = pod_spec(pod.shape, pod.volumes) | filled(
        nodeName=pod.node, schedulingGates=[{"name": g} for g in pod.gates]
    )
    return {"metadata": {"uid": pod.uid, "labels": labels, "ownerReferences": owners}, "spec": spec}


def _pool(pool: cluster.Pool) -> Json:
    headroom = ",".join(f"{name}={amount}" for name, amount in quantities(pool.daemon_headroom).items())
    cost = pool.node_cost_per_hour is not None and str(pool.node_cost_per_hour)
    annotations = filled(**{names.DAEMON_HEADROOM_ANNOTATION: headroom, names.NODE_COST_ANNOTATION: cost})
    template = filled(metadata=filled(labels=dict(pool.labels)), spec=_claim_spec(pool))
    spec = filled(template=template, limits=quantities(pool.limits), weight=pool.weight)
    return {
        "metadata": {"annotations": annotations},
        "spec": spec | ({"replicas": pool.replicas} if pool.static else {}),
    }


def _claim_spec(record: cluster.Pool | cluster.Claim) -> Json:
    return {
        "nodeClassRef": {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": record.node_class},
        "requirements": expressions(record.requirements),
        **filled(taints=_taints(record.taints), startupTaints=_taints(record.startup_taints)),
    }


def _node_class(record: cluster.NodeClass) -> Json:
    needs, kubelet = record.needs, record.kubelet
    findings = Findings(record.reservations, record.placement_group, needs.placement_strategy, record.learned_memory)
    sizing = {k: dict(v) if isinstance(v, tuple) else v for k, v in msgspec.to_builtins(kubelet).items()}
    spec = filled(
        amiFamily=record.ami_family,
        role="placeholder",
        amiSelectorTerms=[{"name": "placeholder"}],
        subnetSelectorTerms=_ANY,
        securityGroupSelectorTerms=_ANY,
        kubelet=sizing,
        blockDeviceMappings=[_disk(each) for each in record.disks],
        instanceStorePolicy=record.raid0 and "RAID0",
        ipPrefixCount=needs.prefixes,
        connectionTracking=needs.nitro and not needs.prefixes and {"tcpEstablishedTimeout": 432_000},
        cpuOptions=needs.nested_virtualization and {"nestedVirtualization": "enabled"},
        networkInterfaces=[
            {"networkCardIndex": card, "deviceIndex": device, "interfaceType": "efa-only" if efa else "interface"}
            for card, device, efa in needs.interfaces
        ],
    )
    status = filled(
        subnets=[{"id": "placeholder", "zone": zone} for zone in record.zones or ()],
        amis=[{"id": each.id, "requirements": expressions(each.requirements)} for each in record.images or ()],
        conditions=record.not_ready and [_condition("Ready", False) | {"message": record.not_ready}],
    )
    annotations = findings != Findings() and {names.FINDINGS_ANNOTATION: msgspec.json.encode(findings).decode()}
    return {"metadata": {"annotations": annotations}, "spec": spec, "status": status}


def _disk(disk: cluster.Disk) -> Json:
    size = disk.size_bytes and (f"{disk.size_bytes >> 30}Gi" if disk.size_bytes % 2**30 == 0 else str(disk.size_bytes))
    ebs = filled(volumeSize=size, volumeType=disk.volume_type, iops=disk.iops, throughput=disk.throughput_mibps)
    return filled(deviceName=disk.device, rootVolume=disk.root, ebs=ebs)


def _overlay(overlay: cluster.Overlay) -> Json:
    share = overlay.price_factor != 1 and f"{(overlay.price_factor - 1) * 100:+.8f}%"
    return {"requirements": expressions(overlay.requirements)} | filled(
        weight=overlay.weight,
        price=overlay.price is not None and f"{overlay.price:.8f}",
        priceAdjustment=share or (overlay.price_change and f"{overlay.price_change:+.8f}"),
        capacity=quantities(overlay.capacity),
    )


def _storage_class(record: cluster.StorageClass) -> Json:
    default = record.default and {"storageclass.kubernetes.io/is-default-class": "true"}
    terms = [[{"key": each.key, "values": each.values} for each in term] for term in record.node_terms or ()]
    return {
        "metadata": {"annotations": default},
        "provisioner": record.driver,
        "volumeBindingMode": "WaitForFirstConsumer" if record.waits_for_pod else "Immediate",
        "allowedTopologies": [{"matchLabelExpressions": each} for each in terms],
    }


def _sizes(record: cluster.Node | cluster.Claim) -> dict[str, Any]:
    return filled(capacity=quantities(record.capacity), allocatable=quantities(record.allocatable))


def _taints(taints: Iterable[Taint]) -> list[Json]:
    return [filled(key=each.key, value=each.value, effect=each.effect) for each in taints]


def _condition(name: str, holds: bool) -> Json:
    return {"type": name, "status": str(holds)}
