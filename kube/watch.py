"""List, then watch, for ever.

    async for batch in Watch(api, PODS, ApiPod):
        for event in batch.events: ...
        if batch.listed is not None: ...  # Whatever you hold that is not in it has vanished.

The watch moves on only when the consumer asks for the next batch, so a reconnection skips nothing.
"""

import asyncio
import logging
import random
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from .client import PAGE_SIZE, Client, selectors
from .errors import Expired, KubeError, NotFound, Unreachable
from .resources import Resource, collection_path

log = logging.getLogger(__name__)

_FIRST_WAIT_SECONDS, _LONGEST_WAIT_SECONDS = 0.1, 5.0


class Event[T](msgspec.Struct, gc=False):
    """An object as it now is or, if `deleted`, as it last was. When it cannot be decoded, `error` says why."""

    key: str
    object: T | None
    deleted: bool = False
    error: str = ""


class Batch[T](msgspec.Struct):
    """What arrived together, in order. `listed` comes with the last batch of each listing: every key that exists."""

    events: list[Event[T]]
    listed: frozenset[str] | None = None


class _Line(msgspec.Struct, gc=False):
    type: str
    object: msgspec.Raw


class _Metadata(msgspec.Struct, rename="camel", gc=False):
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct, gc=False):
    metadata: _Metadata


_decode_line = msgspec.json.Decoder(_Line).decode
_decode_head = msgspec.json.Decoder(_Head).decode


class Watch[T]:
    """`into` is a Struct of the fields that you need, `dict`, or `msgspec.Raw` for the bytes.

    No failure of the API server ends it. `current` is true while it is connected and the consumer has been through
    a full listing; otherwise `error` is the latest failure, if there was one.
    """

    def __init__(
        self,
        api: Client,
        resource: Resource,
        into: type[T],
        *,
        namespace: str = "",
        labels: str = "",
        fields: str = "",
        page_size: int = PAGE_SIZE,
        renew_seconds: int = 30,
        optional: bool = False,
    ) -> None:
        """The server is asked to end each connection after `renew_seconds`, which is how a dead one is noticed.

        An `optional` kind that the server does not have counts as empty, until its CRD appears.
        """
        self._optional = optional
        self.resource = resource
        self.current = False
        self.error: KubeError | None = None
        self._api = api.lane(1, attempts=3)  # Or one throttled page would undo a long listing.
        self._decode = msgspec.json.Decoder(into).decode
        self._namespace, self._labels, self._fields = namespace, labels, fields
        self._page_size, self._renew_seconds = page_size, renew_seconds
        self._version = ""  # Empty when a listing is due.

    async def __aiter__(self) -> AsyncGenerator[Batch[T]]:
        clock, wait = asyncio.get_running_loop().time, _FIRST_WAIT_SECONDS
        self._version = ""
        try:
            while True:
                started = clock()
                try:
                    for step in (self._follow,) if self._version else (self._list, self._follow):
                        async with aclosing(step()) as batches:
                            async for batch in batches:
                                yield batch
                except KubeError as error:
                    if self._optional and isinstance(error, NotFound):
                        yield Batch([], frozenset())
                        self.current, self.error, self._version = True, None, ""
                        await asyncio.sleep(_LONGEST_WAIT_SECONDS)
                        continue
                    self._note(error)
                if self.current and clock() - started >= 1:
                    wait = _FIRST_WAIT_SECONDS
                    continue
                await asyncio.sleep(wait * random.uniform(0.5, 1))
                wait = min(2 * wait, _LONGEST_WAIT_SECONDS)
        finally:
            self.current = False

    def _note(self, error: KubeError) -> None:
        if isinstance(error, Expired):
            self._version = ""
            log.info("listing %s again: %s", self.resource.plural, error)
        elif self.error is None or self.error.status != error.status:
            log.warning("cannot watch %s, and will keep trying: %s", self.resource.plural, error)
        self.current, self.error = False, error

    async def _list(self) -> AsyncGenerator[Batch[T]]:
        keys: set[str] = set()
        async for page in self._api.pages(
            self.resource, namespace=self._namespace, labels=self._labels, fields=self._fields, size=self._page_size
        ):
            events = [self._event(item, _decode_head(item).metadata) for item in page.items or ()]
            keys.update(event.key for event in events)
            yield Batch(events, None if page.metadata.continuation else frozenset(keys))
        self._version = page.metadata.resource_version

    async def _follow(self) -> AsyncGenerator[Batch[T]]:
        query = {
            **selectors(self._labels, self._fields),
            "watch": "true",
            "allowWatchBookmarks": "true",
            "resourceVersion": self._version,
            "timeoutSeconds": str(self._renew_seconds),
        }
        path = collection_path(self.resource, self._namespace)
        async with self._api.transport.open("GET", path, query=query, read_seconds=1.5 * self._renew_seconds) as reply:
            self.current, self.error = True, None
            unfinished = b""
            async for chunk in reply.content.iter_any():
                *lines, unfinished = (unfinished + chunk).split(b"\n")
                events, version, failure = self._read(lines)
                if events:
                    yield Batch(events)
                self._version = version
                if failure:
                    raise failure

    def _read(self, lines: list[bytes]) -> tuple[list[Event[T]], str, KubeError | None]:
        """The events up to the first failure, and the version that they lead to."""
        events: list[Event[T]] = []
        version = self._version
        for text in lines:
            try:
                line = _decode_line(text)
                # Nearly always 410 Gone. After any other, such as a version from before a restore, a listing mends too.
                if line.type == "ERROR":
                    return events, version, Expired(f"the watch ended with {bytes(line.object).decode()}", 410)
                metadata = _decode_head(line.object).metadata
            except msgspec.DecodeError as error:
                return events, "", Unreachable(f"the watch of {self.resource.plural} was garbled: {error}")
            version = metadata.resource_version
            if line.type != "BOOKMARK":
                events.append(self._event(line.object, metadata, line.type == "DELETED"))
        return events, version, None

    def _event(self, raw: msgspec.Raw, metadata: _Metadata, deleted: bool = False) -> Event[T]:
        key = f"{metadata.namespace}/{metadata.name}" if metadata.namespace else metadata.name
        try:
            return Event(key, self._decode(raw), deleted)
        except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
            return Event(key, None, deleted, str(error))
