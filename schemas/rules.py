"""Scheduling rules, normalised: every selector is a tuple of requirements, and aliases are already rewritten."""

from typing import Literal

from .base import Record

Operator = Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt", "Gte", "Lte"]
Effect = Literal["NoSchedule", "PreferNoSchedule", "NoExecute"]


class Requirement(Record, frozen=True):
    key: str
    operator: Operator
    values: tuple[str, ...] = ()  # Sorted. One integer for the numeric operators.
    min_values: int = 0

    def accepts(self, value: str | None) -> bool:
        """Whether a label with this value, or None for no such label, meets the requirement."""
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or not value.removeprefix("-").isdecimal():
            return False
        excess = int(value) - int(self.values[0])
        return {"Gt": excess > 0, "Gte": excess >= 0, "Lt": excess < 0, "Lte": excess <= 0}[self.operator]

    def __str__(self) -> str:
        if self.operator == "In" and len(self.values) == 1:
            return f"{self.key}={self.values[0]}"
        return f"{self.key} {self.operator} {','.join(self.values)}".rstrip()


Term = tuple[Requirement, ...]  # All must hold, so the empty term matches everything.


class Taint(Record, frozen=True):
    key: str
    effect: Effect
    value: str = ""

    def __str__(self) -> str:
        return f"{self.key}{'=' if self.value else ''}{self.value}:{self.effect}"


class Toleration(Record, frozen=True):
    key: str = ""
    operator: Literal["Equal", "Exists", "Gt", "Lt"] = "Equal"
    value: str = ""
    effect: Effect | Literal[""] = ""

    def covers(self, taint: Taint) -> bool:
        if self.key not in ("", taint.key) or self.effect not in ("", taint.effect):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement(self.key, self.operator, (self.value,)).accepts(taint.value)
        return self.operator == "Exists" or self.value == taint.value


class PodSelector(Record, frozen=True):
    """The pods that a rule counts. matchLabelKeys and mismatchLabelKeys are already merged into `labels`."""

    labels: Term
    namespaces: tuple[str, ...] = ()  # The pod's own when the rule names none and has no namespace selector.
    namespace_labels: Term | None = None  # Adds the namespaces that it matches.


class PodTerm(Record, frozen=True):
    """One pod affinity or anti-affinity term."""

    topology_key: str
    selector: PodSelector  # A term with no labelSelector matches no pod: it has no namespaces.
    weight: int = 0  # 0 for a required term.


class Spread(Record, frozen=True):
    topology_key: str
    selector: PodSelector
    max_skew: int = 1
    min_domains: int = 1
    required: bool = True  # False for ScheduleAnyway.
    honor_affinity: bool = True
    honor_taints: bool = False


class NodePreference(Record, frozen=True):
    weight: int
    term: Term


class HostPort(Record, frozen=True):
    port: int
    protocol: str = "TCP"
    ip: str = ""  # Empty for every address.


class Rules(Record, frozen=True, cache_hash=True):
    """Everything but its requests and volumes that limits where a pod may run."""

    node_selector: Term = ()
    node_terms: tuple[Term, ...] | None = None  # Required node affinity: one must hold. Empty terms are dropped.
    node_preferences: tuple[NodePreference, ...] = ()
    tolerations: tuple[Toleration, ...] = ()  # Without the ones that steering added.
    affinities: tuple[PodTerm, ...] = ()
    anti_affinities: tuple[PodTerm, ...] = ()
    spreads: tuple[Spread, ...] = ()
    host_ports: tuple[HostPort, ...] = ()
    unsupported: str = ""  # Why we cannot plan for this pod, such as its resource claims.

    def tolerates(self, taint: Taint) -> bool:
        return any(toleration.covers(taint) for toleration in self.tolerations)
