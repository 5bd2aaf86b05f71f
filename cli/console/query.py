"""What the page may ask, and how long answers are cut into pages."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any, Literal

import msgspec

Json = dict[str, Any]

_Time = Annotated[int, msgspec.Meta(ge=0, le=2**45)]
_Text = Annotated[str, msgspec.Meta(max_length=1000)]


class NotFound(Exception):
    """The message is for the page to show."""


class Query(msgspec.Struct, frozen=True, rename={"start": "from", "end": "to"}):
    start: _Time | None = None
    end: _Time | None = None
    last: _Time | None = None  # Milliseconds before the end.
    slices: Annotated[int, msgspec.Meta(ge=1, le=4000)] = 300
    only: Literal["", "launches", "trouble"] = ""
    page: Annotated[int, msgspec.Meta(ge=1)] | None = None
    window: int | None = None
    decision: int = 0  # Its index in the window.
    section: _Text = ""  # The type of decision that `page` turns.
    q: _Text = ""


def paged[T](items: Sequence[T], page: int | None, size: int, render: Callable[[T], Any] = lambda each: each) -> Json:
    """A page past the end gives the last."""
    page = max(min(page or 1, -(-len(items) // size)), 1)
    shown = items[(page - 1) * size : page * size]
    return {"page": page, "size": size, "total": len(items), "items": [render(each) for each in shown]}
