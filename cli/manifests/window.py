"""One window as files for `plan`."""

import shlex
from collections.abc import Collection, Iterator
from pathlib import Path

import msgspec
import yaml
from msgspec.structs import replace

from ...schemas import names
from ...schemas.catalog import Catalog, Offering
from ...schemas.catalog_export import write_catalog
from ...schemas.cluster import ClusterObject, NodeClass, Pod, Pool
from ...schemas.events import Cut
from ...schemas.plan import FEATURE_GATES, Policy
from ...streams.codecs import KINDS
from ...streams.decide import due_pods
from ...streams.state import State
from ..flags import Flag
from ..policy import POLICY
from .restore import manifest_of


def write_window(state: State, cut: Cut, folder: Path) -> str:
    """Settles the state. Returns the command that plans the files as the window was planned."""
    state.settle(cut)
    documents = msgspec.json.decode(msgspec.json.encode([*filter(None, map(manifest_of, _objects(state, cut)))]))
    objects, prices = folder / "cluster.yaml", folder / "catalog.json"
    folder.mkdir(parents=True, exist_ok=True)
    objects.write_bytes(yaml.dump_all(documents, Dumper=yaml.CSafeDumper, sort_keys=False, encoding="utf-8"))
    if state.catalog:
        prices.write_bytes(write_catalog(_without(state.catalog, {*cut.unavailable})))
    return shlex.join(["headrace", "plan", "-f", str(objects), "--catalog", str(prices), *_flags(cut.policy)])


def _objects(state: State, cut: Cut) -> Iterator[ClusterObject]:
    """A promised pod is bound to its node or claim. Unbound pods that the window did not plan are left out."""
    cluster, due = state.cluster(), {pod.key for pod in due_pods(state, cut)[0]}
    for kind in KINDS.values():
        for key, each in sorted(cluster.all(kind).items()):
            if isinstance(each, Pod) and not each.node:
                if key in due:
                    yield each
            elif not isinstance(each, Pool) or each.node_class in cluster.all(NodeClass):
                yield each


def _without(catalog: Catalog, sold_out: Collection[Offering]) -> Catalog:
    types = (
        replace(
            each,
            on_demand=tuple(p for p in each.on_demand if Offering(names.ON_DEMAND, each.name, p[0]) not in sold_out),
            spot=tuple(p for p in each.spot if Offering(names.SPOT, each.name, p[0]) not in sold_out),
        )
        for each in catalog.types
    )
    return replace(catalog, types=tuple(types))


def _flags(policy: Policy) -> Iterator[str]:
    for field, flag in POLICY.members.items():
        value = getattr(policy, field)
        if not isinstance(flag, Flag) or value == getattr(Policy(), field):
            continue
        name = flag.name.replace("_", "-")
        if field == "feature_gates":
            value = tuple(f"{gate}={str(gate in value).lower()}" for gate in FEATURE_GATES)
        if isinstance(value, bool):
            yield f"--{'' if value else 'no-'}{name}"
        else:
            yield f"--{name}={','.join(value) if isinstance(value, tuple) else value}"
