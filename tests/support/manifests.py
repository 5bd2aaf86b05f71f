"""Builders of manifests with the dull fields filled in, and ways to load and plan them in this process."""

import json

import msgspec

from headrace.cli.manifests.load import load_bytes
from headrace.cli.plan_report import encode_report
from headrace.cli.planning import solve_loaded
from headrace.schemas.api.kinds import KINDS
from headrace.schemas.catalog_file import read_catalog
from headrace.schemas.plan import Policy

CLASS_REF = {"group": "karpenter.k8s.aws", "kind": "EC2NodeClass", "name": "default"}
_AT_REST = {"disruption": {"consolidateAfter": "Never"}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


def manifest(api_version, kind, name, metadata=None, **fields):
    return {"apiVersion": api_version, "kind": kind, "metadata": {"name": name, **(metadata or {})}, **fields}


def expression(key, operator, *values):
    return {"key": key, "operator": operator} | ({"values": list(values)} if values else {})


def node_class(name="default", **spec):
    discovery = [{"tags": {"karpenter.sh/discovery": "sandbox"}}]
    basics = {
        "role": "sandbox-node",
        "amiSelectorTerms": [{"alias": "al2023@latest"}],
        "subnetSelectorTerms": discovery,
        "securityGroupSelectorTerms": discovery,
    }
    return manifest("karpenter.k8s.aws/v1", "EC2NodeClass", name, spec=basics | spec)


def node_pool(name="general", requirements=(), labels=None, template=None, metadata=None, **spec):
    inner = {"nodeClassRef": CLASS_REF, "requirements": list(requirements), **(template or {})}
    outer = {"template": {"metadata": {"labels": labels or {}}, "spec": inner}, **_AT_REST, **spec}
    return manifest("karpenter.sh/v1", "NodePool", name, metadata, spec=outer)


def container(requests=None, limits=None, name="main", **fields):
    resources = {"requests": requests or {}, "limits": limits or {}}
    return {"name": name, "image": "registry.k8s.io/pause:3.10", "resources": resources, **fields}


def pod_spec(**fields):
    return {"containers": [container({"cpu": "100m"})], **fields}


def pod(name="web", metadata=None, status=None, **spec):
    metadata = {"namespace": "default", **(metadata or {})}
    return manifest("v1", "Pod", name, metadata, spec=pod_spec(**spec), status=status or {})


def workload(kind, name="web", pod=None, labels=None, metadata=None, status=None, **spec):
    labels = labels or {"app": name}
    spec["template"] = {"metadata": {"labels": labels}, "spec": pod or pod_spec()}
    if kind != "Job":
        spec["selector"] = {"matchLabels": labels}
    metadata = {"namespace": "default", **(metadata or {})}
    written = manifest("batch/v1" if kind == "Job" else "apps/v1", kind, name, metadata, spec=spec)
    return written | ({"status": status} if status else {})


def owned_by(kind, name):
    return {"ownerReferences": [{"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": name, "controller": True}]}


def trim(obj):
    """The record that the watcher would publish."""
    kind = next(kind for kind in KINDS if kind.kind == obj["kind"])
    return kind.trim(msgspec.json.decode(json.dumps(obj), type=kind.struct))


def load(objects, warn=print):
    return load_bytes([("in.json", json.dumps(objects).encode())], warn)


def plan(objects, catalog, policy=None):
    """What `headrace plan -o json` prints, less the time that it took."""
    prices = read_catalog(json.dumps(catalog).encode())
    solved, _ = solve_loaded(load(objects), prices, policy or Policy())
    return json.loads(encode_report(solved.plan, prices, 0, "json"))
