"""Keeps the gauges of what the pools have launched, what it costs, and which brakes are on."""

import asyncio
from collections import defaultdict
from collections.abc import AsyncGenerator, Mapping

from prometheus_client import Gauge

from ..kube.resources import NODE_POOLS
from ..schemas import names
from ..schemas.api.nodeclaim import trim_node_claim
from ..schemas.api.nodepool import NodePool, trim_node_pool
from ..schemas.base import Resources
from ..schemas.settings import Brake
from ..streams.bridge import Agent
from . import metrics
from .brakes import seen_paused
from .holdings import Tariff
from .runtime import Runtime

_EVERY_SECONDS = 10

Series = dict[tuple[str, str], float]


class FleetGauges(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime

    async def batches(self) -> AsyncGenerator[None]:
        while True:
            await asyncio.sleep(_EVERY_SECONDS)
            yield

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        metrics.PRICE_CAP.set(runtime.settings.max_price_per_hour)
        for brake in Brake:
            metrics.PAUSED.labels(brake).set(bool(await seen_paused(runtime, brake)))
        limits: Series = defaultdict(float)
        usage: Series = defaultdict(float)
        price: Series = defaultdict(float)
        for pool in filter(None, map(trim_node_pool, (await runtime.mirror(NODE_POOLS, NodePool)).values())):
            _add(limits, pool.key, pool.limits)
        launched = [each for each in await runtime.claims() if each.status.provider_id]
        if launched:
            tariff = await Tariff.of(runtime)
            for each in launched:
                price[metrics.labels_of(each)[:2]] += tariff.of_claim(each)
                if (claim := trim_node_claim(each)) and not claim.deleting:
                    _add(usage, claim.pool, (*claim.capacity, (names.NODES, 1)))
        for gauge, series in ((metrics.POOL_LIMIT, limits), (metrics.POOL_USAGE, usage), (metrics.FLEET_PRICE, price)):
            _replace(gauge, series)


def _add(series: Series, pool: str, amounts: Resources) -> None:
    for name, amount in amounts:
        series[pool, name.replace("-", "_")] += amount / 1000 if name == names.CPU else amount


def _replace(gauge: Gauge, series: Mapping[tuple[str, str], float]) -> None:
    gauge.clear()
    for labels, value in series.items():
        gauge.labels(*labels).set(value)
