"""What decoding leaves out: misspelt and misplaced fields, the bounds in the CRDs, nulls, and slips in quoting."""

import re
from collections.abc import Collection, Mapping
from difflib import get_close_matches
from functools import cache
from typing import Any

from msgspec import inspect

from ...schemas.api import podspec, selectors, workloads
from ...schemas.api.ec2nodeclass import EC2NodeClassSpec
from ...schemas.api.meta import Api, FieldError, Metadata
from ...schemas.api.nodeclass import KubeletSizing

# Most structs of built-in kinds name only the fields that we read. These name them all.
_COMPLETE = {
    *(podspec.PodTemplate, podspec.ResourceRequirements, podspec.PodToleration, podspec.SpreadConstraint),
    *(podspec.Affinity, podspec.NodeAffinity, podspec.PodAffinity, podspec.PodAffinityTerm),
    *(podspec.PreferredNodeTerm, podspec.PreferredPodTerm),
    *(selectors.NodeSelector, selectors.NodeSelectorTerm, selectors.LabelSelector),
    *(selectors.NodeExpression, selectors.LabelExpression),
}
# In any other, one of these that is unknown has been indented wrongly.
_OFTEN_MISPLACED = {
    *("replicas", "parallelism", "completions", "volumeClaimTemplates", "metadata", "labels"),
    *("containers", "initContainers", "resources", "requests", "limits", "cpu", "memory"),
    *("nodeSelector", "tolerations", "topologySpreadConstraints", "labelSelector", "operator"),
    *("affinity", "nodeAffinity", "podAffinity", "podAntiAffinity"),
}
# Real fields that we do not read, and would otherwise report.
_UNREAD = {
    (Metadata, "creationTimestamp"),
    (podspec.Container, "restartPolicyRules"),
    (podspec.ResourceRequirements, "claims"),
    (podspec.PodToleration, "tolerationSeconds"),
    (podspec.VolumeClaimSpec, "resources"),
    (workloads.JobTemplate, "metadata"),
    (KubeletSizing, "kubeReservedCgroup"),
    (KubeletSizing, "systemReservedCgroup"),
}
_RESOURCE_LISTS = (".requests", ".limits", ".default", ".defaultRequest")
_COUNTS_OR_PERCENTAGES = (".minAvailable", ".maxUnavailable")
_RESOURCES = ("cpu", "memory", "ephemeral-storage", "storage", "pods", "nodes")
_BOUNDS = {"Length": "characters", "Items": "entries", "Properties": "entries"}
_ANY = inspect.AnyType()
_FIELDS: dict[type[Api], dict[str, inspect.Type]] = {}


