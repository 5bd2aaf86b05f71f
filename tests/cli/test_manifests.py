import gzip
import json
import math
import re
from io import BytesIO
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st
from kubernetes import client
from support.manifests import (
    REQUIRED,
    container,
    expression,
    load,
    manifest,
    node_class,
    node_pool,
    owned_by,
    pod,
    pod_spec,
    workload,
)
from support.random_clusters import FEATURES, random_cluster
from support.small_catalog import small_catalog

from headrace.cli.manifests import sources
from headrace.cli.manifests.fields import Review
from headrace.cli.manifests.load import load_bytes
from headrace.cli.manifests.objects import _READABLE
from headrace.cli.manifests.yaml_stream import yaml_documents
from headrace.schemas.base import InputError
from headrace.schemas.catalog_file import read_catalog
from headrace.schemas.cluster import Namespace, VolumeClaim

BASE = [node_class(), node_pool()]
OBJECTS = [*BASE, workload("Deployment", replicas=2)]
TEXT = yaml.safe_dump_all(OBJECTS)


def pending(*objects):
    return load([*BASE, *objects]).pending


def names(*objects):
    return [each.key.removeprefix("default/") for each in pending(*objects)]


def running(name, kind, owner, **metadata):
    return pod(name, owned_by(kind, owner) | {"uid": name} | metadata, nodeName="node")


def documents(text):
    return [(line, json.loads(bytes(raw))) for line, raw in yaml_documents(BytesIO(text.encode()), pytest.fail)]


