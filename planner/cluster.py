"""The planner's picture of a cluster: the last record of every object, and indexes that follow them."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from msgspec.structs import replace

from ..schemas import names
from ..schemas.catalog import Catalog
from ..schemas.cluster import ClusterObject, Node, NodeClass, Overlay, Pod, Pool
from ..schemas.plan import Policy
from .instance_types import tenancy_of
from .occupancy import Occupancy
from .type_table import TypeTable

_Changes = dict[type[ClusterObject], dict[str, ClusterObject | None]]


class Cluster:
    def __init__(self) -> None:
        self.catalog: Catalog | None = None
        self.occupancy = Occupancy()
        self._objects: dict[type, dict[str, Any]] = defaultdict(dict)
        self._tables: dict[NodeClass, TypeTable] = {}
        self._labels: dict[str, dict[str, str]] = {}  # By Node.
        self._tables_from: tuple[Catalog | None, Policy] | None = None
        self._before: _Changes | None = None

    def all[T: ClusterObject](self, kind: type[T]) -> Mapping[str, T]:
        return self._objects[kind]

    def put(self, objects: Iterable[ClusterObject]) -> None:
        by_kind: dict[type[ClusterObject], dict[str, ClusterObject]] = defaultdict(dict)
        for each in objects:
            by_kind[type(each)][each.key] = each
        for kind, changes in by_kind.items():
            self.update(kind, changes)

    def remove(self, kind: type[ClusterObject], keys: Iterable[str]) -> None:
        self.update(kind, dict.fromkeys(keys))

    def update(self, kind: type[ClusterObject], changes: Mapping[str, Any]) -> None:
        """None removes an object."""
        known = self._objects[kind]
        if self._before is not None:
            before = self._before[kind]
            for key in changes:
                before.setdefault(key, known.get(key))
        old = [*filter(None, map(known.pop, changes, repeat(None)))]
        new = {key: each for key, each in changes.items() if each is not None}
        known.update(new)
        if kind is Pod:
            self.occupancy.count(old, -1)
            self.occupancy.count(new.values(), 1)
        elif kind is Node:
            for key in changes:
                self._labels.pop(key, None)

    def labels_of(self, node: Node) -> dict[str, str]:
        """As selectors see them. The result is shared, and must not be changed."""
        if (labels := self._labels.get(node.key)) is None:
            name = node.key
            labels = self._labels[name] = {names.HOSTNAME: name, **dict(node.labels), names.NODE_NAME_FIELD: name}
        return labels

    @contextmanager
    def trial(self) -> Iterator[None]:
        """Whatever is put or removed inside is undone at the end."""
        before: _Changes = defaultdict(dict)
        outer, self._before = self._before, before
        try:
            yield
        finally:
            self._before = None
            for kind, changes in before.items():
                self.update(kind, changes)
            self._before = outer

    def overlays(self, policy: Policy) -> list[Overlay]:
        return list(self.all(Overlay).values()) if "NodeOverlay" in policy.feature_gates else []

    def resolve(self, policy: Policy) -> dict[str, TypeTable]:
        """The offerings of each pool's node class, by pool. Classes that differ only in name share a table."""
        if self.catalog is None:
            return {}
        known = self._tables if self._tables_from == (self.catalog, policy) else {}
        classes = self.all(NodeClass)
        contents = {
            key: replace(classes[pool.node_class], key="", not_ready="", tenancy=tenancy_of(pool))
            for key, pool in self.all(Pool).items()
            if pool.node_class in classes
        }
        self._tables = {each: known.get(each) or TypeTable(self.catalog, each, policy) for each in {*contents.values()}}
        self._tables_from = (self.catalog, policy)
        return {name: self._tables[each] for name, each in contents.items()}
