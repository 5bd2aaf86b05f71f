"""Turns orders into NodeClaims, and launches them."""

import logging
import time
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping

import msgspec

from ..kube.errors import AlreadyExists, Refused
from ..kube.resources import NODE_CLAIMS, NODE_CLASSES, NODE_POOLS
from ..schemas.api.drift import hashes
from ..schemas.api.ec2nodeclass import EC2NodeClass
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.api.nodepool import NodePool
from ..schemas.events import ClaimOrdered, Launch
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume, together
from ..streams.codecs import now_ms
from ..streams.launches import settled_since
from . import metrics
from .admission import REFUSED, Admission, Refusal
from .fleets import Fleets
from .node_claims import manifest
from .runtime import Runtime

log = logging.getLogger(__name__)

_FIRST_DELIVERY_MS = 1000
_STALLED_SECONDS = 5  # After twice this, Kafka gives our orders to another launcher.


class Launcher(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._bus, self._api = runtime, runtime.settings.bus, runtime.api.lane(16)
        self._fleets = Fleets(runtime)
        self._admission = Admission(runtime, self._api)

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.DECISIONS, "launcher")

    async def handle(self, batch: Consumed) -> None:
        orders = {each.claim.name: each for each in batch.records if isinstance(each, ClaimOrdered)}
        orders = {name: each for name, each in orders.items() if now_ms() < each.deadline}
        if not orders:
            return
        oldest, started = min(each.at for each in orders.values()), time.monotonic()
        if oldest < now_ms() - _FIRST_DELIVERY_MS:
            # A repeat must not bring back a claim that has already come and gone.
            settled = await settled_since(self._bus, oldest)
            orders = {name: each for name, each in orders.items() if name not in settled}
        pool_names = {each.claim.node_pool for each in orders.values()} - {"", ".", ".."}
        pools = {
            name: pool
            for name in pool_names
            if "/" not in name and (pool := await self._api.find(NODE_POOLS, name, NodePool))
        }
        admitted, refused = await self._admission.judge(orders.values(), pools)
        await self._refuse(refused, orders)
        stamps = {name: await self._hashes(pools[name]) for name in {each.claim.node_pool for each in admitted}}
        with self._runtime.busy_with(orders):
            claims = await together(
                *(self._create(each, pools[each.claim.node_pool], stamps[each.claim.node_pool]) for each in admitted)
            )
            is_stalled = time.monotonic() - started > _STALLED_SECONDS
            settled = await settled_since(self._bus, oldest) if is_stalled else set()
            await self._fleets.withdraw([each for each in claims if each and each.metadata.name in settled])
            await self._fleets.launch(each for each in claims if each and each.metadata.name not in settled)

    async def _hashes(self, pool: NodePool) -> dict[str, str]:
        return hashes(
            pool, await self._api.find(NODE_CLASSES, pool.spec.template.spec.node_class_ref.name, EC2NodeClass)
        )

    async def _create(self, order: ClaimOrdered, pool: NodePool, stamps: dict[str, str]) -> NodeClaim | None:
        planned, wanted = order.claim, manifest(order, pool, self._runtime.settings.steering)
        wanted["metadata"]["annotations"] |= stamps
        try:
            created = await self._api.create(NODE_CLAIMS, wanted)
        except AlreadyExists:
            return await self._api.find(NODE_CLAIMS, planned.name, NodeClaim)
        except Refused as error:
            await self._refuse({planned.name: Refusal(REFUSED, str(error))}, {planned.name: order})
            return None
        metrics.CLAIMS_CREATED.labels("provisioned", planned.node_pool, str(planned.min_values_relaxed).lower()).inc()
        return msgspec.convert(created, NodeClaim)

    async def _refuse(self, refused: Mapping[str, Refusal], orders: Mapping[str, ClaimOrdered]) -> None:
        alike: dict[Refusal, list[str]] = defaultdict(list)
        for name, refusal in refused.items():
            alike[refusal].append(name)
        for (reason, message), claims in alike.items():
            window = {"window": orders[claims[0]].window}
            log.warning("refusing %d for %.253s and alike: %.1000s", len(claims), claims[0], message, extra=window)
            metrics.ORDERS_REFUSED.labels(reason).inc(len(claims))
            failed = tuple(name[:253] for name in claims)
            await self._runtime.launches.report(Launch(now_ms(), failed=failed, reason=reason, message=message[:1000]))
