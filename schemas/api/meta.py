"""What objects of every kind share: metadata, conditions, taints and lists of quantities."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any

import msgspec

from ..base import InputError, Labels, pairs
from ..names import ALIASES
from ..quantity import Quantity, from_thousandths, parse_thousandths


class Api(msgspec.Struct, rename="camel", omit_defaults=True, gc=False):
    """Part of an API object. Fields that a struct does not name are skipped without being decoded."""


class FieldError(InputError):
    """A field holds a value that cannot be used."""

    def __init__(self, field: str, problem: object) -> None:
        super().__init__(f"{field}: {problem}")
        self.field = field
        self.problem = problem

    def under(self, parent: str) -> FieldError:
        return FieldError(f"{parent}.{self.field}", self.problem)


def decoding_error(error: msgspec.ValidationError, parent: str = "") -> FieldError:
    """msgspec's complaint in the words of a manifest."""
    problem, _, path = str(error).partition(" - at `$")
    problem = problem.replace("Invalid enum value", "unknown value").replace("Object missing", "missing")
    if re.match(r"Expected `str.*got `(int|float|bool)`", problem):
        problem += "; put the value in quotes"
    return FieldError((parent + path).strip(".`") or "top level", problem[0].lower() + problem[1:].replace("`", ""))


def schema(*rules: tuple[str, str], **keywords: Any) -> msgspec.Meta:
    """OpenAPI keywords and CEL rules (expression, message) for a CRD.

    Decoding does not enforce them, so whatever a cluster's own version of the CRD admits can still be read.
    """
    if rules:
        keywords["x-kubernetes-validations"] = [{"rule": rule, "message": message} for rule, message in rules]
    return msgspec.Meta(extra_json_schema=keywords)


Timestamp = Annotated[str, schema(format="date-time")]


class OwnerReference(Api, kw_only=True):
    api_version: str = ""
    kind: str
    name: str
    uid: str = ""
    controller: bool = False
    block_owner_deletion: bool = False


class Metadata(Api):
    """Without annotations, which can be large and can hold secrets."""

    name: str = ""
    namespace: str = ""
    uid: str = ""  # Empty in a manifest that no API server has stored.
    resource_version: str = ""
    labels: dict[str, str] = {}
    owner_references: list[OwnerReference] = []
    deletion_timestamp: str | None = None

    @property
    def key(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name


class FullMetadata(Metadata):
    generate_name: str = ""
    generation: int = 0
    creation_timestamp: str | None = None
    annotations: dict[str, str] = {}
    finalizers: list[str] = []


class Condition(Api, omit_defaults=False):
    """A condition of a custom resource. The API requires even the empty message."""

    type: str
    status: Annotated[str, schema(enum=["True", "False", "Unknown"])]
    reason: str = ""
    message: str = ""
    last_transition_time: Timestamp | None = None
    observed_generation: int = 0


Conditions = Annotated[
    list[Condition], schema(**{"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})
]


class BriefCondition(Api):
    type: str = ""
    status: str = ""
    reason: str = ""
    last_transition_time: str | None = None


def is_true(conditions: Iterable[Condition | BriefCondition], kind: str) -> bool:
    return any(condition.type == kind and condition.status == "True" for condition in conditions)


def thousandths(quantities: Mapping[str, Quantity], field: str) -> dict[str, int]:
    parsed = {}
    for name, text in quantities.items():
        try:
            amount = parsed[name] = parse_thousandths(text)
        except InputError as error:
            raise FieldError(f"{field}.{name}", error) from None
        if amount < 0:
            raise FieldError(f"{field}.{name}", f"{text} is negative")
    return parsed


def amounts(quantities: Mapping[str, Quantity], field: str) -> dict[str, int]:
    return {name: from_thousandths(name, amount) for name, amount in thousandths(quantities, field).items()}


def node_labels(labels: Mapping[str, str]) -> Labels:
    """With aliases rewritten. Where both are set, the stable key wins."""
    aliased = {ALIASES[key]: value for key, value in labels.items() if key in ALIASES}
    return pairs(aliased | {key: value for key, value in labels.items() if key not in ALIASES})