@pytest.fixture
def load_text(tmp_path, monkeypatch):
    def load_text(text, warn=pytest.fail):
        Path("in.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_bytes(sources.read_sources([Path("in.yaml")]), warn)

    monkeypatch.chdir(tmp_path)
    return load_text


SPELLINGS = {
    "bom-crlf": TEXT.replace("\n", "\r\n").encode("utf-8-sig"),
    "joined-files-with-boms": "\ufeff" + TEXT.replace("---\n", "---\n\ufeff"),
    "utf-16": TEXT.encode("utf-16"),
    "empty-documents": f"---\n# nothing\n---\n{TEXT}---\n---\n{{}}\n",
    "nulls": TEXT.replace("replicas: 2", "replicas: 2\n  strategy:").replace("limits: {}", "limits:"),
    "null-namespace": TEXT.replace("namespace: default", "namespace:"),
    "whole-float": TEXT.replace("replicas: 2", "replicas: 2.0"),
    "key-repeated-alike": TEXT.replace("replicas: 2", "replicas: 2\n  replicas: 2"),
    "helm-from-a-registry": f"Pulled: example.com/chart:1\nDigest: sha256:0\n---\n# Source: chart/a.yaml\n{TEXT}",
    "json-utf-16": json.dumps({"apiVersion": "v1", "kind": "List", "items": OBJECTS}, indent="\t").encode("utf-16"),
    "json-stream": "\n".join(json.dumps(each, indent=2) for each in OBJECTS),
    "json-stream-utf-16": "\n".join(json.dumps(each) for each in OBJECTS).encode("utf-16"),
    "list": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": OBJECTS}),
    "twice": f"{TEXT}---\n{TEXT}",
}


@pytest.mark.parametrize("name", SPELLINGS)
def test_other_ways_to_write_the_same_objects(name, load_text):
    assert load_text(SPELLINGS[name]) == load(OBJECTS)


@pytest.mark.parametrize(
    ("proper", "slip", "warning"),
    [
        ("- '4'", "- 4", 'requirements[0].values[0]: read as "4", but Kubernetes needs it in quotes'),
        ("spot: 'true'", "spot: true", 'labels[spot]: read as "true"'),
        ("replicas: 2", "replicas: '2'", "spec.replicas: read as 2, but Kubernetes needs it without quotes"),
        ("replicas: 2", "replicas: 9\n  replicas: 2", "replicas is given twice, and only this one counts"),
    ],
)
def test_a_slip_with_one_meaning_is_read_and_mentioned(proper, slip, warning, load_text):
    pool = node_pool("b", [expression("karpenter.k8s.aws/instance-generation", "Gt", "4")], {"spot": "true"})
    text, warnings = yaml.safe_dump_all([*OBJECTS, pool]), []
    assert load_text(text.replace(proper, slip), warnings.append) == load_text(text)
    assert [warning in each for each in warnings] == [True]


@pytest.mark.parametrize(("first", "warned"), [(9, 1), (2, 0)])
def test_a_json_key_given_two_values_is_mentioned(first, warned, load_text):
    text, warnings = json.dumps(OBJECTS), []
    repeated = text.replace('"replicas": 2', f'"replicas": {first}, "replicas": 2')
    assert load_text(repeated, warnings.append) == load(OBJECTS)
    assert ["replicas is given twice" in each for each in warnings] == [True] * warned


def test_a_catalogue_may_be_saved_as_powershell_does(tmp_path):
    text = json.dumps(small_catalog())
    (tmp_path / "catalog.json").write_text(text, encoding="utf-16")
    assert sources.catalog_from(tmp_path / "catalog.json") == read_catalog(text.encode())


def test_folders_are_read_in_depth_and_gzip_is_unpacked(tmp_path):
    for name, data in {"a.yml": b"a", "sub/b.json.gz": gzip.compress(b"b"), ".git/c.yaml": b"c", "d.md": b"d"}.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    assert [data for _, data in sources.read_sources([tmp_path])] == [b"a", b"b"]


def test_the_size_limit_holds_after_unpacking(tmp_path, monkeypatch):
    monkeypatch.setattr(sources, "MAX_FILE_BYTES", 1000)
    (tmp_path / "a.gz").write_bytes(gzip.compress(b" " * 1001))
    with pytest.raises(InputError, match="larger than the limit"):
        sources.read_bytes(tmp_path / "a.gz")


def test_anchors_merges_and_dates_read_as_for_kubectl():
    text = "a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}\nc: [2026-01-01, 1:30, 0x10, !!str 5, '6', ~, .inf]\n80: on"
    expected = {"a": {"x": 1, "y": 2}, "b": {"x": 1, "y": 3}, "c": ["2026-01-01", "1:30", 16, "5", "6", None, ".inf"]}
    assert documents(text) == [(1, expected | {"80": True})]


_SCALARS = st.none() | st.booleans() | st.integers(-(2**63), 2**63) | st.floats().filter(math.isfinite) | st.text()
_VALUES = st.recursive(_SCALARS, lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=20)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(_VALUES, st.booleans())
def test_any_json_value_survives_yaml(value, flow):
    text = yaml.safe_dump({"once": value, "twice": value}, default_flow_style=flow)
    assert documents(text) == [(1, {"once": value, "twice": value})]


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.randoms(use_true_random=True), _VALUES)
def test_a_wrong_value_anywhere_is_refused_or_harmless(random, wrong):
    objects = json.loads(json.dumps(random_cluster(random.randrange(20), FEATURES)))
    parent, key = objects, random.randrange(len(objects))
    while isinstance(parent[key], dict | list) and parent[key] and random.random() < 0.9:
        parent = parent[key]
        key = random.choice(list(parent) if isinstance(parent, dict) else range(len(parent)))
    parent[key] = wrong
    try:
        assert load(objects).node_classes
    except InputError as error:
        assert str(error).startswith(("in.json: ", "no NodePool"))