class Review:
    """`tidied` is the object as its struct can decode it. The structs of a custom resource name every field."""

    def __init__(self, document: Any, struct: type[Api], is_custom: bool = False) -> None:
        self.errors: list[FieldError] = []
        self.warnings: list[FieldError] = []
        self._is_custom = is_custom
        self.tidied = self._struct(document, struct, "") if isinstance(document, dict) else document

    def _value(self, value: Any, shape: Any, path: str) -> Any:
        """To Kubernetes, a field that is null is not set. Values of the wrong type pass; decoding refuses them."""
        kind, given = type(shape), type(value)
        if kind is inspect.Metadata:
            value = self._value(value, shape.type, path)
            if problem := _broken_bound(value, shape.extra_json_schema or {}):
                self.errors.append(FieldError(path, problem))
        elif kind is inspect.UnionType:
            if path.endswith(_COUNTS_OR_PERCENTAGES):
                return self._value(value, inspect.IntType(), path)
            if len(shape.types) == 2 and shape.includes_none:
                return self._value(value, shape.types[0], path)
        elif given is dict:
            if kind is inspect.StructType:
                return self._struct(value, shape.cls, path, shape)
            if path.endswith(_RESOURCE_LISTS):
                self._check_resource_names(value, path)
            inner = getattr(shape, "value_type", _ANY)
            return {key: self._value(each, inner, f"{path}[{key}]") for key, each in value.items() if each is not None}
        elif given is list:
            inner = getattr(shape, "item_type", _ANY)
            return [self._value(each, inner, f"{path}[{n}]") for n, each in enumerate(value) if each is not None]
        elif kind is inspect.StrType and given in (int, bool):
            value = str(value).lower()
            self.warnings.append(FieldError(path, f'read as "{value}", but Kubernetes needs it in quotes'))
        elif kind is inspect.IntType and given is str and re.fullmatch("0|[1-9][0-9]{0,17}", value):
            value = int(value)
            self.warnings.append(FieldError(path, f"read as {value}, but Kubernetes needs it without quotes"))
        elif kind is inspect.IntType and given is float and value.is_integer():
            return int(value)
        return value

    def _struct(self, written: dict[str, Any], struct: type[Api], path: str, shape: Any = None) -> dict[str, Any]:
        fields, tidied = _fields_of(struct, shape), {}
        for key, value in written.items():
            if key not in fields:
                self._check_unknown(key, written, struct, path)
            elif value is not None:
                inner = f"{path}.{key}" if path else key
                if inner == "status":  # Controllers write it, so there is nothing for a user to mend.
                    tidied[key] = Review(None, struct)._value(value, fields[key], inner)
                else:
                    tidied[key] = self._value(value, fields[key], inner)
        if struct in (selectors.NodeExpression, selectors.LabelExpression):
            self._check_expression(tidied, path)
        elif struct is EC2NodeClassSpec and isinstance(kubelet := tidied.get("kubelet"), dict):
            kubelet |= self._struct(kubelet, KubeletSizing, f"{path}.kubelet")
        return tidied

    def _check_unknown(self, key: str, siblings: Collection[str], struct: type[Api], path: str) -> None:
        meant, is_unexpected = _judge_unknown(key, struct, self._is_custom)
        if meant or is_unexpected:
            self._report(f"{path}.{key}" if path else key, "field", "" if meant in siblings else meant)

    def _check_resource_names(self, names: Collection[str], path: str) -> None:
        for name in names:
            if name not in _RESOURCES and "/" not in name and not name.startswith("hugepages-"):
                self._report(f"{path}.{name}", "resource", resembled(name, _RESOURCES))

    def _report(self, path: str, noun: str, meant: str) -> None:
        advice = f"; did you mean {meant}?" if meant else ", ignored; is it indented rightly?" * (noun == "field")
        (self.errors if meant and self._is_custom else self.warnings).append(
            FieldError(path, f"unknown {noun}{advice}")
        )

    def _check_expression(self, expression: dict[str, Any], path: str) -> None:
        operator, values = expression.get("operator"), expression.get("values", [])
        readable = isinstance(values, list) and all(isinstance(value, str) for value in values)
        known = operator in ("In", "NotIn", "Exists", "DoesNotExist", *selectors.NUMERIC_OPERATORS)
        if readable and known and (problem := selectors.expression_problem(str(operator), values)):
            self.errors.append(FieldError(path, problem))


def resembled(word: str, known: Collection[str]) -> str:
    by_lower = {name.lower(): name for name in known}
    return next((by_lower[close] for close in get_close_matches(word[:200].lower(), by_lower, 1, 0.82)), "")


def _fields_of(struct: type[Api], shape: Any = None) -> dict[str, inspect.Type]:
    """Inspecting a struct inspects all those within it, so their shapes are passed down."""
    if struct not in _FIELDS:
        _FIELDS[struct] = {field.encode_name: field.type for field in (shape or inspect.type_info(struct)).fields}  # type: ignore[union-attr]
    return _FIELDS[struct]


@cache
def _judge_unknown(key: str, struct: type[Api], is_custom: bool) -> tuple[str, bool]:
    """The known field that it resembles, and whether it is out of place even if it resembles none."""
    if struct is podspec.Present or key == "status" or any((base, key) in _UNREAD for base in struct.__mro__):
        return "", False
    is_open = struct is KubeletSizing or struct.__name__.endswith("Annotations")
    is_complete = struct in _COMPLETE or (is_custom and not issubclass(struct, Metadata))
    return resembled(key, _fields_of(struct)), not is_open and (is_complete or key in _OFTEN_MISPLACED)


def _broken_bound(value: Any, keywords: Mapping[str, Any]) -> str:
    if isinstance(value, str):
        if value not in keywords.get("enum", [value]):
            return f"unknown value {value!r}; use one of {', '.join(keywords['enum'])}"
        if not re.search(keywords.get("pattern", ""), value):
            return f"{value!r} does not match {keywords['pattern']}"
    if isinstance(value, int):
        if value < keywords.get("minimum", value):
            return f"must be at least {keywords['minimum']}"
        if value > keywords.get("maximum", value):
            return f"must be at most {keywords['maximum']}"
    if isinstance(value, str | list | dict):
        for measure, unit in _BOUNDS.items():
            if not value and keywords.get(f"min{measure}"):
                return "cannot be empty"
            if len(value) > keywords.get(f"max{measure}", len(value)):
                return f"has more than {keywords[f'max{measure}']} {unit}"
    return ""
