"""A whole state as a few compressed records, so that nobody has to fold the log from its beginning."""

import zlib
from collections import defaultdict
from collections.abc import AsyncIterator, Sequence

import msgspec
from msgspec.structs import force_setattr, replace

from ..schemas.base import Record
from ..schemas.catalog import Catalog
from ..schemas.cluster import ClusterObject, Pod, Shape
from ..schemas.events import CheckpointPart
from . import topics
from .codecs import KINDS, Message, encode
from .reader import Entry, Reader
from .source import decoded
from .state import Ledger, State
from .store import Store

_PART_BYTES = 900_000
_NO_SHAPE = Shape("", (), ())


class _Contents(Record, frozen=True):
    ledger: Ledger
    catalog: Catalog | None
    pods: list[tuple[Shape, list[Pod]]]  # Each shape is stored once.
    others: dict[str, msgspec.Raw]  # A list for each kind.


def dump(state: State, at: int) -> list[Message]:
    """To be written in one transaction."""
    pods: dict[Shape, list[Pod]] = defaultdict(list)
    for pod in state.seen.all(Pod).values():
        pods[pod.shape].append(replace(pod, shape=_NO_SHAPE))
    others = {
        name: msgspec.Raw(encode([*state.seen.all(kind).values()])) for name, kind in KINDS.items() if kind is not Pod
    }
    data = zlib.compress(encode(_Contents(state.ledger, state.catalog, [*pods.items()], others)), level=1)
    chunks = [data[start : start + _PART_BYTES] for start in range(0, len(data), _PART_BYTES)]
    parts = [CheckpointPart(state.ledger.epoch, at, index, len(chunks), chunk) for index, chunk in enumerate(chunks)]
    return [Message(topics.CHECKPOINTS, f"{at}/{each.index}", msgspec.msgpack.encode(each), at) for each in parts]


def load(parts: Sequence[CheckpointPart]) -> State | None:
    """None if they are not one whole checkpoint."""
    try:
        contents = msgspec.json.decode(zlib.decompress(b"".join(each.data for each in parts)), type=_Contents)
        objects: list[ClusterObject] = []
        for name, raw in contents.others.items():
            objects += msgspec.json.decode(raw, type=list[KINDS[name]])  # type: ignore[valid-type]
    except zlib.error, msgspec.DecodeError, KeyError:
        return None
    for shape, pods in contents.pods:
        for pod in pods:
            force_setattr(pod, "shape", shape)
        objects += pods
    return State(contents.ledger, objects, contents.catalog)


async def stored_at(store: Store, offset: int) -> State | None:
    """None if retention has dropped it."""
    return load([each.value for each in await parts_at(store, offset)])


async def oldest_catalog(store: Store) -> Catalog | None:
    """For when the catalogue's own record has been deleted."""
    async for batch in decoded(store, topics.CHECKPOINTS, 0, (await store.extents(topics.CHECKPOINTS))[0]):
        for first in (each for each in batch if not each.error and each.value.index == 0):
            if (state := await stored_at(store, first.offset)) and state.catalog:
                return state.catalog
    return None


async def parts_at(store: Store, offset: int) -> list[Entry]:
    kept = (await store.extents(topics.CHECKPOINTS))[0]
    return await _first(decoded(store, topics.CHECKPOINTS, 0, range(offset, kept.stop))) if offset in kept else []


async def _first(batches: AsyncIterator[list[Entry]]) -> list[Entry]:
    parts: list[Entry] = []
    async for batch in batches:
        parts += [each for each in batch if not each.error]
        if parts and len(parts) >= parts[0].value.count:
            return parts[: parts[0].value.count]
    return []


async def read_latest(reader: Reader, epoch: str, not_before: int) -> State | None:
    """The newest checkpoint, if it is of this epoch and the records that follow it are all still there."""
    first = await reader.last(topics.CHECKPOINTS, lambda part: part.index == 0)
    if first is None or first.value.epoch != epoch or first.value.at < not_before:
        return None
    reader.seek({topics.CHECKPOINTS: first.offset})
    state = load([each.value for each in await _first(reader.to_end())])
    return state if state and await can_follow(reader, state) else None


async def can_follow(reader: Reader, state: State) -> bool:
    starts, ends = await reader.starts(topics.INPUTS), await reader.ends(topics.INPUTS)
    return all(starts[topic] <= state.ledger.offsets[topic] <= ends[topic] for topic in topics.INPUTS)