_LAUGHS = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 9}]\n" for n in range(12))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a: [1\nb: 2", "line 2, column 2: broken YAML"),
        ("a: 1\n# é\n".encode("cp1252"), "line 2: not plain text in UTF-8 or UTF-16"),
        ("a:\n\tb: 1", "line 2, column 1: broken YAML or JSON: found a tab"),
        (f"```yaml\n{TEXT}```", "found a Markdown fence"),
        (TEXT.replace(": ", ":\xa0"), "found a no-break space"),
        (TEXT.replace("replicas: ", "replicas:\xa0"), "found a no-break space"),
        (f"{{{{- if .Values.enabled }}}}\n{TEXT}", "template that has not been rendered"),
        (json.dumps(OBJECTS)[:-9], "broken JSON: the file ends too early"),
        (TEXT.replace("app: web", "app: 1.10"), "put the value in quotes"),
        (TEXT.replace("app: web", "app: 010"), "put the value in quotes"),
        ("just text", "line 1: not a Kubernetes object, but plain text"),
        ("name: a", "line 1: not a Kubernetes object: it has no kind"),
        ("kind: {{ .Values.kind }}", "template that has not been rendered"),
        (TEXT.replace("---\n", ""), "put a line of --- between objects"),
        ("a: " + "[" * 200, "limit of 100 levels"),
        ("[" * 100_000 + "]" * 100_000, "nested too deeply"),
        (_LAUGHS, "aliases expand past the limit"),
        ("a: &a [*a]", "no finished anchor"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_bad_text_names_the_file_and_the_cause(text, message, load_text):
    with pytest.raises(InputError) as error:
        load_text(text)
    assert str(error.value).startswith("in.yaml: ")
    assert message in str(error.value)


def _requiring(*expressions):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [{"matchExpressions": expressions}]}}}


@pytest.mark.parametrize(
    ("obj", "message"),
    [
        (
            workload("Deployment", pod={"containers": [container({"memory": "1GB"})]}),
            "Deployment default/web: spec.template.spec.containers[0].resources.requests.memory: '1GB' is not a",
        ),
        (pod(containers=[container({"cpu": -1})]), "requests.cpu: -1 is negative"),
        (pod(affinity=_requiring(expression("a", "Near"))), "matchExpressions[0].operator: unknown value 'Near'"),
        (pod(affinity=_requiring(expression("a", "In"))), "matchExpressions[0]: In needs at least one value"),
        (workload("Deployment") | {"kind": "deployment"}, "kind: unknown in apps/v1; did you mean Deployment?"),
        (node_class("b") | {"apiVersion": "karpenter.k8.aws/v1"}, "use karpenter.k8s.aws/v1"),
        (node_pool("b", limits={"cpus": 10}), "spec.limits.cpus: unknown resource; did you mean cpu?"),
        (workload("Deployment", replicas=-1), "spec.replicas"),
        (workload("Deployment", replicas=10**9), "limit of 1,000,000"),
        (workload("Deployment") | {"apiVersion": "extensions/v1beta1"}, "use apps/v1"),
        (manifest("karpenter.sh/v1alpha5", "Provisioner", "old"), "replaced by NodePool"),
        (manifest("karpenter.k8s.aws/v1alpha1", "AWSNodeTemplate", "old"), "replaced by EC2NodeClass"),
        (node_pool(weight=5), "NodePool general: conflicts with the NodePool of the same name in in.json"),
        (node_pool("b", limit={}), "NodePool b: spec.limit: unknown field; did you mean limits?"),
        (node_pool("b", [expression("a", "Near")]), "requirements[0].operator: unknown value 'Near'; use one of In"),
        (node_pool("b", [expression("karpenter.k8s.aws/instance-famly", "Exists")]), "instance-family?"),
        (node_pool("b", weight=0), "spec.weight: must be at least 1"),
        (node_class("b", kubelet={"maxpods": 9}), "spec.kubelet.maxpods: unknown field; did you mean maxPods?"),
        (node_class("b", kubelet={"kubeReserved": {"cpu": "x"}}), "EC2NodeClass b: spec.kubelet.kubeReserved.cpu"),
        (node_class("b", amiSelectorTerms=[{"id": "ami-1"}]), "spec.amiFamily"),
    ],
)
def test_a_bad_object_is_named_with_its_field(obj, message):
    with pytest.raises(InputError) as error:
        pending(obj)
    assert str(error.value).startswith("in.json: ")
    assert message in str(error.value)


