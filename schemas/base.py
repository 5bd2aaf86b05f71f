"""The base of every record, and the small value types that records share."""

from collections.abc import Mapping

import msgspec

# Sorted pairs stand in for dicts, so that records can be hashed and encode to the same bytes every time.
Labels = tuple[tuple[str, str], ...]
Resources = tuple[tuple[str, int], ...]  # cpu in millicores, everything else in whole units; no zeros


class Record(msgspec.Struct, frozen=True, rename="camel", omit_defaults=True, gc=False):
    """Immutable data that is stored in Kafka. A new field needs a default, so that old records still open."""


class InputError(Exception):
    """Something the user gave us is wrong. The message is one line that names the cause."""


class OperationError(Exception):
    """Something we depend on failed, such as a broker that cannot be reached. The message is one line."""


def pairs[V](mapping: Mapping[str, V]) -> tuple[tuple[str, V], ...]:
    return tuple(sorted(mapping.items()))


def resources(amounts: Mapping[str, int]) -> Resources:
    return tuple(sorted((name, amount) for name, amount in amounts.items() if amount))
