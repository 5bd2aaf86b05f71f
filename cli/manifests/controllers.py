"""How many more pods each workload's controller would create, and with which labels."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from ...schemas.api.meta import Metadata, is_true
from ...schemas.api.pod import TEMPLATE_HASH, Pod, workload_of
from ...schemas.api.podspec import PodTemplate, VolumeClaimTemplate
from ...schemas.api.workloads import CronJob, Job, StatefulSet
from .objects import Manifest, Manifests

POD_NAME_LABEL = "statefulset.kubernetes.io/pod-name"
_JOB_LABELS = ("job-name", "batch.kubernetes.io/job-name", "controller-uid", "batch.kubernetes.io/controller-uid")
_JOB_ENDS = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")


@dataclass
class Demand:
    manifest: Manifest
    template: PodTemplate
    count: int
    path: str = "spec.template.spec"
    # What the controller adds: labels that the replicas share, and the keys of those that tell them apart.
    shared_labels: tuple[tuple[str, str], ...] = ()
    own_labels: tuple[str, ...] = ()
    ordinals: range | None = None  # A StatefulSet's pods have fixed names; those that exist are left out later.
    claim_templates: tuple[VolumeClaimTemplate, ...] = ()


class Controllers:
    def __init__(self, manifests: Manifests, pods: Iterable[Pod]) -> None:
        self._manifests = manifests
        self._pods: dict[tuple[str, str], list[Metadata]] = defaultdict(list)  # By namespace and KIND/NAME.
        parents = {each.object.metadata.key: workload_of(each.object.metadata) for each in manifests.of("ReplicaSet")}
        for pod in (each.metadata for each in pods):
            if pod.owner_references and not pod.deletion_timestamp:
                owners = {workload_of(pod)}
                for owner in pod.owner_references:
                    if owner.kind == "ReplicaSet":
                        owners.add(parents.get(f"{pod.namespace}/{owner.name}", ""))
                    owners.add(f"{owner.kind}/{owner.name}")
                for name in owners:
                    self._pods[pod.namespace, name].append(pod)

    def demands(self) -> Iterator[Demand]:
        """StatefulSets come first, since the other kinds can name their pods around theirs."""
        for each in self._active("StatefulSet"):
            yield self._stateful_set(each)
        for kind in ("Deployment", "ReplicaSet", "ReplicationController"):
            for each in self._active(kind):
                if not self._has_deployment(each.object.metadata):
                    spec = each.object.spec
                    revision = self._revision(each, TEMPLATE_HASH) if kind == "Deployment" else ()
                    yield Demand(each, spec.template, spec.replicas - len(self._existing(each)), shared_labels=revision)
        running = set()
        for each in self._active("Job"):
            if not _has_ended(each.object):
                running.add((each.object.metadata.namespace, workload_of(each.object.metadata)))
                yield self._job(each, each.object, "spec.template.spec")
        for each in self._active("CronJob"):
            cron: CronJob = each.object
            if not (cron.spec.suspend or cron.status.active or identity(each) in running):
                next_run = Job(cron.metadata, cron.spec.job_template.spec)
                yield self._job(each, next_run, "spec.jobTemplate.spec.template.spec")

    def _active(self, kind: str) -> list[Manifest]:
        return [each for each in self._manifests.of(kind) if not each.object.metadata.deletion_timestamp]

    def _existing(self, owner: Manifest) -> list[Metadata]:
        return self._pods.get(identity(owner), [])

    def _has_deployment(self, owned: Metadata) -> bool:
        owners = (owner.name for owner in owned.owner_references if owner.kind == "Deployment")
        return any(self._manifests.has("Deployment", f"{owned.namespace}/{name}") for name in owners)

    def _revision(self, owner: Manifest, key: str) -> tuple[tuple[str, str], ...]:
        """New pods join the revision of those that exist."""
        known = (pod.labels[key] for pod in self._existing(owner) if key in pod.labels)
        return ((key, next(known, owner.object.metadata.name)),)

    def _stateful_set(self, manifest: Manifest) -> Demand:
        stateful_set: StatefulSet = manifest.object
        spec = stateful_set.spec
        return Demand(
            manifest,
            spec.template,
            spec.replicas,
            shared_labels=self._revision(manifest, "controller-revision-hash"),
            own_labels=(POD_NAME_LABEL, "apps.kubernetes.io/pod-index"),
            ordinals=range(spec.ordinals.start, spec.ordinals.start + spec.replicas),
            claim_templates=spec.volume_claim_templates,
        )

    def _job(self, manifest: Manifest, job: Job, path: str) -> Demand:
        spec, succeeded = job.spec, job.status.succeeded
        if spec.completions is not None:
            wanted = min(spec.parallelism, spec.completions - succeeded)
        else:
            wanted = 0 if succeeded else spec.parallelism  # One success ends a work queue.
        return Demand(
            manifest,
            spec.template,
            0 if spec.suspend else wanted - len(self._existing(manifest)),
            path,
            shared_labels=tuple((key, job.metadata.name) for key in _JOB_LABELS),
            own_labels=("batch.kubernetes.io/job-completion-index",) if spec.completion_mode == "Indexed" else (),
        )


def identity(manifest: Manifest) -> tuple[str, str]:
    return manifest.object.metadata.namespace, f"{manifest.kind}/{manifest.object.metadata.name}"


def _has_ended(job: Job) -> bool:
    return any(is_true(job.status.conditions, end) for end in _JOB_ENDS)