def test_a_plan_needs_a_pool_and_its_class():
    with pytest.raises(InputError, match="no NodePool"):
        load([node_class()])
    with pytest.raises(InputError, match=r"NodePool general: .*EC2NodeClass default is not among"):
        load([node_pool()])


@pytest.mark.parametrize(
    ("obj", "warning"),
    [
        (manifest("autoscaling.x-k8s.io/v1", "Forecast", "later"), "not supported"),
        (workload("Rollout") | {"apiVersion": "argoproj.io/v1alpha1"}, "cannot expand this kind"),
        (node_pool("b", addedLater=1), "spec.addedLater: unknown field, ignored"),
        (pod(nodeSelecter={}), "did you mean nodeSelector?"),
        (workload("Deployment", tolerations=[]), "spec.tolerations: unknown field, ignored; is it indented rightly?"),
        (workload("Deployment", metadata={"uid": "edited-dump"}, replica=2), "did you mean replicas?"),
        (pod(containers=[{"name": "a", "resources": {"cpu": 1}}]), "containers[0].resources.cpu: unknown field"),
        (pod(containers=[container({"memroy": "1Gi"})]), "unknown resource; did you mean memory?"),
        (manifest("v1", "Service", "web"), ""),
    ],
)
def test_what_is_left_out_is_mentioned_if_it_could_matter(obj, warning):
    warnings = []
    load([*BASE, obj], warnings.append)
    assert [warning in each for each in warnings] == ([True] if warning else [])


def _with_every_field(model):
    """An object of the Kubernetes client's models, in which every value that is no object is null."""
    if found := re.fullmatch(r"[Ll]ist\[(V1\w+)\]", model):
        return [_with_every_field(found[1])]
    if not model.startswith("V1"):
        return None
    known = getattr(client, model)
    return {known.attribute_map[name]: _with_every_field(each) for name, each in known.openapi_types.items()}


@pytest.mark.parametrize("kind", [name for name, each in _READABLE.items() if hasattr(client, f"V1{name}")])
def test_no_real_field_is_taken_for_a_slip(kind):
    assert Review(_with_every_field(f"V1{kind}"), _READABLE[kind].struct).warnings == []


def test_an_empty_file_is_mentioned():
    warnings = []
    load_bytes([("in.yaml", TEXT.encode()), ("failed.yaml", b"")], warnings.append)
    assert warnings == ["failed.yaml: holds no objects"]


def test_replicas_share_a_shape_and_separate_pods_do_not():
    a, b, first, second = pending(workload("Deployment", replicas=2), pod("a"), pod("b"))
    assert (first.key, first.workload, second.key) == ("default/web-0", "Deployment/web", "default/web-1")
    assert first.shape is second.shape
    assert a.shape == b.shape
    assert a.shape is not b.shape


def test_workloads_of_one_name_do_not_collide():
    found = pending(workload("Deployment", replicas=2), workload("StatefulSet"), pod("web-2"))
    assert {each.key[8:]: each.workload for each in found} == {
        "web-0": "StatefulSet/web",
        "web-1": "Deployment/web",
        "web-2": "",
        "web-3": "Deployment/web",
    }


def test_only_the_missing_replicas_of_a_dump_are_added():
    assert names(
        workload("Deployment", replicas=3),
        workload("ReplicaSet", "web-abc", metadata=owned_by("Deployment", "web"), replicas=3),
        running("web-abc-x", "ReplicaSet", "web-abc"),
        running("web-abc-y", "ReplicaSet", "web-abc", deletionTimestamp="2026-01-01T00:00:00Z"),
        workload("StatefulSet", "db", replicas=3, ordinals={"start": 1}),
        running("db-2", "StatefulSet", "db"),
        pod("logs-x", owned_by("DaemonSet", "logs")),
    ) == ["db-1", "db-3", "web-0", "web-1"]


