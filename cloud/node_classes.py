"""Resolving an EC2NodeClass into its status."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from ..schemas.api.ec2nodeclass import EC2NodeClass, EC2NodeClassStatus
from ..schemas.api.meta import Condition
from ..schemas.api.times import timestamp_of
from . import reservations, selectors, user_data
from .api import Api
from .dry_runs import TRIAL, DryRuns
from .errors import Refused
from .instances import Instances
from .profiles import Profiles
from .records import ClusterInfo, PlacementGroup, Resolution
from .template_data import Setting
from .validation import check_spec

_VALIDATION = "ValidationSucceeded"
_WAITING = "DependenciesNotReady"


class _Conditions:
    def __init__(self, node_class: EC2NodeClass, now: datetime) -> None:
        self._before = {each.type: each for each in node_class.status.conditions}
        self._generation = node_class.metadata.generation
        self._now = timestamp_of(now.timestamp())
        self.all: list[Condition] = []

    @property
    def failed(self) -> list[Condition]:
        return [each for each in self.all if each.status == "False"]

    def add(self, kind: str, reason: str = "", problem: str = "") -> None:
        """True unless there is a problem."""
        status, before = "False" if problem else "True", self._before.get(kind)
        since = before.last_transition_time if before and before.status == status else None
        self.all.append(Condition(kind, status, reason or kind, problem, since or self._now, self._generation))

    def look_up[Found](self, kind: str, reason: str, field: str, find: Callable[[], Found]) -> Found | None:
        try:
            found = find()
        except Refused as error:
            self.add(kind, error.code if error.code == "UnsupportedAlias" else reason, str(error))
            return None
        if found:
            self.add(kind)
        else:
            self.add(kind, reason, f"spec.{field} selects nothing")
        return found

    def sum_up(self) -> list[Condition]:
        # A fault in the spec comes first, since others may only follow from it.
        causes = sorted((e for e in self.failed if e.reason != _WAITING), key=lambda each: each.type != _VALIDATION)
        self.add("Ready", causes[0].reason if causes else "", "; ".join(each.message for each in causes))
        return self.all


@dataclass
class Resolver:
    api: Api
    cluster: Callable[[], ClusterInfo]
    profiles: Profiles
    instances: Instances
    dry_runs: DryRuns | None
    reserved_capacity: bool

    def resolve(self, node_class: EC2NodeClass, now: datetime) -> Resolution:
        api, spec, conditions = self.api, node_class.spec, _Conditions(node_class, now)
        subnets = conditions.look_up(
            "SubnetsReady",
            "SubnetsNotFound",
            "subnetSelectorTerms",
            lambda: selectors.subnets(api, spec.subnet_selector_terms),
        )
        groups = conditions.look_up(
            "SecurityGroupsReady",
            "SecurityGroupsNotFound",
            "securityGroupSelectorTerms",
            lambda: selectors.security_groups(api, spec.security_group_selector_terms),
        )
        images = conditions.look_up(
            "AMIsReady",
            "AMINotFound",
            "amiSelectorTerms",
            lambda: selectors.images(api, spec.ami_selector_terms, self.cluster().version),
        )
        profile = conditions.look_up(
            "InstanceProfileReady", "InstanceProfileNotFound", "role", lambda: self.profiles.ensure(node_class)
        )
        placement = reserved = None
        if selector := spec.placement_group_selector:
            placement = conditions.look_up(
                "PlacementGroupReady",
                "PlacementGroupNotFound",
                "placementGroupSelector",
                lambda: selectors.placement_group(api, selector),
            )
        ours: Counter[str] = Counter()
        if self.reserved_capacity:
            if spec.capacity_reservation_selector_terms:  # First, so that a launch in between is not counted twice.
                ours.update(each.reservation_id for each in self.instances.of_cluster())
            reserved = conditions.look_up(
                "CapacityReservationsReady",
                "CapacityReservationsNotListed",
                "capacityReservationSelectorTerms",
                lambda: reservations.select(api, spec.capacity_reservation_selector_terms, now),
            )
        selected, available = reserved or ([], {})
        status = EC2NodeClassStatus(subnets or [], groups or [], images or [], selected, profile or "")
        try:
            self._validate(replace(node_class, status=status), placement, [each.type for each in conditions.failed])
        except Refused as error:
            conditions.add(_VALIDATION, error.code.replace(".", ""), str(error))  # A reason cannot hold a dot.
        else:
            conditions.add(_VALIDATION)
        status.conditions = conditions.sum_up()
        plannable = tuple(reservations.for_planning(each, available[each.id], ours[each.id]) for each in selected)
        return Resolution(status, available, plannable, placement)

    def _validate(self, node_class: EC2NodeClass, placement: PlacementGroup | None, unmet: list[str]) -> None:
        check_spec(node_class)
        try:
            cluster = self.cluster()
        except Refused as error:
            raise Refused("the cluster", "ClusterCIDRResolutionFailed", str(error)) from error
        user_data.render(cluster, node_class.spec, TRIAL, max_pods=0)
        if unmet:
            raise Refused("validation", _WAITING, f"it waits for {', '.join(unmet)}")
        if self.dry_runs:
            self.dry_runs.check(Setting(cluster, node_class, placement, self.reserved_capacity))
