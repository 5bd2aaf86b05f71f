"""What the agents of one process share. Each part is set up when it is first asked for."""

import asyncio
import logging
import math
import time
from collections.abc import Awaitable, Callable, Collection, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, nullcontext
from functools import cached_property
from typing import Any
from weakref import WeakSet

from ..cloud.account import Cloud
from ..cloud.api import CONNECTIONS
from ..cloud.errors import CloudError
from ..kube import resources
from ..kube.authority import cluster_authority
from ..kube.client import Client
from ..kube.errors import Conflict, NotFound
from ..kube.lease import Timing, leading
from ..kube.mirror import Mirror
from ..kube.resources import Resource
from ..kube.rival import Rival
from ..kube.watch import Watch
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.base import OperationError
from ..schemas.catalog import Catalog
from ..schemas.settings import Settings
from ..streams.launches import Launches
from ..streams.log import Log
from ..streams.threads import in_thread
from ..streams.unavailable import Unavailable
from . import metrics
from .views import LiveNode, UnboundPod

log = logging.getLogger(__name__)

CATALOG_SECONDS = 3600
KARPENTER_LEASE = "karpenter-leader-election"
# Kafka's fence is what keeps two leaders apart, so a Lease need not outlast its holder's patience by much.
_LEASE = Timing(duration_seconds=10, give_up_seconds=9)


class Runtime:
    def __init__(self, settings: Settings, api: Client, unavailable: Unavailable) -> None:
        self.settings, self.api, self.unavailable = settings, api, unavailable
        self.log = Log(settings.bus)
        self.launches = Launches(self.log)
        self.launching: set[str] = set()  # The claims that this process is busy launching.
        self.drained: set[str] = set()  # Instances whose nodes this process has emptied.
        self.karpenter = Rival(api, "Karpenter", KARPENTER_LEASE)
        self._mirrors: dict[str, tuple[Mirror[Any], asyncio.Task[None], WeakSet[asyncio.Event]]] = {}
        self._aws_slots = asyncio.Semaphore(CONNECTIONS)
        self._catalog: Catalog | None = None
        self._catalog_at = -math.inf
        self._catalog_lock = asyncio.Lock()
        self._is_own_cluster = False

    @cached_property
    def cloud(self) -> Cloud:
        each = self.settings
        return Cloud(
            each.cluster_name,
            None,
            each.cluster_endpoint,
            each.cluster_ca_bundle,
            each.isolated_vpc,
            reserved_capacity="ReservedCapacity" in each.policy.feature_gates,
            dry_run=each.validate_by_dry_run,
        )

    async def aws[**P, T](self, call: Callable[P, T], *args: P.args, **kwargs: P.kwargs) -> T:
        async with self._aws_slots:
            try:
                with metrics.CLOUD_SECONDS.labels(call.__name__).time():
                    return await in_thread(call, *args, **kwargs)
            except CloudError as error:
                metrics.CLOUD_ERRORS.labels(call.__name__, error.code).inc()
                raise

    async def require_own_cluster(self) -> None:
        """Raises Refused if CLUSTER_NAME is not the API server's cluster."""
        if not self._is_own_cluster and (authority := await cluster_authority(self.api.lane())):
            await self.aws(self.cloud.require_cluster, authority)
            self._is_own_cluster = True

    async def catalog(self, max_age_seconds: float = CATALOG_SECONDS, previous: Catalog | None = None) -> Catalog:
        """From AWS rather than from its topic, so that launches can be finished while Kafka is down."""
        if self._catalog and time.monotonic() - self._catalog_at <= max_age_seconds:
            return self._catalog
        async with self._catalog_lock:
            if self._catalog is None or time.monotonic() - self._catalog_at > max_age_seconds:
                try:
                    self._catalog = await self.aws(self.cloud.fetch_catalog, self._catalog or previous)
                except CloudError as error:
                    if self._catalog is None:
                        raise
                    log.warning("keeping the old catalogue: %s", error)
                self._catalog_at = time.monotonic()
            return self._catalog

    async def mirror[T](
        self,
        resource: Resource,
        into: type[T],
        wake: asyncio.Event | None = None,
        fields: str = "",
        optional: bool = False,
    ) -> dict[str, T]:
        """Objects by key, kept up to date by one watch for the whole process. `wake` is set on every change."""
        if resource.plural not in self._mirrors:
            wakes: WeakSet[asyncio.Event] = WeakSet()

            def changed(*_: object) -> None:
                for each in wakes:
                    each.set()

            new = Mirror(Watch(self.api, resource, into, fields=fields, optional=optional), changed)
            self._mirrors[resource.plural] = new, asyncio.create_task(new.run()), wakes
        mirror, _, listeners = self._mirrors[resource.plural]
        if wake:
            listeners.add(wake)
        await mirror.synced.wait()
        return mirror.objects

    async def claims(self, wake: asyncio.Event | None = None) -> list[NodeClaim]:
        """Those of other providers are left out."""
        claims = await self.mirror(resources.NODE_CLAIMS, NodeClaim, wake)
        return [each for each in claims.values() if each.spec.node_class_ref.is_ec2]

    async def nodes(self, wake: asyncio.Event | None = None) -> dict[str, LiveNode]:
        return await self.mirror(resources.NODES, LiveNode, wake)

    async def nodes_by_provider_id(self) -> dict[str, LiveNode]:
        return {each.spec.provider_id: each for each in (await self.nodes()).values() if each.spec.provider_id}

    async def unbound_pods(self, wake: asyncio.Event | None = None) -> dict[str, UnboundPod]:
        return await self.mirror(resources.PODS, UnboundPod, wake, "spec.nodeName=,status.phase=Pending")

    @contextmanager
    def busy_with(self, claims: Collection[str]) -> Iterator[None]:
        """Spares this process wasted calls. Safety does not rest on it."""
        self.launching.update(claims)
        try:
            yield
        finally:
            self.launching.difference_update(claims)

    def lease(self, role: str) -> AbstractAsyncContextManager[None]:
        """An agent that loses it stops at once, and stands for it again."""
        key = f"{self.settings.lease_namespace}/{self.settings.lease_name}-{role}"
        return leading(self.api, key, timing=_LEASE) if self.settings.leader_election else nullcontext()

    async def close(self) -> None:
        tasks = [task for _, task, _ in self._mirrors.values()]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
        await self.karpenter.close()
        await self.launches.close()


async def attempt[T](what: str, step: Awaitable[T]) -> T | None:
    """One step of a pass that will come round again. Its failure must not hold up the other objects."""
    try:
        return await step
    except Conflict, NotFound:
        return None
    except OperationError as error:
        log.warning("cannot %s: %s", what, error)
        return None
