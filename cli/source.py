"""The flags that say which history to read, and which part of it."""

import re
import time
from collections.abc import Awaitable, Callable
from datetime import date, datetime, timedelta
from pathlib import Path
lazy import asyncio

import typer

from ..schemas.base import InputError
from ..schemas.settings import Bus
from ..streams.span import END, SHADOW_SUFFIX, Span
from .bus import BUS, PREFIX, bus_of
from .flags import Flag, Group, parse_duration
from .logs import set_up_logging
lazy from ..streams.source import Source, opened

Place = Bus | Path  # For streams.source.opened.

_PANEL = "History"


def read_history[T](place: Place, reader: Callable[[Source], Awaitable[T]]) -> T:
    async def read() -> T:
        async with opened(place) as source:
            return await reader(source)

    set_up_logging()
    return asyncio.run(read())


def _place(file: Path | None, dry_run: bool, prefix: str, kafka: Bus) -> Place:
    return file or bus_of(prefix and prefix + SHADOW_SUFFIX * dry_run, kafka)


def _span(window: str, since: str, until: str) -> Span:
    numbers = re.fullmatch(r"(\d{1,15})(?:(-|\.\.)(\d{1,15})?)?", window or "0-")
    if numbers is None:
        raise InputError(f"--window: {window!r} is not a number or a range, such as 12, 12-20 or 12-")
    first = int(numbers[1])
    last = int(numbers[3] or END) if numbers[2] else first
    span = Span(
        first, last, parse_time("--since", since) if since else 0, parse_time("--until", until) if until else END
    )
    if span.first > span.last or span.since > span.until:
        raise InputError("the range ends before it begins")
    return span


def parse_time(flag: str, text: str) -> int:
    """A time without a zone is local, and one without a date is the last that has passed."""
    try:
        if text[-1] in "smhd":
            return int((time.time() - parse_duration(text)) * 1000)
        if re.fullmatch(r"\d\d:\d\d(:[\d.]+)?(Z|[+-][\d:]+)?", text):
            moment = datetime.fromisoformat(f"{date.today() + timedelta(days=1)}T{text}")
            while moment.timestamp() > time.time():
                moment -= timedelta(days=1)
        else:
            moment = datetime.fromisoformat(text)
        return int(moment.timestamp() * 1000)
    except ValueError, OverflowError, typer.BadParameter:
        raise InputError(f"{flag}: {text!r} is not a time such as 2h, 03:12 or 2027-01-03T03:12:00Z") from None


SOURCE = Group(
    _place,
    _PANEL,
    file=Flag("HEADRACE_EXPORT", "Read this export, and no service.", Path | None, None, metavar="FILE"),
    dry_run=Flag("HEADRACE_DRY_RUN", "Read what `run --dry-run` decided.", bool, False),
    prefix=PREFIX,
    kafka=BUS.members["kafka"],
)
SPAN = Group(
    _span,
    _PANEL,
    window=Flag("HEADRACE_WINDOW", "A window or a range, such as 12, 12-20 or 12-.", str, "", metavar="N"),
    since=Flag("HEADRACE_SINCE", "Such as 2h, 03:12 or 2027-01-03T03:12:00Z.", str, "", metavar="TIME"),
    until=Flag("HEADRACE_UNTIL", "Likewise.", str, "", metavar="TIME"),
)
