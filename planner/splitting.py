"""Settles the rules that span nodes before packing: which domain each pod goes to, and which preferences hold."""

from collections import Counter, defaultdict, deque
from collections.abc import Iterator

import numpy as np

from ..schemas import names
from .arrays import Ints
from .cells import Cell, deal, divide
from .classes import Kind, PodClass
from .masks import lowest, to_flags, union
from .parts import Allowances, Part
from .riders import seat_riders
from .stages import Stage, Stages
from .supply import Supply
from .tallies import NO_LIMIT, Attraction, Partition, Tally
from .vacancy import Group, Vacancy


class Splitter:
    def __init__(self, stages: Stages, supply: Supply) -> None:
        self._stages, self._supply, self._machines = stages, supply, supply.machines
        self.allowances = Allowances()
        self._parts: list[Part] = []
        self._carriers: dict[Attraction, list[Part]] = defaultdict(list)
        self._followers: dict[Attraction, dict[PodClass, Stage]] = defaultdict(dict)
        self._vacancy: Vacancy
        self._busy = 0  # The zones in which something must launch anyway.
        self._zones: dict[int, int] = {}
        self._placed: Counter[tuple[PodClass, Stage]] = Counter()
        self._given: Counter[tuple[PodClass, Stage, int]] = Counter()  # By cell.
        self._host_rows: dict[int, Ints] = {}
        self._divided: dict[object, list[tuple[int, dict[Partition, str | None]]]] = {}
        self._plain = [kind for kind, each in stages.of.items() if len(each) == 1 and not each[0].tangled]
        plain = set(self._plain)
        self._tangled = list(_in_order([kind for kind in stages.of if kind not in plain], stages))
        self._users: Counter[Tally] = Counter()
        for kind in self._tangled:
            for stage in stages.of[kind]:
                self._note_wants(kind, stage)
            for tally in {each for s in stages.of[kind] for each in (*s.feeds, *(rule.tally for rule in s.spreads))}:
                self._users[tally] += len(kind.classes)

    def split(self) -> list[Part]:
        """Pods that no part holds have nowhere to go."""
        self._parts = [
            Part(each, stage, len(each.pods), stage.reach)
            for kind in self._plain
            for stage in self._stages.of[kind]
            for each in kind.classes
        ]
        if not self._tangled:
            return self._parts
        self._stages.reset()
        self._vacancy = Vacancy(self._supply)
        self._carriers.clear()
        self._divided.clear()
        self._placed.clear()
        self._given.clear()
        self._busy = union(map(self._only_zone, {self._stages.of[kind][0].reach for kind in self._plain}))
        self._take_turns()
        return [part for part in self._parts if part.count]

    def _take_turns(self) -> None:
        """A class that a spread stops gets another turn whenever other classes fill that spread's emptiest domains."""
        turns = deque((each, self._stages.of[kind]) for kind in self._tangled for each in kind.classes)
        stopped: dict[Tally, dict[PodClass, list[Stage]]] = defaultdict(dict)
        while turns:
            pod_class, stages = turns.popleft()
            before = {tally: tally.least for tally in stages[-1].feeds if stopped.get(tally)}
            left = self._take_turn(pod_class, stages)
            for tally in (each for each, least in before.items() if each.least > least):
                for other, its_stages in list(stopped[tally].items()):
                    turns.append((other, its_stages))
                    for rule in its_stages[-1].spreads:
                        stopped[rule.tally].pop(other, None)
            for rule in stages[-1].spreads if left else ():
                stopped[rule.tally][pod_class] = stages

    def _take_turn(self, pod_class: PodClass, stages: list[Stage]) -> int:
        """Returns how many of its pods are still left."""
        left = len(pod_class.pods) - sum(self._placed[pod_class, stage] for stage in stages)
        for stage in stages:
            allowed = self.allowances.total.get((pod_class, stage), NO_LIMIT) - self._placed[pod_class, stage]
            if count := min(left, allowed):
                placed = self._place(pod_class, stage, count, final=stage is stages[-1])
                self._placed[pod_class, stage] += placed
                left -= placed
        return left

    def _place(self, pod_class: PodClass, stage: Stage, count: int, final: bool) -> int:
        if final and not stage.tangled:
            self._parts.append(Part(pod_class, stage, count, stage.reach))
            return count
        open_to_it = self._supply.fitting(pod_class.requests) & self._supply.usable
        placed = 0
        for attraction in stage.attracts:
            if names.HOSTNAME not in attraction.near:
                for domain in self._worth_opening(attraction, pod_class, stage, open_to_it):
                    placed += self._deal(pod_class, stage, min(1, count - placed), self._reach(stage, True) & domain)
        return placed + self._deal(pod_class, stage, count - placed, self._reach(stage, False))

    def _reach(self, stage: Stage, opening: bool) -> int:
        reach = stage.reach
        for attraction in stage.follows:
            may_go_first = not attraction.started and attraction in stage.attracts
            if not (may_go_first and (opening or names.HOSTNAME in attraction.near)):
                reach &= attraction.mask | union(part.reach for part in self._carriers.get(attraction, ()))
        return reach

    def _worth_opening(
        self, attraction: Attraction, pod_class: PodClass, stage: Stage, open_to_it: int
    ) -> Iterator[int]:
        """Domains in which one pod of this stage would let pods that follow it run. Each is tried once."""
        tried = 0
        # A pod that goes first settles the domain of every group that it starts.
        starts = (each for each in stage.follows if each in stage.attracts and not each.started)
        keys = sorted({key for each in (attraction, *starts) for key in each.near} - {names.HOSTNAME})
        while wants := [want for want in attraction.wants if not want & attraction.mask]:
            reach = self._reach(stage, True) & open_to_it & ~tried
            domains = [-1]
            for key in keys:
                values = self._machines.domains(key).values()
                domains = [mask & each for mask in domains for each in values if mask & each & reach]
            gains = {domain: sum(bool(want & domain) for want in wants) for domain in domains}
            room = {domain: self.allowances.most_in(pod_class, stage, domain) for domain in domains}
            group = ({pod_class: stage} | self._followers[attraction]).items()
            merits = {each: (-gains[each], -room[each], self._rank_for(group, each, reach)) for each in domains}
            best = min(merits, key=merits.__getitem__, default=0)
            if not gains.get(best):
                return
            tried |= best
            self._vacancy.take(group, self._hosts_in(best))
            yield best

    def _deal(self, pod_class: PodClass, stage: Stage, count: int, reach: int) -> int:
        if not count or not reach:
            return 0
        cells = self._cells(pod_class, stage, reach)
        # Only if no other pods wait to hear where it went, and no earlier attempt has fallen short.
        alone = len(stage.spreads) == 1 and stage.feeds == [stage.spreads[0].tally] and self._users[stage.feeds[0]] == 1
        simple = alone and not (stage.avoids or stage.follows or stage.attracts or stage.feeds[0].daemons)
        choice = deal(stage, cells, count, simple and not (self.allowances.total or self.allowances.in_cell))
        for cell in cells:
            if cell.given:
                self._given[pod_class, stage, cell.mask] += cell.given
                self._add(Part(pod_class, stage, cell.given, cell.mask, cell.mask))
        if choice:
            self._parts.append(Part(pod_class, stage, 1, choice, choice, pins=stage.feeds[0].partition))
        return sum(cell.given for cell in cells) + bool(choice)

    def _cells(self, pod_class: PodClass, stage: Stage, reach: int) -> list[Cell]:
        tallies = (*(rule.tally for rule in stage.spreads), *stage.avoids, *stage.feeds)
        partitions = tuple(dict.fromkeys(tally.partition for tally in tallies))
        identity = (reach, partitions)
        if identity not in self._divided:
            self._divided[identity] = divide(reach, partitions)
        open_to_it = self._supply.fitting(pod_class.requests) & self._supply.usable
        on_hosts = self._host_room(pod_class, stage) if open_to_it & reach & self._machines.existing else None
        cells = []
        for mask, values in self._divided[identity]:
            if usable := mask & open_to_it:
                free = 0 if on_hosts is None else int(on_hosts[self._hosts_in(mask)].sum())
                capacity = NO_LIMIT if usable & self._machines.offerings else free
                capacity = min(capacity, self.allowances.in_cell.get((pod_class, stage), {}).get(mask, capacity))
                given = self._given.get((pod_class, stage, mask), 0)
                cells.append(Cell(mask, values, capacity - given, max(free - given, 0), self._rank(usable)))
        return cells

    def _add(self, part: Part) -> None:
        stage = part.stage
        self._busy |= self._only_zone(part.reach)
        on_host = next((each for each in stage.follows if names.HOSTNAME in each.near), None)
        added = [part]
        if on_host:
            near = part.reach & on_host.mask & self._supply.usable
            room = int(self._host_room(part.pod_class, stage)[self._hosts_in(near)].sum())
            room = NO_LIMIT if near & self._machines.offerings else room
            room = min(room, self.allowances.in_cell.get((part.pod_class, stage), {}).get(near, room))
            added = seat_riders(part, on_host, near, room, self._carriers[on_host], self._supply)
        self._parts += added
        for each in added:
            for attraction in {a: None for member in (each, *each.riders) for a in member.stage.attracts}:
                if names.HOSTNAME in attraction.near:
                    self._carriers[attraction].append(each)
        for attraction in stage.attracts:
            attraction.started = True
            for key in attraction.near.keys() - {names.HOSTNAME}:
                attraction.near[key] |= next(
                    (m for m in self._machines.domains(key).values() if not part.reach & ~m), 0
                )

    def _rank(self, usable: int) -> tuple[float, ...]:
        """Lower is better: the heaviest pool, a reservation, a zone that gets nodes anyway, the lowest price."""
        offerings = usable & self._machines.offerings
        if not offerings:
            return (np.inf,)
        row = lowest(offerings)
        weight = self._machines.templates[self._supply.template.item(row)].pool.weight
        return (-weight, not offerings & self._supply.reserved, not offerings & self._busy, self._supply.bill.item(row))

    def _rank_for(self, group: Group, domain: int, reach: int) -> tuple[float, ...]:
        """Free room for all of the group comes first. Room for some, by tenths, comes after weight and reservations."""
        share, rank = self._vacancy.share(group, self._hosts_in(domain)), self._rank(domain & reach)
        return (share < 1, *rank[:2], -int(10 * share), *rank[2:])

    def _only_zone(self, reach: int) -> int:
        if reach not in self._zones:
            zones = [mask for mask in self._machines.domains(names.ZONE).values() if mask & reach]
            self._zones[reach] = zones[0] if len(zones) == 1 else 0
        return self._zones[reach]

    def _host_room(self, pod_class: PodClass, stage: Stage) -> Ints:
        return np.minimum(self._supply.host_room(pod_class.requests), stage.most_per_node)

    def _hosts_in(self, mask: int) -> Ints:
        hosts = mask & self._machines.existing & self._supply.usable
        if hosts not in self._host_rows:
            self._host_rows[hosts] = np.flatnonzero(to_flags([hosts], len(self._machines.hosts)))
        return self._host_rows[hosts]

    def _note_wants(self, kind: Kind, stage: Stage) -> None:
        for attraction in stage.follows:
            scattering = [*(rule.tally for rule in stage.spreads), *(t for t in stage.avoids if t in stage.feeds)]
            domains = [
                mask
                for tally in scattering
                if tally.partition.key in attraction.near
                for mask in tally.partition.domains.values()
            ]
            for pod_class in kind.classes:
                self._followers[attraction].setdefault(pod_class, stage)
                reach = stage.reach & self._supply.fitting(pod_class.requests) & self._supply.usable
                # Room on a host may run out, so a domain counts only if the pods can also launch in it.
                reach = reach & self._machines.offerings or reach
                attraction.wants |= dict.fromkeys(reach & mask for mask in domains or [-1] if reach & mask)


