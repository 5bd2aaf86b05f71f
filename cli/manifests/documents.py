"""From the bytes of one file to the Kubernetes objects in it, still as JSON."""

import json
from collections.abc import Callable, Iterator
from io import BytesIO
from typing import Any, NamedTuple

import msgspec

from ...schemas.api.meta import Api, decoding_error
from ...schemas.base import InputError
from .yaml_stream import yaml_documents

_JSON_STREAM = msgspec.json.Decoder(msgspec.Raw)
_HELM_PREAMBLE = {"Pulled", "Digest"}  # `helm template oci://...` prints these before the manifests.


class Document(NamedTuple):
    place: str
    api_version: str
    kind: str
    metadata: msgspec.Raw
    whole: msgspec.Raw


class _Envelope(Api):
    api_version: str | None = None
    kind: str | None = None
    metadata: msgspec.Raw = msgspec.Raw(b"{}")
    items: msgspec.Raw = msgspec.Raw()


def documents_in(stream: BytesIO, warn: Callable[[str], None]) -> Iterator[Document]:
    """With Lists unpacked. JSON is YAML too, but far quicker to read as JSON."""
    data = stream.getvalue()
    try:
        # Objects may follow one another, as jq prints them.
        found = [(f"document {number}", each) for number, each in enumerate(_JSON_STREAM.decode_lines(data), 1)]
    except msgspec.DecodeError as error:
        if "truncated" in str(error) and data.lstrip().startswith((b"{", b"[")):
            raise InputError("broken JSON: the file ends too early") from None
        found = [(f"line {line}", each) for line, each in yaml_documents(stream, warn)]
    if not found:
        warn("holds no objects")
    for place, raw in found:
        yield from _unpacked(place, raw)


def decode(raw: msgspec.Raw, shape: Any = Any) -> Any:
    try:
        return msgspec.json.decode(raw, type=shape)
    except msgspec.ValidationError as error:
        raise decoding_error(error) from None
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise InputError(f"broken JSON: {error}") from None


def repeated_keys(raw: msgspec.Raw) -> list[str]:
    """Those that one JSON object gives different values. msgspec keeps the last in silence."""
    found = []

    def note(members: list[tuple[str, Any]]) -> dict[str, Any]:
        last = dict(members)
        if len(last) < len(members):
            found.extend([key for key, value in members if value != last[key]])
        return last

    json.loads(bytes(raw), object_pairs_hook=note)
    return found


def _unpacked(place: str, raw: msgspec.Raw, parent: _Envelope | None = None) -> Iterator[Document]:
    try:
        is_array = memoryview(raw)[0] == ord("[")
        envelope = _Envelope("v1", "List", items=raw) if is_array else decode(raw, _Envelope | None) or _Envelope()
        if parent and not envelope.kind:  # The items of a PodList do not repeat their kind.
            envelope.kind, envelope.api_version = str(parent.kind).removesuffix("List"), parent.api_version
        if not envelope.kind or not envelope.api_version:
            if _HELM_PREAMBLE.issuperset(decode(raw) or ()):
                return
            raise InputError(f"not a Kubernetes object: it has no {'apiVersion' if envelope.kind else 'kind'}")
        is_list = envelope.kind.endswith("List") and len(envelope.items) > 0
        items = decode(envelope.items, list[msgspec.Raw] | None) if is_list else None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None
    if not is_list:
        yield Document(place, envelope.api_version, envelope.kind, envelope.metadata, raw)
    for index, item in enumerate(items or ()):
        yield from _unpacked(f"{place}, items[{index}]", item, envelope)