@pytest.mark.parametrize(
    ("fields", "count"),
    [
        ({}, 1),
        ({"completions": 9}, 1),
        ({"parallelism": 5, "completions": 3}, 3),
        ({"parallelism": 5, "completions": 9, "status": {"succeeded": 7}}, 2),
        ({"parallelism": 5, "status": {"succeeded": 1}}, 0),
        ({"suspend": True}, 0),
        ({"status": {"conditions": [{"type": "Failed", "status": "True"}]}}, 0),
    ],
)
def test_how_many_pods_a_job_runs(fields, count):
    assert len(pending(workload("Job", **fields))) == count


def test_a_cron_job_counts_as_one_run():
    spec = {"jobTemplate": {"spec": workload("Job", parallelism=2)["spec"]}}
    nightly = manifest("batch/v1", "CronJob", "nightly", spec=spec)
    run = workload("Job", "run", metadata=owned_by("CronJob", "nightly"))
    assert names(nightly) == ["nightly-0", "nightly-1"]
    assert names(nightly, run) == ["run-0"]
    assert names(nightly | {"spec": spec | {"suspend": True}}) == []


def test_claim_templates_and_ephemeral_volumes_become_claims_unless_they_exist():
    template = {"metadata": {"name": "data"}, "spec": {"storageClassName": "gp3"}}
    spec = pod_spec(volumes=[{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {"spec": {}}}}])
    existing = manifest("v1", "PersistentVolumeClaim", "data-db-0", spec={"volumeName": "disk"})
    loaded = load([*BASE, existing, workload("StatefulSet", "db", spec, replicas=2, volumeClaimTemplates=[template])])
    assert loaded.pending[1].volumes == ("default/data-db-1", "default/db-1-tmp")
    assert {each for each in loaded.objects if isinstance(each, VolumeClaim)} == {
        VolumeClaim("default/data-db-0", "disk"),
        VolumeClaim("default/data-db-1", storage_class="gp3"),
        VolumeClaim("default/db-0-tmp"),
        VolumeClaim("default/db-1-tmp"),
    }


def test_a_controller_s_labels_appear_only_when_a_rule_reads_them():
    key, db = "statefulset.kubernetes.io/pod-name", workload("StatefulSet", "db", replicas=2)
    term = {"topologyKey": "zone", "labelSelector": {"matchLabels": {key: "db-1"}}}
    follower = pod(affinity={"podAffinity": {REQUIRED: [term]}})
    assert [each.shape.labels for each in pending(db)] == [(("app", "db"),)] * 2
    assert [dict(each.shape.labels).get(key) for each in pending(db, follower)] == [None, "db-0", "db-1"]


def test_a_namespace_that_is_only_used_still_has_its_name_label():
    assert Namespace("default", (("kubernetes.io/metadata.name", "default"),)) in load(OBJECTS).objects


def test_a_missing_runtime_class_is_not_ignored():
    assert "RuntimeClass kata is not among" in pending(pod(runtimeClassName="kata"))[0].shape.rules.unsupported


@pytest.mark.parametrize(
    ("labels", "namespaces", "warns"),
    [
        ({"team": "a"}, [], True),
        ({"team": "a"}, [manifest("v1", "Namespace", "default")], False),
        ({"kubernetes.io/metadata.name": "a"}, [], False),
        ({}, [], False),
    ],
)
def test_a_namespace_selector_needs_namespaces(labels, namespaces, warns):
    term = {"topologyKey": "kubernetes.io/hostname", "labelSelector": {}, "namespaceSelector": {"matchLabels": labels}}
    web, warnings = pod(affinity={"podAntiAffinity": {REQUIRED: [term]}}), []
    load([node_class(), node_pool(), web, *namespaces], warnings.append)
    warning = "default/web has a namespaceSelector on team, but there are no Namespaces to match; add them"
    assert warnings == ([warning] if warns else [])
