"""Says on each CapacityBuffer how many pods it stands for, or why it stands for none."""

import asyncio
import time
from collections.abc import AsyncGenerator
from contextlib import suppress

import msgspec

from ..kube.conditions import Condition, set_conditions
from ..kube.resources import PODS
from ..planner.cluster import Cluster
from ..planner.standing import spare_pods
from ..schemas import cluster
from ..schemas.api.disruption import CapacityBuffer, trim_buffer
from ..schemas.api.kinds import CAPACITY_BUFFERS, POD_TEMPLATES
from ..schemas.api.pod import Pod, trim_pod, workload_of
from ..schemas.api.provisioningrequest import PodTemplate, trim_pod_template
from ..schemas.base import InputError
from ..streams.bridge import Agent, ticks
from .runtime import Runtime, attempt

_REFRESH_SECONDS = 60


class Buffers(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api, self._wake = runtime, runtime.api.lane(), asyncio.Event()
        self._due: dict[tuple[str, int], float] = {}  # By uid and generation.
        self._pods: dict[str, list[Pod]] = {}  # By namespace, for one pass.

    def batches(self) -> AsyncGenerator[None]:
        return ticks(_REFRESH_SECONDS, self._wake)

    async def handle(self, _: None) -> None:
        if "CapacityBuffer" not in self._runtime.settings.policy.feature_gates:
            return
        buffers = await self._runtime.mirror(CAPACITY_BUFFERS, CapacityBuffer, self._wake, optional=True)
        now = time.monotonic()
        self._due = {key: at for key, at in self._due.items() if now < at}
        for each in [*buffers.values()]:
            if (key := (each.metadata.uid, each.metadata.generation)) not in self._due:
                self._due[key] = now + _REFRESH_SECONDS
                await attempt(f"update CapacityBuffer {each.metadata.key}", self._report(each))
        self._pods = {}

    async def _report(self, buffer: CapacityBuffer) -> None:
        try:
            count = await self._count(buffer)
        except InputError as error:
            count, ready = 0, Condition("ReadyForProvisioning", False, "Unresolved", str(error))
        else:
            ready = Condition("ReadyForProvisioning", True, "Resolved")
        spec, known = buffer.spec, msgspec.to_builtins(buffer)
        template = msgspec.to_builtins(spec.pod_template_ref)
        status = {"replicas": count, "provisioningStrategy": spec.provisioning_strategy, "podTemplateRef": template}
        await set_conditions(self._api, CAPACITY_BUFFERS, buffer.metadata.key, ready, status=status, known=known)

    async def _count(self, buffer: CapacityBuffer) -> int:
        """As the scheduler works it out. Raises InputError."""
        if (record := trim_buffer(buffer)) is None:
            raise InputError("it is being deleted, or its provisioningStrategy is not active capacity")
        world = Cluster()
        world.put([record, *await self._models(record, buffer.metadata.namespace)])
        return len(spare_pods(world, self._runtime.settings.policy))

    async def _models(self, buffer: cluster.Buffer, namespace: str) -> list[cluster.Template] | list[cluster.Pod]:
        if buffer.template:
            found = None
            with suppress(ValueError):  # It is no name, or cannot be read.
                found = await self._api.find(POD_TEMPLATES, buffer.template, PodTemplate)
            if found and (template := trim_pod_template(found)):
                return [template]
            raise InputError(f"there is no PodTemplate {buffer.template}")
        if not buffer.workload:
            raise InputError("it has neither podTemplateRef nor scalableRef")
        if namespace not in self._pods:
            self._pods[namespace] = [*await self._api.list(PODS, Pod, namespace=namespace)]
        own = (trim_pod(each) for each in self._pods[namespace] if workload_of(each.metadata) == buffer.workload)
        if pods := [each for each in own if each and not each.terminating]:
            return pods
        raise InputError(f"{buffer.workload} has no pod to take the size from")
