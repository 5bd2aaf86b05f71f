"""YAML documents as JSON.

They are built from the parser's events because `yaml.load` takes twice as long, overflows the C stack on deep
nesting, and cannot bound what aliases expand to.
"""

import math
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from io import BytesIO
from itertools import islice
from typing import Any

import msgspec
import yaml

from ...schemas.base import InputError

MAX_DEPTH = 100
MAX_ALIASED_CHARACTERS = 20_000_000

_RESOLVER = yaml.SafeLoader("")
_JSON_TAGS = {f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float")}
_TEMPLATE = "is this a template that has not been rendered?"
# The parser's own words for these do not say what to mend.
_SLIPS = {
    r"(?m)^ *\t": "found a tab; indent with spaces",
    r"(?m)^```": "found a Markdown fence; remove it",
    r"(?m)(^ *|:|-)\xa0": "found a no-break space, as web pages have; use a plain one",
    r"\{\{": _TEMPLATE,
}


def yaml_documents(stream: BytesIO, warn: Callable[[str], None]) -> Iterator[tuple[int, msgspec.Raw]]:
    """Each document that is not empty, with the line that it starts on."""
    try:
        yield from _Builder(stream, warn).documents()
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark or error.context_mark
        assert mark
        stream.seek(0)
        nearby = b"".join(islice(stream, max(mark.line - 1, 0), mark.line + 1)).decode(errors="replace")
        problem = _slip_in(nearby) or " ".join(filter(None, [error.problem, error.context]))
        raise InputError(f"line {mark.line + 1}, column {mark.column + 1}: broken YAML or JSON: {problem}") from None
    except yaml.reader.ReaderError as error:
        line = stream.getvalue().count(b"\n", 0, error.position) + 1
        raise InputError(f"line {line}: not plain text in UTF-8 or UTF-16: {error.reason}") from None


def _slip_in(text: str) -> str:
    return next((advice for pattern, advice in _SLIPS.items() if re.search(pattern, text)), "")


class _Builder:
    def __init__(self, stream: BytesIO, warn: Callable[[str], None]) -> None:
        self._next: Any = yaml.CSafeLoader(stream).get_event
        self._warn = warn
        self._anchors: dict[str, tuple[Any, int]] = {}
        self._aliased = 0

    def documents(self) -> Iterator[tuple[int, msgspec.Raw]]:
        while type(event := self._next()) is not yaml.StreamEndEvent:
            if type(event) is yaml.DocumentStartEvent:
                self._anchors.clear()
                first = self._next()
                document = self._value(first, 0)
                if isinstance(document, str):
                    raise _refusal(first, _slip_in(document) or "not a Kubernetes object, but plain text")
                if document is not None:
                    yield first.start_mark.line + 1, _as_json(document)

    def _value(self, event: Any, depth: int, is_dump: bool = False) -> Any:
        kind, aliased_before = type(event), self._aliased
        value: Any
        last = event
        if kind is yaml.ScalarEvent:
            value = _plain(event.value) if event.implicit[0] or event.tag in _JSON_TAGS else event.value
        elif kind is yaml.AliasEvent:
            return self._alias(event)
        elif depth == MAX_DEPTH:
            raise _refusal(event, f"nested deeper than the limit of {MAX_DEPTH} levels")
        elif kind is yaml.MappingStartEvent:
            value, last = self._mapping(depth + 1)
        else:
            value = []
            while type(last := self._next()) is not yaml.SequenceEndEvent:
                item = self._value(last, depth + 1)
                value.append(_as_json(item) if is_dump else item)  # A fifth of the memory.
        if event.anchor:
            written = last.end_mark.index - event.start_mark.index
            self._anchors[event.anchor] = value, written + self._aliased - aliased_before
        return value

    def _mapping(self, depth: int) -> tuple[dict[str, Any], Any]:
        """With the event that ends it."""
        own: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while type(event := self._next()) is not yaml.MappingEndEvent:
            key = event.value if type(event) is yaml.ScalarEvent and not event.anchor else self._value(event, depth)
            if type(key) is not str:
                raise _refusal(event, f"a key must be text; {_TEMPLATE}")
            value = self._value(self._next(), depth, depth == 1 and key == "items")
            if key == "<<":
                for each in value if isinstance(value, list) else [value]:
                    if not isinstance(each, dict):
                        raise _refusal(event, "only mappings can be merged with <<")
                    merged = each | merged
                continue
            if key in own:
                if depth == 1 and key in ("apiVersion", "kind"):
                    raise _refusal(event, f"a second {key}; put a line of --- between objects")
                if own[key] != value:
                    self._warn(str(_refusal(event, f"{key} is given twice, and only this one counts")))
            own[key] = value
        return merged | own if merged else own, event

    def _alias(self, event: Any) -> Any:
        if event.anchor not in self._anchors:
            raise _refusal(event, f"the alias *{event.anchor} has no finished anchor before it in its document")
        value, size = self._anchors[event.anchor]
        self._aliased += size
        if self._aliased > MAX_ALIASED_CHARACTERS:
            raise _refusal(event, f"aliases expand past the limit of {MAX_ALIASED_CHARACTERS:,} characters")
        return value


def _as_json(value: Any) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(value))


@lru_cache(maxsize=1 << 14)
def _plain(text: str) -> Any:
    """An unquoted scalar. Dates and base-60 numbers stay text, as they do for kubectl."""
    tag = _RESOLVER.resolve(yaml.ScalarNode, text, (True, False))
    if tag not in _JSON_TAGS or ":" in text:
        return text
    try:
        value = _RESOLVER.yaml_constructors[tag](_RESOLVER, yaml.ScalarNode(tag, text))
        if type(value) is int and str(value) != text:
            return float(value)  # Such as 010. An int may be taken for text, which this would not spell.
        return value if value is None or math.isfinite(value) else text
    except ValueError, OverflowError:
        return text


def _refusal(event: Any, problem: str) -> InputError:
    return InputError(f"line {event.start_mark.line + 1}: {problem}")
