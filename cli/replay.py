"""`headrace replay`: decide past windows again, as they were or with something changed."""

import difflib
import json
from collections import Counter
from collections.abc import AsyncIterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Annotated

import typer

from ..schemas.base import InputError, OperationError
from ..schemas.events import ClaimOrdered, Decision, PodsUnschedulable
from ..streams.span import Span
from ..streams.wording import counted
from .flags import MoreFiles, with_groups
from .source import SOURCE, SPAN, Place, read_history
from .text import printable
lazy from ..planner.solve import VERSION
lazy from ..streams import history, what_if
lazy from ..streams.codecs import encode
lazy from ..streams.history import Replayed
lazy from ..streams.source import Source
lazy from .changes import read_changes

_DIFFERENCE_LINES = 40
_WHAT_IF = "What if"


@with_groups
def replay(
    place: Annotated[Place, SOURCE],
    span: Annotated[Span, SPAN],
    verify: Annotated[bool, typer.Option("--verify", help="Compare with what was decided, byte for byte.")] = False,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH...",
            readable=False,
            help="Changed or further NodePools, EC2NodeClasses, NodeOverlays and DaemonSets.",
            rich_help_panel=_WHAT_IF,
        ),
    ] = None,
    more_files: MoreFiles = None,
    catalog: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Other instance types and prices.", rich_help_panel=_WHAT_IF)
    ] = None,
    settings: Annotated[
        list[str] | None,
        typer.Option("--set", metavar="NAME=VALUE", help="A planning setting.", rich_help_panel=_WHAT_IF),
    ] = None,
) -> None:
    """Rebuild the cluster as it was and decide windows again: all that are kept, or those chosen. Only reads."""
    if more_files and not files:
        raise InputError(f"{more_files[0]}: put --export before an export, or -f before manifests")
    if not (files or catalog or settings):
        read_history(place, lambda source: _report(_kept(history.replay(source, span), source), verify))
        return
    if verify:
        raise InputError("--verify compares with what was decided, so it cannot go with -f, --catalog or --set")
    changes = read_changes([*(files or ()), *(more_files or ())], catalog, settings or [])
    read_history(place, lambda source: _compare(_kept(what_if.what_if(source, span, changes), source)))


async def _kept(windows: AsyncIterator[Replayed], source: Source) -> AsyncIterator[Replayed]:
    """Those that could be decided again. The others get a line for each run of them."""
    gone: list[int] = []

    def name_gone() -> None:
        if gone:
            which = f"window {gone[0]}" if len(gone) == 1 else f"windows {gone[0]}-{gone[-1]}"
            print(f"{which}: some records are no longer in the {'topics' if source.is_live else 'export'}")
            gone.clear()

    async for each in windows:
        if each.decisions is None:
            gone.append(each.stored.window.cut.number)
        else:
            name_gone()
            yield each
    name_gone()


async def _report(replayed: AsyncIterator[Replayed], verify: bool) -> None:
    windows = decisions = different = 0
    async for each in replayed:
        window, made = each.stored.window, each.decisions or []
        windows, decisions = windows + 1, decisions + len(made)
        verdict = ("; matches" if each.matches else "; DIFFERS") if verify else ""
        print(f"window {window.cut.number}: {counted(window.pods, 'pod')}, {_outcome(made)}{verdict}")
        if verify and not each.matches:
            different += 1
            print(_difference(each))
    if different:
        raise OperationError(f"{different} of {windows} windows differ from what was decided")
    totals = f"{counted(windows, 'window')} with {counted(decisions, 'decision')}"
    print(f"verified {totals}: all match" if verify else f"replayed {totals}")


async def _compare(replayed: AsyncIterator[Replayed]) -> None:
    before = after = 0.0
    left_before: set[str] = set()
    left_after: set[str] = set()
    async for each in replayed:
        print(f"window {each.stored.window.cut.number}")
        for title, decisions in (("before", each.stored.decisions), ("after", each.decisions or [])):
            print(f"  {title:<7} {_outcome(decisions)}", *(f"{'':<12}{line}" for line in _nodes(decisions)), sep="\n")
        if note := _planner_note(each):
            print(f"  {note}")
        before, after = before + _price(each.stored.decisions), after + _price(each.decisions or [])
        left_before |= _left(each.stored.decisions)
        left_after |= _left(each.decisions or [])
    share = f" ({after / before - 1:+.1%})" if before else ""
    print(f"new nodes cost ${before:.4f}/h before and ${after:.4f}/h after{share}")
    if stranded := left_after - left_before:
        print(f"but the change leaves {counted(len(stranded), 'more pod')} without a node")


def _left(decisions: Sequence[Decision]) -> set[str]:
    return {pod for each in decisions if isinstance(each, PodsUnschedulable) for pod in each.pods}


def _price(decisions: Sequence[Decision]) -> float:
    return sum(each.claim.price_per_hour for each in decisions if isinstance(each, ClaimOrdered))


def _outcome(decisions: Sequence[Decision]) -> str:
    nodes = sum(isinstance(each, ClaimOrdered) for each in decisions)
    left = len(_left(decisions))
    return f"{counted(nodes, 'new node')}, ${_price(decisions):.4f}/h" + f", {counted(left, 'pod')} left" * bool(left)


def _nodes(decisions: Sequence[Decision]) -> list[str]:
    claims = (each.claim for each in decisions if isinstance(each, ClaimOrdered))
    kinds = Counter((each.node_pool, each.instance_type, each.capacity_type, each.price_per_hour) for each in claims)
    lines = [
        f"{count} x {name} {capacity} at ${price:.4f}/h in pool {pool}"
        for (pool, name, capacity, price), count in sorted(kinds.items())
    ]
    lines += {f"{each.workload}: {each.reason}": 0 for each in decisions if isinstance(each, PodsUnschedulable)}
    return [printable(each) for each in lines]


def _planner_note(replayed: Replayed) -> str:
    then = replayed.stored.window.cut.planner
    return f"it was decided by planner version {then}, and this is version {VERSION}" if then != VERSION else ""


def _difference(replayed: Replayed) -> str:
    def lines(records: list[bytes]) -> list[str]:
        return [line for each in records for line in json.dumps(json.loads(each), indent=1).splitlines()]

    before = [each.raw or b"" for each in replayed.stored.entries]
    after = [encode(each) for each in replayed.decisions or ()]
    # Comparing takes quadratic time, and only the beginning is shown.
    first = next((n for n, (old, new) in enumerate(zip(before, after, strict=False)) if old != new), None)
    start = min(len(before), len(after)) if first is None else first
    shown = slice(start, start + 3)
    difference = difflib.unified_diff(lines(before[shown]), lines(after[shown]), "decided", "replayed", lineterm="")
    heading = f"decided: {_outcome(replayed.stored.decisions)}; they first differ at decision {start}"
    report = [_planner_note(replayed), heading, *islice(difference, _DIFFERENCE_LINES)]
    return "\n".join(f"  {line}" for line in report if line)
