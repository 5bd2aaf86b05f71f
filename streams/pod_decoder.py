"""Pods are most of every log, and a shape is most of a pod, so a shape that was seen before is not decoded again."""

from collections.abc import Callable
from functools import lru_cache

import msgspec
from msgspec.structs import astuple

from ..schemas.cluster import Pod, Shape

_SHAPE, _WORKLOAD, _NODE = map(Pod.__struct_fields__.index, ("shape", "workload", "node"))


class _Unopened(Pod, frozen=True):
    shape: msgspec.Raw  # type: ignore[assignment]


def pod_decoder(share: Callable[[Shape], Shape]) -> Callable[[bytes], Pod]:
    decode_pod, decode_shape = msgspec.json.Decoder(_Unopened).decode, msgspec.json.Decoder(Shape).decode

    @lru_cache(maxsize=16_384)
    def shape_of(text: bytes) -> Shape:
        return share(decode_shape(text))

    # One copy of each name saves memory, and makes every later lookup by it cheaper.
    shared_name = lru_cache(maxsize=65_536)(str)

    def decode(value: bytes) -> Pod:
        fields = [*astuple(decode_pod(value))]
        fields[_SHAPE] = shape_of(bytes(fields[_SHAPE]))
        fields[_WORKLOAD], fields[_NODE] = shared_name(fields[_WORKLOAD]), shared_name(fields[_NODE])
        return Pod(*fields)

    return decode
