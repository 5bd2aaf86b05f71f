"""The listing of `headrace catalog`, as a table or as JSON."""

import math
from collections.abc import Sequence

import msgspec

from ..schemas import names
from ..schemas.catalog import Catalog
from ..schemas.quantity import describe_quantity, format_quantity
from .catalog_listing import Row
from .text import printable


def encode_listing(catalog: Catalog, rows: Sequence[Row]) -> bytes:
    types = [
        {
            "name": row.name,
            "labels": row.labels,
            "allocatable": {
                resource: format_quantity(resource, amount) for resource, amount in row.allocatable.items()
            },
            "offerings": row.offers,
        }
        for row in rows
    ]
    report = {"region": catalog.region, "note": catalog.note, "instanceTypes": types}
    return msgspec.json.format(msgspec.json.encode(report)) + b"\n"


def print_listing(catalog: Catalog, rows: Sequence[Row]) -> None:
    """Plain columns, a line for each type, since a thousand of them are more often searched than read."""
    if rows:
        header = ["TYPE", "ARCH", "CPU", "MEMORY", "PODS", "DEVICES", "ON-DEMAND", "SPOT"]
        _print_columns([header, *map(_cells, rows)])
    sold_out = [
        [row.name, each.capacity_type, each.zone, f"{each.unavailable_until:%Y-%m-%d %H:%M:%S} UTC"]
        for row in rows
        for each in row.offers
        if each.unavailable_until
    ]
    if sold_out:
        _print_columns([["SOLD OUT", "CAPACITY", "ZONE", "UNTIL"], *sold_out])
    summary = f"{len(rows):,} of {len(catalog.types):,} types in {catalog.region}"
    print(printable(f"{summary}, with allocatable, and dollars an hour in the cheapest zone. {catalog.note}".strip()))


def _cells(row: Row) -> list[str]:
    room = [describe_quantity(each, row.allocatable.get(each, 0)) for each in (names.CPU, names.MEMORY, names.PODS)]
    devices = [
        f"{count} {row.labels.get(f'{names.AWS}instance-{kind}-name', kind)}"
        for kind in ("gpu", "accelerator")
        if (count := row.labels.get(f"{names.AWS}instance-{kind}-count"))
    ]
    prices = [
        "-" if math.isinf(price) else f"{price:.4f}" for price in map(row.cheapest, (names.ON_DEMAND, names.SPOT))
    ]
    return [row.name, row.labels[names.ARCH], *room, ", ".join(devices) or "-", *prices]


def _print_columns(lines: list[list[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for cells in lines:
        print(printable("  ".join(map(str.ljust, cells, widths, strict=True)).rstrip()))
    print()
