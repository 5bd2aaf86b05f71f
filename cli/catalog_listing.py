"""Which instance types `headrace catalog` lists, and what it knows of each."""

import asyncio
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path
from typing import NamedTuple

import msgspec

from ..planner.instance_types import WELL_KNOWN_LABELS, allocatable, can_launch, type_labels
from ..schemas import names
from ..schemas.base import InputError
from ..schemas.catalog import Catalog, Offering
from ..schemas.cluster import NodeClass
from ..schemas.plan import Policy
from ..schemas.quantity import parse_quantity
from .manifests.load import node_class_of
from .manifests.objects import Manifests
from .manifests.sources import read_sources
from .text import warn
lazy from ..streams.unavailable import open_unavailable

_OF_OFFERINGS = {names.REGION, names.ZONE, names.ZONE_ID, names.CAPACITY_TYPE}
_RESOURCES = (names.CPU, names.MEMORY, names.PODS, names.EPHEMERAL_STORAGE)
_LABELS = {spelt: key for key in WELL_KNOWN_LABELS - _OF_OFFERINGS for spelt in (key, key.rpartition("/")[2])}


class Filter(NamedTuple):
    patterns: Sequence[str]
    labels: dict[str, str]
    least: dict[str, int]
    zone: str


class Offer(msgspec.Struct, rename="camel", omit_defaults=True):
    capacity_type: str
    zone: str
    price_per_hour: float
    unavailable_until: datetime | None = None


class Row(NamedTuple):
    name: str
    labels: dict[str, str]
    allocatable: dict[str, int]
    offers: list[Offer]

    def cheapest(self, capacity_type: str) -> float:
        return min((e.price_per_hour for e in self.offers if e.capacity_type == capacity_type), default=math.inf)


def parse_filter(
    catalog: Catalog, patterns: Sequence[str], selectors: Sequence[str], fits: Sequence[str], zone: str
) -> Filter:
    if zone and zone not in dict(catalog.zones):
        raise InputError(f"--zone: the catalogue has {', '.join(dict(catalog.zones))}, not {zone!r}")
    labels = {}
    for key, value in _pairs("--selector", selectors):
        if (known := _LABELS.get(names.ALIASES.get(key, key))) is None:
            raise InputError(f"--selector: instance types have no label {key!r}; -o json shows those that they have")
        labels[known] = value
    least = {resource: parse_quantity(resource, amount) for resource, amount in _pairs("--fits", fits)}
    if unknown := [name for name in least if name not in _RESOURCES and "/" not in name]:
        raise InputError(f"--fits: {unknown[0]!r} is not {', '.join(_RESOURCES)} or a device such as nvidia.com/gpu")
    return Filter(patterns or ["*"], labels, least, zone)


def _pairs(flag: str, given: Iterable[str]) -> Iterator[tuple[str, str]]:
    for text in (each for joined in given for each in joined.split(",")):
        key, found, value = text.partition("=")
        if not found:
            raise InputError(f"{flag}: write NAME=VALUE, not {text!r}")
        yield key, value


def read_node_class(paths: Sequence[Path], name: str) -> NodeClass:
    if not (paths or name):
        return NodeClass("default")
    manifests = Manifests(read_sources(paths), warn)
    classes = {record.key: record for record in (each.read(node_class_of) for each in manifests.of("EC2NodeClass"))}
    if not classes:
        raise InputError("no EC2NodeClass among the manifests; give one with -f")
    if len(classes) == 1 and not name:
        (name,) = classes
    if name not in classes:
        raise InputError(f"--node-class: choose one of {', '.join(classes)}")
    return classes[name]


def read_unavailable(url: str, prefix: str) -> dict[Offering, datetime]:
    """The prices are worth listing even without this, so a failure is only a warning."""

    async def read() -> dict[Offering, int] | None:
        async with open_unavailable(url, prefix) as cache:
            return await cache.expiries()

    found = asyncio.run(read()) if prefix else None
    if found is None:
        warn("sold-out offerings are not shown: " + ("Redis does not answer" if prefix else "set CLUSTER_NAME"))
    return {offering: datetime.fromtimestamp(until // 1000, UTC) for offering, until in (found or {}).items()}


def rows_of(
    catalog: Catalog, node_class: NodeClass, policy: Policy, wanted: Filter, unavailable: Mapping[Offering, datetime]
) -> list[Row]:
    rows = []
    for each in catalog.types:
        labels, room = type_labels(each, node_class, policy), allocatable(each, node_class, policy)
        offers = [
            Offer(capacity_type, zone, price, unavailable.get(Offering(capacity_type, each.name, zone)))
            for capacity_type, prices in ((names.ON_DEMAND, each.on_demand), (names.SPOT, each.spot))
            for zone, price in prices
            if wanted.zone in ("", zone) and (node_class.zones is None or zone in node_class.zones)
        ]
        if (
            offers
            and can_launch(each, node_class, labels)
            and any(fnmatchcase(each.name, pattern) for pattern in wanted.patterns)
            and wanted.labels.items() <= labels.items()
            and all(room.get(resource, 0) >= amount for resource, amount in wanted.least.items())
        ):
            rows.append(Row(each.name, labels, room, offers))
    return sorted(rows, key=lambda row: (row.cheapest(names.ON_DEMAND), row.name))
