"""Records to bytes and back. Every reader decodes through here, so all of them skip the same records."""

import time
import zlib
from collections.abc import Callable
from datetime import UTC, datetime
from functools import lru_cache
from typing import Any, NamedTuple, get_args

import msgspec

from ..schemas import events
from ..schemas.catalog import Catalog
from ..schemas.cluster import Claim, ClusterObject, Node, Pod, Shape
from ..schemas.contract import cloud_event_type
from . import topics
from .pod_decoder import pod_decoder

KINDS: dict[str, type[ClusterObject]] = {kind.__name__: kind for kind in get_args(ClusterObject)}
_CATALOG_LIMIT_BYTES = 64 * 2**20
_Decoder = Callable[[bytes], Any]

encode = msgspec.json.Encoder().encode


class Undecodable(Exception):
    """Skip this record, and say why in a dead letter."""


class Message(NamedTuple):
    topic: str
    key: str
    value: bytes | None
    at: int | None = None
    headers: tuple[tuple[str, bytes], ...] = ()


class Change(msgspec.Struct, frozen=True, gc=False):
    """An object as it now is, or None once it is gone."""

    kind: type[ClusterObject]
    key: str
    record: ClusterObject | None


def now_ms() -> int:
    return time.time_ns() // 1_000_000


def iso_time(at: int) -> str:
    return datetime.fromtimestamp(at / 1000, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def topic_of(kind: type) -> str:
    return topics.PODS if kind is Pod else topics.NODES if kind in (Node, Claim) else topics.RESOURCES


def change_message(kind: type, key: str, record: ClusterObject | None) -> Message:
    return Message(topic_of(kind), f"{kind.__name__}/{key}", None if record is None else encode(record))


def catalog_message(catalog: Catalog) -> Message:
    return Message(topics.CATALOG, "catalog", zlib.compress(encode(catalog)))


def decision_message(decision: events.Decision, source: str) -> Message:
    """A CloudEvent in Kafka's binary mode."""
    headers = {
        "ce_specversion": "1.0",
        "ce_id": decision.id,
        "ce_source": f"/{source}",
        "ce_type": cloud_event_type(decision.type),
        "ce_subject": decision.subject,
        "ce_time": iso_time(decision.at),
        "content-type": "application/json",
    }
    encoded = tuple((name, value.encode()) for name, value in headers.items())
    return Message(topics.DECISIONS, decision.subject, encode(decision), decision.at, encoded)


def decode(topic: str, key: bytes | None, value: bytes | None) -> Any:
    """A Change for the watched topics, and the topic's own record for the others."""
    try:
        # The scheduler's windows are compressed on the way, and may list every offering there is.
        if value is not None and len(value) > topics.RECORD_LIMIT_BYTES and topic != topics.WINDOWS:
            raise Undecodable(f"{len(value):,} bytes is over the limit of {topics.RECORD_LIMIT_BYTES:,}")
        if (kinds := _KINDS_IN.get(topic)) is None:
            return _DECODERS[topic](value or b"")
        name, _, object_key = (key or b"").decode().partition("/")
        if name not in kinds or not object_key:
            raise Undecodable("the key names no object of this topic")
        kind, decoder = kinds[name]
        if value is None:
            return Change(kind, object_key, None)
        record = decoder(value)
    except (msgspec.DecodeError, UnicodeDecodeError, zlib.error, RecursionError) as error:
        raise Undecodable(str(error)[:200]) from error
    if record.key != object_key:
        raise Undecodable("the key names another object than the value does")
    return Change(kind, record.key, record)  # With its own copy of the key, so that only one is kept.


@lru_cache(maxsize=16_384)
def shared_shape(shape: Shape) -> Shape:
    """One copy for all the replicas of a workload."""
    return shape


def _catalog(value: bytes) -> Catalog:
    return msgspec.json.decode(zlib.decompressobj().decompress(value, _CATALOG_LIMIT_BYTES), type=Catalog)


_KINDS_IN: dict[str, dict[str, tuple[type[ClusterObject], _Decoder]]] = {
    topic: {
        name: (kind, pod_decoder(shared_shape) if kind is Pod else msgspec.json.Decoder(kind).decode)
        for name, kind in KINDS.items()
        if topic_of(kind) == topic
    }
    for topic in topics.WATCHED
}
_DECODERS: dict[str, _Decoder] = {
    topics.EPOCH: msgspec.json.Decoder(events.Epoch).decode,
    topics.HEARTBEATS: msgspec.json.Decoder(events.Heartbeat).decode,
    topics.CATALOG: _catalog,
    topics.CAPACITY: msgspec.json.Decoder(events.Release).decode,
    topics.WINDOWS: msgspec.json.Decoder(events.Window).decode,
    topics.DECISIONS: msgspec.json.Decoder(events.AnyDecision).decode,
    topics.CHECKPOINTS: msgspec.msgpack.Decoder(events.CheckpointPart).decode,
    topics.LAUNCHES: msgspec.json.Decoder(events.Launch).decode,
    topics.DEAD_LETTERS: msgspec.json.Decoder(events.DeadLetter).decode,
}
