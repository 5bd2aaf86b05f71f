"""Requests to the API server.

    async with connect() as api:
        pod = await api.get(PODS, "default/web-0")
        await api.patch(NODES, "node-1", {"metadata": {"labels": {"team": "a"}}})

Bodies may be dicts or msgspec Structs. Replies are dicts, unless `into` names a type to decode them into.
A request that gets no answer, 429 or 5xx is sent again, so a write may arrive twice: a create then raises
AlreadyExists, and a JSON patch that appends to a list appends twice.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, overload

import msgspec
import tenacity

from .errors import Conflict, Expired, NotFound, Unreachable
from .resources import Json, Resource, api_version, collection_path, object_path
from .transport import JSON, Transport, open_transport

PatchType = Literal["merge", "strategic-merge", "json"]

PAGE_SIZE = 1000
_READ_SECONDS = 65  # The server gives up on a request after 60.


class ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    continuation: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    """Part of a listing. Items of built-in kinds lack `apiVersion` and `kind`."""

    metadata: ListMeta
    items: list[msgspec.Raw] | None = None


def _retrying(on: type[Exception], attempts: int, first_wait: float) -> Any:
    return tenacity.retry(
        retry=tenacity.retry_if_exception_type(on),
        stop=tenacity.stop_after_attempt(attempts),
        wait=tenacity.wait_exponential(first_wait, max=2) + tenacity.wait_random(0, first_wait),
        reraise=True,
    )


def selectors(labels: str, fields: str) -> dict[str, str]:
    return {name: value for name, value in (("labelSelector", labels), ("fieldSelector", fields)) if value}


class Client:
    """At most `concurrency` requests are in flight; the rest wait in order. Gather as many as you like."""

    def __init__(self, transport: Transport, concurrency: int = 32, attempts: int = 6) -> None:
        self.transport = transport
        self._slots = asyncio.Semaphore(concurrency)
        self._send = _retrying(Unreachable, attempts, 0.2)(self._send_once)

    def lane(self, concurrency: int = 4, attempts: int = 6) -> Client:
        """A client on the same connections whose requests do not queue behind this one's."""
        return Client(self.transport, concurrency, attempts)

    async def request(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Mapping[str, str] | None = None,
        content_type: str = JSON,
    ) -> bytes:
        # The slot is kept between tries, so that a struggling server sees less of us.
        async with self._slots:
            reply: bytes = await self._send(method, path, msgspec.to_builtins(body), query, content_type)
        return reply

    async def _send_once(
        self, method: str, path: str, body: object, query: Mapping[str, str] | None, content_type: str
    ) -> bytes:
        async with self.transport.open(
            method, path, query=query, body=body, content_type=content_type, read_seconds=_READ_SECONDS
        ) as reply:
            return await reply.read()

    @overload
    async def get(self, resource: Resource, key: str) -> Json: ...
    @overload
    async def get[T](self, resource: Resource, key: str, into: type[T]) -> T: ...
    async def get(self, resource: Resource, key: str, into: Any = Json) -> Any:
        return msgspec.json.decode(await self.request("GET", object_path(resource, key)), type=into)

    @overload
    async def find(self, resource: Resource, key: str) -> Json | None: ...
    @overload
    async def find[T](self, resource: Resource, key: str, into: type[T]) -> T | None: ...
    async def find(self, resource: Resource, key: str, into: Any = Json) -> Any:
        """As `get`, with None for an object that does not exist."""
        try:
            return await self.get(resource, key, into)
        except NotFound:
            return None

    async def pages(
        self, resource: Resource, *, namespace: str = "", labels: str = "", fields: str = "", size: int = PAGE_SIZE
    ) -> AsyncIterator[Page]:
        """One consistent listing. Raises Expired if it takes so long that the server forgets the snapshot."""
        path, query = collection_path(resource, namespace), {**selectors(labels, fields), "limit": str(size)}
        while True:
            page = msgspec.json.decode(await self.request("GET", path, query=query), type=Page)
            yield page
            if not page.metadata.continuation:
                return
            query["continue"] = page.metadata.continuation

    @overload
    async def list(
        self, resource: Resource, *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> Sequence[Json]: ...
    @overload
    async def list[T](
        self, resource: Resource, into: type[T], *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> Sequence[T]: ...
    async def list(
        self, resource: Resource, into: Any = Json, *, namespace: str = "", labels: str = "", fields: str = ""
    ) -> Any:
        decode = msgspec.json.Decoder(into).decode

        async def whole() -> Sequence[Any]:
            pages = self.pages(resource, namespace=namespace, labels=labels, fields=fields)
            return [decode(item) async for page in pages for item in page.items or ()]

        return await _retrying(Expired, 3, 0.2)(whole)()

    async def create(self, resource: Resource, body: object) -> Json:
        """`apiVersion` and `kind` are filled in. The namespace is the body's, or `default`."""
        obj = {**msgspec.to_builtins(body), "apiVersion": api_version(resource), "kind": resource.kind}
        path = collection_path(resource, obj["metadata"].get("namespace") or "default")
        return _decode(await self.request("POST", path, obj))

    async def patch(
        self, resource: Resource, key: str, body: object, how: PatchType = "merge", *, subresource: str = ""
    ) -> Json:
        """A `metadata.resourceVersion` in a merge patch makes it a compare-and-swap, which raises Conflict."""
        if how == "json" and isinstance(body, tuple):
            body = [*body]  # The transport takes anything but a list for a strategic merge.
        path = object_path(resource, key, subresource)
        return _decode(await self.request("PATCH", path, body, content_type=f"application/{how}-patch+json"))

    async def patch_status(self, resource: Resource, key: str, status: object, how: PatchType = "merge") -> Json:
        """Merge into `status`. A plain merge replaces whole lists: for conditions, see `conditions.set_conditions`."""
        return await self.patch(resource, key, {"status": status}, how, subresource="status")

    async def modify(
        self,
        resource: Resource,
        key: str,
        change: Callable[[Json], Json | None],
        *,
        subresource: str = "",
        known: Json | None = None,
    ) -> Json:
        """Read, change and write, starting again whenever someone else wrote in between. Returns the result.

        `change` is given the object, and returns a merge patch, or None to leave it alone. A `known` copy saves the
        first read; if it is out of date and `change` finds nothing to do in it, nothing is written.
        """

        async def attempt() -> Json:
            nonlocal known
            obj, known = known or await self.get(resource, key), None
            if (patch := change(obj)) is None:
                return obj
            metadata = {**patch.get("metadata", {}), "resourceVersion": obj["metadata"]["resourceVersion"]}
            return await self.patch(resource, key, {**patch, "metadata": metadata}, subresource=subresource)

        result: Json = await _retrying(Conflict, 12, 0.01)(attempt)()
        return result

    async def delete(
        self, resource: Resource, key: str, *, uid: str = "", version: str = "", grace_seconds: int | None = None
    ) -> bool:
        """False if it was gone already. Raises Conflict if a given `uid` or `version` is not the object's."""
        preconditions = {name: value for name, value in (("uid", uid), ("resourceVersion", version)) if value}
        options = {"preconditions": preconditions, "gracePeriodSeconds": grace_seconds}
        try:
            await self.request("DELETE", object_path(resource, key), {**options, "propagationPolicy": "Background"})
        except NotFound:
            return False
        return True


_decode = msgspec.json.Decoder(Json).decode


@asynccontextmanager
async def connect(kubeconfig: str | Path | None = None, concurrency: int = 32) -> AsyncIterator[Client]:
    """Nothing is dialled yet. Raises InputError if no credentials can be loaded."""
    async with open_transport(kubeconfig) as transport:
        yield Client(transport, concurrency)
