"""What a node class's own user data reserves for the kubelet and the system. It makes nodes smaller all the same."""

import re
from collections.abc import Iterator
from contextlib import suppress
from functools import reduce
from operator import getitem
from typing import Any
lazy import email
lazy import tomllib

lazy import yaml

_NAMES = ("kubeReserved", "systemReserved", "evictionHard")
# By family, where a parsed document has the kubelet's settings, and what it calls those three.
_PLACES = {
    "AL2023": (("spec", "kubelet", "config"), _NAMES),
    "Bottlerocket": (("settings", "kubernetes"), ("kube-reserved", "system-reserved", "eviction-hard")),
}
_LONGEST = 16384  # EC2's limit, so longer user data never launches.


def reserved_by(user_data: str, family: str) -> dict[str, dict[str, Any]]:
    """In the form of `spec.kubelet`. Scripts are not read, and validation reports what cannot be parsed."""
    found: dict[str, dict[str, Any]] = {}
    if family in _PLACES and len(user_data) <= _LONGEST and re.search("(?i)reserved|eviction", user_data):
        path, keys = _PLACES[family]
        for document in _documents(user_data, family):
            for name, key in zip(_NAMES, keys, strict=True):
                with suppress(LookupError, TypeError, ValueError):
                    found[name] = found.get(name, {}) | dict(reduce(getitem, (*path, key), document))
    return found


def _documents(user_data: str, family: str) -> Iterator[Any]:
    if family == "Bottlerocket":
        with suppress(ValueError, RecursionError):
            yield tomllib.loads(user_data)
        return
    message = email.message_from_string(user_data.lstrip())
    parts = [each.get_payload(decode=True) for each in message.walk() if each.get_content_subtype() == "node.eks.aws"]
    for text in parts or [user_data]:
        with suppress(yaml.YAMLError, ValueError, RecursionError):
            yield yaml.safe_load(text)  # type: ignore[arg-type]
