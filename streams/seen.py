"""The last record of every object. All records of a key are in one partition, so interleaving cannot matter."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Any

from ..schemas import names
from ..schemas.cluster import Claim, ClusterObject, Node, Pod
from .codecs import Change


class _Index:
    def __init__(self) -> None:
        self._keys: dict[str, set[str]] = defaultdict(set)

    def get(self, value: str) -> set[str]:
        return self._keys.get(value) or set()

    def move(self, key: str, old: str, new: str) -> None:
        if old == new:
            return
        if old:
            keys = self._keys[old]
            keys.discard(key)
            if not keys:
                del self._keys[old]
        if new:
            self._keys[new].add(key)


class Seen:
    def __init__(self) -> None:
        self._objects: dict[type, dict[str, Any]] = defaultdict(dict)
        self._pods: dict[str, Pod] = self._objects[Pod]
        self._pods_by_node = _Index()
        self._by_provider_id: dict[type, _Index] = {Node: _Index(), Claim: _Index()}
        self._by_request: dict[type, _Index] = {Pod: _Index(), Claim: _Index()}

    def __iter__(self) -> Iterator[ClusterObject]:
        return (each for objects in self._objects.values() for each in objects.values())

    def __len__(self) -> int:
        return sum(map(len, self._objects.values()))

    def all[T: ClusterObject](self, kind: type[T]) -> Mapping[str, T]:
        return self._objects[kind]

    def apply(self, change: Change) -> Any:
        """Returns the record that this replaces, or None."""
        kind, key = change.kind, change.key
        new: Any = change.record
        if kind is Pod:
            return self.put_pod(key, new)
        objects = self._objects[kind]
        old = objects.get(key) if new else objects.pop(key, None)
        if new:
            objects[key] = new
        if index := self._by_provider_id.get(kind):
            index.move(key, old.provider_id if old else "", new.provider_id if new else "")
        if kind is Claim:
            self._by_request[Claim].move(key, old.request if old else "", new.request if new else "")
        return old

    def put_pod(self, key: str, new: Pod | None) -> Pod | None:
        """Most records are pods, and few of those change an index."""
        old = self._pods.get(key) if new else self._pods.pop(key, None)
        if new:
            self._pods[key] = new
        if (before := old.node if old else "") != (after := new.node if new else ""):
            self._pods_by_node.move(key, before, after)
        if (old and old.request) or (new and new.request):
            self._by_request[Pod].move(key, old.request if old else "", new.request if new else "")
        return old

    def for_request(self, kind: type[Pod | Claim], request: str) -> set[str]:
        """Consuming pods by the request's key, and claims by its ticket."""
        return self._by_request[kind].get(request)

    def with_provider_id[T: ClusterObject](self, kind: type[T], provider_id: str) -> T | None:
        keys = self._by_provider_id[kind].get(provider_id)
        return self.all(kind)[min(keys)] if keys else None

    def requested_on(self, node: str) -> Counter[str]:
        """By the pods bound there."""
        pods, total = self.all(Pod), Counter[str]()
        for key in self._pods_by_node.get(node):
            total.update({**dict(pods[key].shape.requests), names.PODS: 1})
        return total
