"""Turns packed patterns into named claims that hold named pods."""

import base64
import hashlib
from itertools import count, islice

from msgspec.structs import replace

from ..schemas import names
from ..schemas.base import Labels, Resources, pairs
from ..schemas.cluster import Claim, Pool
from ..schemas.plan import PlannedClaim
from ..schemas.rules import Requirement
from .classes import PodClass
from .options import Choice
from .packer import Packer
from .parts import Part
from .patterns import Patterns
from .supply import Supply
from .templates import Template, values_meeting
from .type_table import ATTACH, CAPACITY_TYPES, reservation_labels

_LONGEST_PREFIX = 46  # A claim's name must also fit in a label's or taint's value, which has 63 characters.


class Assignment:
    """Which pods go where. Of each class, the pods after the first `taken` go nowhere."""

    def __init__(
        self, packer: Packer, supply: Supply, launches: list[tuple[Patterns, list[Choice]]], seed: str
    ) -> None:
        self._packer, self._supply = packer, supply
        self.taken: dict[PodClass, int] = {}
        self._riders: dict[str, list[str]] = {}
        self._queues = [self._leaders(parts) for parts in packer.parts]
        self._next = [0] * len(packer.parts)
        hosts = supply.machines.hosts
        self.existing = sorted((hosts[row].name, self._take(*contents)) for row, contents in packer.on_hosts)
        self.claims: list[PlannedClaim] = []
        self.rows: dict[str, int] = {}
        self._stem = base64.b32encode(hashlib.sha256(seed.encode()).digest()[:5]).decode().lower()
        self._numbers = count()
        self._blanks: dict[int, PlannedClaim] = {}
        by_name = sorted(range(len(supply.resources)), key=supply.resources.__getitem__)
        self._real = [index for index in by_name if not supply.resources[index].startswith(ATTACH)]
        for patterns, choices in launches:
            for contents, times, choice in zip(patterns.contents, patterns.times.tolist(), choices, strict=True):
                self._launch(choice, *contents, times)

    def _leaders(self, parts: list[Part]) -> list[str]:
        """The keys of an item's placed pods. Those that ride with one are noted under its key."""
        leaders: list[str] = []
        for part in parts:
            keys = self._draw(part.pod_class, part.count - part.unplaced)
            leaders += keys
            for key in keys if part.riders else ():
                self._riders[key] = [each for rider in part.riders for each in self._draw(rider.pod_class, rider.count)]
        return leaders

    def _draw(self, pod_class: PodClass, wanted: int) -> list[str]:
        first = self.taken.get(pod_class, 0)
        self.taken[pod_class] = first + wanted
        return [pod.key for pod in pod_class.pods[first : first + wanted]]

    def _take(self, items: list[int], counts: list[int]) -> tuple[str, ...]:
        keys: list[str] = []
        queues, following = self._queues, self._next
        for item, wanted in zip(items, counts, strict=True):
            first = following[item]
            following[item] = first + wanted
            keys += queues[item][first : first + wanted]
        if self._riders:
            keys += [rider for key in keys for rider in self._riders.get(key, ())]
        return tuple(sorted(keys))

    def _launch(self, choice: Choice, items: list[int], counts: list[int], times: int) -> None:
        template = self._supply.machines.templates[self._supply.template.item(choice.row)]
        if choice.row not in self._blanks:
            self._blanks[choice.row] = self._blank(template, choice.row)
        blank = self._blanks[choice.row]
        shared = replace(
            blank,
            instance_types=choice.types,
            zones=choice.zones,
            bill_per_hour=choice.bill,
            requests=self._resources(choice.requests),
            labels=tuple(sorted(blank.labels + self._labels(template, items))),
            min_values_relaxed=choice.relaxed,
        )
        for number in islice(self._numbers, times):
            name = f"{blank.name}{number}"
            self.rows[name] = choice.row
            self.claims.append(replace(shared, name=name, pods=self._take(items, counts)))

    def _blank(self, template: Template, row: int) -> PlannedClaim:
        """What every claim on this machine has in common."""
        supply, table = self._supply, template.table
        number = table.reservation.item(template.rows.item(row - template.start))
        reservation = table.reservations[number] if number >= 0 else None
        return PlannedClaim(
            name=f"{template.pool.key[:_LONGEST_PREFIX].rstrip('.-')}-{self._stem}",
            node_pool=template.pool.key,
            instance_type=table.type_names[supply.type.item(row)],
            instance_types=(),
            zone=table.zones[supply.zone.item(row)],
            zones=(),
            capacity_type=CAPACITY_TYPES[supply.capacity_type.item(row)],
            price_per_hour=0.0 if reservation else supply.price.item(row),
            bill_per_hour=0.0,
            pods=(),
            requests=(),
            allocatable=self._resources(supply.allocatable[row].tolist()),
            labels=pairs(reservation_labels(reservation)) if reservation else (),
            reservation_id=reservation.id if reservation else "",
            repriced=template.repriced,
        )

    def _resources(self, amounts: list[float]) -> Resources:
        known = self._supply.resources
        return tuple([(known[index], int(amounts[index])) for index in self._real if amounts[index]])

    def _labels(self, template: Template, items: list[int]) -> Labels:
        if not template.open_keys and not template.chosen:
            return ()
        values = {key: values_meeting(term)[0] for key, term in template.open_keys.items()}
        for item in items:
            for part in self._packer.parts[item]:
                for member in (part, *part.riders):
                    values |= {key: value for (start, key), value in member.stage.choices if start == template.start}
        chosen = {key: value for key, value in values.items() if value is not None} | template.chosen
        return pairs({key: value for key, value in chosen.items() if (key, value) not in template.pool.labels})


def claim_of(planned: PlannedClaim, pool: Pool) -> Claim:
    """The record that a planned claim stands for until the watcher reports its NodeClaim."""
    labels = dict(pool.labels) | dict(planned.labels) | {names.NODE_POOL: pool.key, names.NODE_CLASS: pool.node_class}
    choices = {
        names.CAPACITY_TYPE: (planned.capacity_type,),
        names.INSTANCE_TYPE: tuple(sorted(planned.instance_types)),
        names.ZONE: tuple(sorted(planned.zones)),
    }
    requirements = tuple(Requirement(key, "In", values) for key, values in choices.items())
    request = dict(planned.annotations).get(names.REQUEST_ANNOTATION, "")
    taints = (pool.taints, pool.startup_taints)
    return Claim(planned.name, pool.key, pool.node_class, pairs(labels), requirements, *taints, request=request)
