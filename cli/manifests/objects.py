"""The objects of all the manifests as API structs, each once."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from contextlib import suppress
from io import BytesIO
from typing import Any, NamedTuple

import msgspec

from ...schemas.api import workloads
from ...schemas.api.kinds import KINDS
from ...schemas.api.meta import Api, FieldError, decoding_error
from ...schemas.base import InputError
from ..progress import working
from .documents import Document, decode, documents_in, repeated_keys
from .fields import Review, resembled

Warn = Callable[[str], None]


class _Readable(NamedTuple):
    api_version: str
    struct: type[Api]
    namespaced: bool = True


_READABLE = {kind.kind: _Readable(kind.api_version, kind.struct, kind.namespaced) for kind in KINDS} | {
    "Deployment": _Readable("apps/v1", workloads.Replicated),
    "ReplicaSet": _Readable("apps/v1", workloads.Replicated),
    "ReplicationController": _Readable("v1", workloads.Replicated),
    "StatefulSet": _Readable("apps/v1", workloads.StatefulSet),
    "Job": _Readable("batch/v1", workloads.Job),
    "CronJob": _Readable("batch/v1", workloads.CronJob),
    "LimitRange": _Readable("v1", workloads.LimitRange),
    "RuntimeClass": _Readable("node.k8s.io/v1", workloads.RuntimeClass, namespaced=False),
}
_NUMEROUS = ("Pod", "Node", "ReplicaSet")  # In a dump; and nobody edits them there.
_KARPENTER_GROUPS = ("karpenter.sh", "karpenter.k8s.aws")
_CUSTOM_GROUPS = (*_KARPENTER_GROUPS, "autoscaling.x-k8s.io")
_SUCCESSORS = {"Provisioner": "NodePool", "AWSNodeTemplate": "EC2NodeClass", "Machine": "NodeClaim"}


class _Identity(Api):
    name: str = ""
    generate_name: str = ""
    namespace: str = ""
    uid: str = ""


class Manifest(NamedTuple):
    source: str
    kind: str
    object: Any  # The kind's struct.

    def __str__(self) -> str:
        return f"{self.source}: {self.kind} {self.object.metadata.key}"

    def read[T](self, reader: Callable[[Any], T]) -> T:
        """Apply a function to the object, naming the file and the object in any complaint."""
        try:
            return reader(self.object)
        except InputError as error:
            raise InputError(f"{self}: {error}") from None


class Manifests:
    def __init__(self, files: Iterable[tuple[str, bytes]], warn: Warn) -> None:
        self._by_kind: dict[str, dict[str, Manifest]] = defaultdict(dict)
        self._generated: Counter[str] = Counter()
        for source, data in files:
            self._read(source, data, _under(source, warn))

    @property
    def kinds(self) -> set[str]:
        return {kind for kind, found in self._by_kind.items() if found}

    def of(self, kind: str) -> list[Manifest]:
        found = self._by_kind[kind]
        return [found[key] for key in sorted(found)]

    def has(self, kind: str, key: str) -> bool:
        return key in self._by_kind[kind]

    def _read(self, source: str, data: bytes, warn: Warn) -> None:
        stream = BytesIO(data)
        try:
            with working(f"Reading {source}", lambda: stream.tell() / max(len(data), 1)):
                for document in documents_in(stream, warn):
                    title = f"{document.kind} at {document.place}"
                    try:
                        identity = self._identify(document)
                        if identity.name:
                            title = f"{document.kind} {identity.namespace}{identity.namespace and '/'}{identity.name}"
                        self._add(source, document, identity, _under(title, warn))
                    except InputError as error:
                        raise InputError(f"{title}: {error}") from None
        except InputError as error:
            raise InputError(f"{source}: {error}") from None
        except RecursionError:
            raise InputError(f"{source}: nested too deeply") from None

    def _identify(self, document: Document) -> _Identity:
        """Settle the name and namespace as the API server would."""
        identity = _at_once(document.metadata, _Identity) or _converted(
            Review(decode(document.metadata) or {}, _Identity), _Identity, "metadata"
        )
        if not identity.name and identity.generate_name:
            self._generated[identity.generate_name] += 1
            identity.name = f"{identity.generate_name}{self._generated[identity.generate_name]}"
        if readable := _READABLE.get(document.kind):
            identity.namespace = (identity.namespace or "default") if readable.namespaced else ""
        return identity

    def _add(self, source: str, document: Document, identity: _Identity, warn: Warn) -> None:
        kind = document.kind
        readable = _READABLE.get(kind)
        if readable is None or readable.api_version != document.api_version:
            if reason := _why_skipped(document):
                warn(reason)
            return
        if not identity.name:
            raise FieldError("metadata.name", "is missing")
        decoded: Any = _at_once(document.whole, readable.struct) if identity.uid and kind in _NUMEROUS else None
        decoded = decoded or _reviewed(document.whole, readable, bool(identity.uid), warn)
        decoded.metadata.name, decoded.metadata.namespace = identity.name, identity.namespace
        first = self._by_kind[kind].setdefault(decoded.metadata.key, Manifest(source, kind, decoded))
        if first.object is not decoded and first.object != decoded:
            raise InputError(f"conflicts with the {kind} of the same name in {first.source}")


def _under(title: str, warn: Warn) -> Warn:
    return lambda message: warn(f"{title}: {message}")


def _at_once[T](raw: msgspec.Raw, struct: type[T]) -> T | None:
    with suppress(InputError):
        return decode(raw, struct)  # type: ignore[no-any-return]
    return None


def _reviewed(raw: msgspec.Raw, readable: _Readable, stored: bool, warn: Warn) -> Api:
    """What an API server has stored is refused only if it cannot be decoded."""
    review = Review(decode(raw), readable.struct, readable.api_version.startswith(_CUSTOM_GROUPS))
    if review.errors and not stored:
        raise review.errors[0]
    for each in (*review.errors, *review.warnings):
        warn(str(each))
    for key in repeated_keys(raw):
        warn(f"{key} is given twice, and only the last counts")
    return _converted(review, readable.struct)


def _converted[T](review: Review, struct: type[T], path: str = "") -> T:
    try:
        return msgspec.convert(review.tidied, struct)
    except msgspec.ValidationError as error:
        raise decoding_error(error, path) from None


def _why_skipped(document: Document) -> str:
    """A warning for an object whose absence from the plan could mislead. Raises for an outdated or misspelt one."""
    kind, api_version = document.kind, document.api_version
    group = api_version.partition("/")[0]
    if kind in _SUCCESSORS and group in _KARPENTER_GROUPS:
        raise InputError(f"this kind has been replaced by {_SUCCESSORS[kind]}; convert it")
    if readable := _READABLE.get(kind):
        is_standard = "." not in group or group.endswith(".k8s.io") or group in _CUSTOM_GROUPS
        if is_standard or resembled(api_version, [readable.api_version]):
            raise FieldError("apiVersion", f"{api_version} is not supported; use {readable.api_version}")
    elif meant := resembled(kind, [name for name, each in _READABLE.items() if each.api_version == api_version]):
        raise FieldError("kind", f"unknown in {api_version}; did you mean {meant}?")
    if group in _CUSTOM_GROUPS:
        return "this kind is not supported, so nothing is planned for it"
    if kind not in ("CustomResourceDefinition", "ControllerRevision") and b'"containers"' in bytes(document.whole):
        return "cannot expand this kind into pods, so nothing is planned for it"
    return ""