def _in_order(kinds: list[Kind], stages: Stages) -> Iterator[Kind]:
    """Pods come after those that they follow or that their spread counts; otherwise the choosiest first."""

    def precedence(kind: Kind) -> tuple[int, ...]:
        stage = stages.of[kind][0]
        watches = any(not rule.counts_itself for rule in stage.spreads)
        skew = min((rule.max_skew for rule in stage.spreads), default=NO_LIMIT)
        return (watches, -skew, stage.reach.bit_count())

    waiting = sorted(kinds, key=precedence)
    while waiting:
        firsts = [stages.of[kind][0] for kind in waiting]
        awaited = {each for stage in firsts for each in stage.attracts if each not in stage.follows}
        unopened = {each for stage in firsts for each in stage.attracts}
        ready = [
            not any(each in (awaited if each in stage.attracts else unopened) for each in stage.follows)
            for stage in firsts
        ]
        if not any(ready):  # They follow each other: start with those that already have someone to follow.
            ready = [all(any(each.near_placed.values()) for each in stage.follows) for stage in firsts]
            ready[0] |= not any(ready)
        yield from (kind for kind, is_ready in zip(waiting, ready, strict=True) if is_ready)
        waiting = [kind for kind, is_ready in zip(waiting, ready, strict=True) if not is_ready]
