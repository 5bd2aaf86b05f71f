"""Fetching instance types, their zones and their prices."""

import logging
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import msgspec

from ..schemas.base import pairs
from ..schemas.catalog import Catalog
from ..schemas.catalog_file import TypeRecord, bundled_catalog, instance_type_of
from .api import Api, Json, filters
from .errors import CloudError, TryLater

logger = logging.getLogger(__name__)

_LINUX_ON_DEMAND = {
    "operatingSystem": "Linux",
    "preInstalledSw": "NA",
    "capacitystatus": "Used",
    "marketoption": "OnDemand",
}
_TENANCY_BY_PRODUCT_FAMILY = {"Compute Instance": "Shared", "Compute Instance (bare metal)": "Dedicated"}


def fetch(api: Api, previous: Catalog | None, isolated_vpc: bool) -> Catalog:
    has_pricing = not (isolated_vpc or api.region.startswith("us-gov-"))
    with ThreadPoolExecutor(thread_name_prefix="catalog") as pool:
        listed = pool.submit(_unless_failing, _on_demand_prices, api) if has_pricing else None
        quoted = pool.submit(_unless_failing, _spot_quotes, api)
        offered = pool.submit(_zones_by_type, api)
        subnets = pool.submit(list, api.items("ec2", "DescribeSubnets", "Subnets", MaxResults=1000))
        records = _type_records(api)
    zones_by_type, list_prices, quotes = offered.result(), dict(listed.result() if listed else ()), quoted.result()
    if not (records and zones_by_type):
        raise TryLater("DescribeInstanceTypes", "Empty", f"EC2 lists nothing for sale in {api.region}")

    bundled = bundled_catalog()
    earlier = previous if previous and previous.region == api.region else None
    on_demand = _cheapest_on_demand(bundled) | _cheapest_on_demand(earlier) | list_prices
    spot = _latest_spot_prices(quotes) if quotes else {t.name: dict(t.spot) for t in earlier.types} if earlier else None
    types = []
    for record in records:
        zones, price = zones_by_type.get(record.instance_type, ()), on_demand.get(record.instance_type)
        by_zone = dict.fromkeys(zones, price) if price else {}
        # Until there has been a quote, spot is taken to cost as much as on-demand, which is its ceiling.
        spot_by_zone = by_zone if spot is None else spot.get(record.instance_type, {})
        types.append(instance_type_of(record, by_zone, {z: p for z, p in spot_by_zone.items() if z in zones}))

    # The stock IAM policy has no DescribeAvailabilityZones, so zone ids come from whatever else names them.
    ids = {each["AvailabilityZone"]: each.get("AvailabilityZoneId", "") for each in (*quotes, *subnets.result())}
    all_zones = {zone: ids.get(zone, "") for zones in zones_by_type.values() for zone in zones}
    fallback = "kept from an earlier fetch" if earlier else f"bundled ({bundled.note.partition(';')[0]})"
    note = (
        f"on-demand prices {'from the Pricing API' if list_prices else fallback}; "
        f"spot prices {'from EC2' if quotes else fallback if earlier else 'unknown, so taken as on-demand'}"
    )
    return Catalog(api.region, pairs(all_zones), tuple(filter(None, types)), note)


def _unless_failing[Item](prices: Callable[[Api], list[Item]], api: Api) -> list[Item]:
    try:
        return prices(api)
    except (CloudError, msgspec.DecodeError) as error:
        logger.warning("cannot fetch prices: %s", error)
        return []


def _type_records(api: Api) -> list[TypeRecord]:
    usable = {"supported-virtualization-type": ["hvm"], "processor-info.supported-architecture": ["x86_64", "arm64"]}
    found = api.items("ec2", "DescribeInstanceTypes", "InstanceTypes", Filters=filters(usable), MaxResults=100)
    return sorted(msgspec.convert(list(found), list[TypeRecord]), key=lambda record: record.instance_type)


def _zones_by_type(api: Api) -> dict[str, set[str]]:
    zones = defaultdict(set)
    for offering in api.items(
        "ec2",
        "DescribeInstanceTypeOfferings",
        "InstanceTypeOfferings",
        LocationType="availability-zone",
        MaxResults=1000,
    ):
        zones[offering["InstanceType"]].add(offering["Location"])
    return zones


class _Dimension(msgspec.Struct, rename="camel"):
    price_per_unit: dict[str, float] = {}


class _Term(msgspec.Struct, rename="camel"):
    price_dimensions: dict[str, _Dimension] = {}


class _Terms(msgspec.Struct, rename="pascal"):
    on_demand: dict[str, _Term] = {}


class _Product(msgspec.Struct):
    attributes: dict[str, str] = {}


class _PriceListEntry(msgspec.Struct):
    product: _Product
    terms: _Terms = msgspec.field(default_factory=_Terms)


def _on_demand_prices(api: Api) -> list[tuple[str, float]]:
    currency = "CNY" if api.region.startswith("cn-") else "USD"
    prices = []
    for family, tenancy in _TENANCY_BY_PRODUCT_FAMILY.items():
        wanted = _LINUX_ON_DEMAND | {"regionCode": api.region, "productFamily": family, "tenancy": tenancy}
        matches = [{"Type": "TERM_MATCH", "Field": field, "Value": value} for field, value in wanted.items()]
        for text in api.items(
            "pricing", "GetProducts", "PriceList", ServiceCode="AmazonEC2", Filters=matches, MaxResults=100
        ):
            entry = msgspec.json.decode(str(text).encode(), type=_PriceListEntry, strict=False)
            prices += [
                (entry.product.attributes.get("instanceType", ""), price)
                for term in entry.terms.on_demand.values()
                for dimension in term.price_dimensions.values()
                if (price := dimension.price_per_unit.get(currency))
            ]
    return prices


def _spot_quotes(api: Api) -> list[Json]:
    quotes = api.items(
        "ec2",
        "DescribeSpotPriceHistory",
        "SpotPriceHistory",
        StartTime=datetime.now(UTC),
        ProductDescriptions=["Linux/UNIX", "Linux/UNIX (Amazon VPC)"],
        MaxResults=1000,
    )
    return list(quotes)


def _latest_spot_prices(quotes: list[Json]) -> dict[str, dict[str, float]]:
    prices: dict[str, dict[str, float]] = defaultdict(dict)
    for quote in sorted(quotes, key=lambda each: each["Timestamp"]):
        if price := float(quote.get("SpotPrice") or 0):
            prices[quote["InstanceType"]][quote["AvailabilityZone"]] = price
    return prices


def _cheapest_on_demand(catalog: Catalog | None) -> dict[str, float]:
    types = catalog.types if catalog else ()
    return {each.name: min(price for _, price in each.on_demand) for each in types if each.on_demand}
