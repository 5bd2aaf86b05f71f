"""`headrace decisions`: the decision stream, a line each, or its totals."""

import sys
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
import typer

from ..schemas.base import InputError
from ..streams.span import END, EVERYTHING, Span
from ..streams.wording import counted, describe
from .flags import with_groups
from .source import SOURCE, SPAN, Place, read_history
from .text import local_time, printable
lazy from ..streams.decisions import read_decisions, times_of
lazy from ..streams.source import Source
lazy from ..streams.summary import Line, summarize

_RECENT_SECONDS = 3600


@with_groups
def decisions(
    place: Annotated[Place, SOURCE],
    span: Annotated[Span, SPAN],
    follow: Annotated[bool, typer.Option("--follow", "-f", help="Keep printing new decisions.")] = False,
    from_start: Annotated[bool, typer.Option("--from-start", help="Begin with the oldest that is kept.")] = False,
    summary: Annotated[
        bool, typer.Option("--summary", help="Total the orders; for a dry run, beside what really launched.")
    ] = False,
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")] = "text",
) -> None:
    """Print the decisions of the past hour, or of the range given, a line each."""
    if follow and (summary or span.until != END or span.last != END):
        raise InputError("--follow cannot go with --summary, or with a range that ends")
    if span == EVERYTHING and not from_start and not isinstance(place, Path):
        span = Span(since=int(time.time() - _RECENT_SECONDS) * 1000)
    with suppress(KeyboardInterrupt):
        if summary:
            read_history(place, lambda source: _summarize(source, span, output == "json"))
        else:
            read_history(place, lambda source: _print(source, span, follow, output == "json"))


async def _print(source: Source, span: Span, follow: bool, as_json: bool) -> None:
    is_empty = True
    async for each in read_decisions(source, span, follow):
        is_empty = False
        line = f"{local_time(each.at)[:-4]}  window {each.window}  {each.type:<18}  {printable(describe(each))}"
        print(msgspec.json.encode(each).decode() if as_json else line, flush=True)
    if is_empty:
        advice = "" if span == EVERYTHING else " in that range; --from-start shows all that are kept"
        print(f"headrace: there are no decisions{advice}", file=sys.stderr)


async def _summarize(source: Source, span: Span, as_json: bool) -> None:
    since, until = await times_of(source, span)
    summary = await summarize(source, since, until)
    ordered, appeared = _totals(summary.ordered), None if summary.appeared is None else _totals(summary.appeared)
    if as_json:
        counts = {"failedOrders": summary.replaced, "unschedulablePods": summary.unschedulable}
        print(msgspec.json.encode({"ordered": ordered, "appeared": appeared, **counts}).decode())
        return
    start = local_time(since)[:-4] if since else "the start"
    print(f"from {start} to {local_time(until)[:-4] if until < END else 'the end'}")
    _print_totals("would have launched" if appeared else "ordered", ordered)
    if summary.replaced:
        print(
            f"not counted: {counted(summary.replaced, 'order')} that {'had to be repeated' if appeared else 'failed'}"
        )
    if summary.unschedulable:
        print(f"left without a node: {counted(summary.unschedulable, 'pod')}")
    if appeared:
        _print_totals("really appeared", appeared)
        ours, theirs = ordered["pricePerHour"], appeared["pricePerHour"]
        if ours and theirs and not appeared["unpriced"]:
            side = "less" if ours <= theirs else "more"
            print(f"headrace's nodes cost ${abs(theirs - ours):.4f}/h {side} ({ours / theirs - 1:+.1%})")


def _totals(lines: Counter[Line]) -> dict[str, Any]:
    return {
        "nodes": lines.total(),
        "pricePerHour": round(sum((each.price_per_hour or 0) * count for each, count in lines.items()), 6),
        "unpriced": sum(count for each, count in lines.items() if each.price_per_hour is None),
        "offerings": [
            {"nodes": count, "instanceType": name, "capacityType": capacity, "pricePerHour": price}
            for (name, capacity, price), count in lines.most_common()
        ],
    }


def _print_totals(title: str, totals: dict[str, Any]) -> None:
    print(f"{title}: {counted(totals['nodes'], 'node')}, ${totals['pricePerHour']:.4f}/h")
    for each in totals["offerings"]:
        price = (
            "with no price in the catalogue" if each["pricePerHour"] is None else f"at ${each['pricePerHour']:.4f}/h"
        )
        print(printable(f"  {each['nodes']:>5} x {each['instanceType']} {each['capacityType']} {price}"))
