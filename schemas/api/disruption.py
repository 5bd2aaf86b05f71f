"""PodDisruptionBudgets and CapacityBuffers."""

from typing import Annotated

from msgspec import field

from .. import cluster
from ..base import pairs
from ..quantity import Quantity
from .meta import Api, Conditions, FullMetadata, Metadata, amounts, schema
from .selectors import LabelSelector, label_requirements, term_of

_ACTIVE_CAPACITY = "buffer.x-k8s.io/active-capacity"
_Count = Annotated[int, schema(minimum=0)]
_Name = Annotated[str, schema(minLength=1)]


class PodDisruptionBudgetSpec(Api):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = ""


class PodDisruptionBudgetStatus(Api):
    disruptions_allowed: int | None = None
    expected_pods: int | None = None


class PodDisruptionBudget(Api):
    metadata: Metadata
    spec: PodDisruptionBudgetSpec = field(default_factory=PodDisruptionBudgetSpec)
    status: PodDisruptionBudgetStatus = field(default_factory=PodDisruptionBudgetStatus)


def trim_pod_budget(budget: PodDisruptionBudget) -> cluster.PodBudget | None:
    spec = budget.spec
    if spec.selector is None:  # It covers no pod.
        return None
    sealed = spec.max_unavailable in (0, "0%") or spec.min_available == "100%"
    spent = (budget.status.disruptions_allowed or 0) <= 0
    selector, lenient = term_of(label_requirements(spec.selector)), spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    return cluster.PodBudget(budget.metadata.key, selector, spent, sealed, lenient)


class TemplateRef(Api):
    name: _Name


class ScalableRef(Api):
    kind: _Name
    name: _Name
    api_group: str = ""


class CapacityBufferSpec(Api):
    provisioning_strategy: str = _ACTIVE_CAPACITY
    pod_template_ref: TemplateRef | None = None
    scalable_ref: ScalableRef | None = None
    replicas: _Count | None = None
    percentage: _Count | None = None
    limits: dict[str, Quantity] = {}


class CapacityBufferStatus(Api):
    replicas: int | None = None
    provisioning_strategy: str = ""
    pod_template_ref: TemplateRef | None = None
    conditions: Conditions = []


class CapacityBuffer(Api, kw_only=True, omit_defaults=False):
    """Spare room to keep for pods that do not exist yet."""

    api_version: str = "autoscaling.x-k8s.io/v1beta1"
    kind: str = "CapacityBuffer"
    metadata: FullMetadata
    spec: Annotated[
        CapacityBufferSpec,
        schema(
            ("!has(self.podTemplateRef) || !has(self.scalableRef)", "set only one of podTemplateRef and scalableRef"),
            (
                "!has(self.podTemplateRef) || has(self.replicas) || has(self.limits)",
                "podTemplateRef needs replicas or limits",
            ),
        ),
    ]
    status: CapacityBufferStatus = field(default_factory=CapacityBufferStatus)


def trim_buffer(buffer: CapacityBuffer) -> cluster.Buffer | None:
    metadata, spec = buffer.metadata, buffer.spec
    if spec.provisioning_strategy != _ACTIVE_CAPACITY or metadata.deletion_timestamp:
        return None
    return cluster.Buffer(
        key=metadata.key,
        template=f"{metadata.namespace}/{spec.pod_template_ref.name}" if spec.pod_template_ref else "",
        workload=f"{spec.scalable_ref.kind}/{spec.scalable_ref.name}" if spec.scalable_ref else "",
        replicas=spec.replicas,
        percentage=spec.percentage,
        limits=pairs(amounts(spec.limits, "spec.limits")),
    )
