"""The fold: what the topics have shown, and what the windows so far have made of it.

Between windows, records only add notes and strike pods off, and those steps commute across topics. Whatever compares
one topic with another happens at a cut. So the state at a cut is the same however its records were interleaved.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from msgspec.structs import replace

from ..planner.claims import claim_of
from ..planner.cluster import Cluster
from ..schemas.catalog import Catalog, Offering
from ..schemas.cluster import Buffer, Claim, ClusterObject, NodeClass, Pod, PodBudget, Pool, Request, Template
from ..schemas.events import ClaimOrdered, Cut, Decision, Offsets, PodsDelayed, PodsPlaced, PodsUnschedulable, Release
from . import topics
from .backlog import Backlog, BacklogLedger
from .backoff import Strikes, struck, workload_name
from .codecs import Change
from .disruption.agenda import MoveAgenda, move_agenda
from .disruption.moves import MoveLedger, Moves
from .parking import Parked, Stirred, park, selectors_of
from .promises import Failure, Lapse, Order, Target, failure_of, lapses_of
from .reader import Entry
from .requests.agenda import Agenda, agenda_of
from .requests.bookings import Bookings, RequestLedger
from .seen import Seen

_RELEASE_MEMORY_MS = 600_000


class Ledger(msgspec.Struct, rename="camel"):
    """All that a checkpoint must hold besides the objects."""

    epoch: str
    base: Offsets  # Where the fold began.
    offsets: Offsets
    window: int = 0
    at: int = 0
    kept_at: int = 0  # When a promised pod last bound.
    last_cut: Cut | None = None
    targets: dict[str, Target] = {}
    parked: list[Parked] = []
    stirred: Stirred = msgspec.field(default_factory=Stirred)
    strikes: dict[str, Strikes] = {}
    releases: list[Release] = []
    backlog: BacklogLedger = msgspec.field(default_factory=BacklogLedger)
    requests: RequestLedger = msgspec.field(default_factory=RequestLedger)
    moves: MoveLedger = msgspec.field(default_factory=MoveLedger)


class Review(NamedTuple):
    """What has run its course by some cut."""

    failures: list[Failure]
    lapses: list[Lapse]
    woken: list[Parked]
    backlog: bool
    agenda: Agenda
    moves: MoveAgenda


class State:
    def __init__(self, ledger: Ledger, objects: Iterable[ClusterObject] = (), catalog: Catalog | None = None) -> None:
        self.ledger, self.catalog, self.seen = ledger, catalog, Seen()
        self.pending: set[str] = set()  # Waiting, and neither promised nor parked. In a window, queued pods too.
        self.arrivals = 0  # Rises whenever a record brings a pod that a window should wait for more of.
        self._promised = {key: target for target in ledger.targets.values() for key in target.pods}
        self._parked = {key: group for group in ledger.parked for key in group.pods}
        self._released = {claim: release for release in ledger.releases for claim in release.claims}
        self._backlog = Backlog(ledger.backlog, self.seen)
        self.bookings = Bookings(ledger.requests, self.seen, self._claim)
        self._cluster = Cluster()
        self._stale: dict[type[ClusterObject], set[str]] = defaultdict(set)
        self._stale[Claim].update(ledger.targets)
        self._changed_pods: dict[str, Pod | None] = {}  # Most of what is stale, and nearly all of it shown as it is.
        self.moves = Moves(ledger.moves, self.seen, lambda kind, keys: self._stale[kind].update(keys))
        for each in objects:
            self.seen.apply(Change(type(each), each.key, each))
            self._stale[type(each)].add(each.key)
        for key in self.seen.all(Pod):
            self._classify(key)

    def apply(self, entries: Iterable[Entry]) -> None:
        """Records of the input topics. One that could not be decoded only moves the offset."""
        offsets = self.ledger.offsets
        for entry in entries:
            offsets[entry.topic] = entry.offset + 1
            if entry.error:
                continue
            if entry.topic == topics.PODS:
                self._change_pod(entry.value, entry.at)
            elif entry.topic == topics.CAPACITY:
                self._release(entry.value)
            elif entry.topic == topics.CATALOG:
                self.ledger.stirred.everything |= entry.value != self.catalog
                self.catalog = entry.value
            else:
                self._change(entry.value, entry.at)

    def cluster(self) -> Cluster:
        """The planner's picture: promises and bookings take room, ordered claims exist, and released ones do not."""
        pods, self._changed_pods = self._changed_pods, {}
        shown_otherwise = (pods.keys() & self._promised.keys()) | (pods.keys() & self.moves.movers)
        pods.update({key: self._pod(key) for key in sorted(self._stale.pop(Pod, set()) | shown_otherwise)})
        self._cluster.update(Pod, pods)
        for kind, keys in self._stale.items():
            view = self._claim if kind is Claim else self.seen.all(kind).get
            self._cluster.update(kind, {key: view(key) for key in sorted(keys)})
        self._stale.clear()
        self.bookings.show(self._cluster)
        self._cluster.catalog = self.catalog
        return self._cluster

    def sold_out(self, at: int, *, cached_too: bool) -> set[Offering]:
        """What Redis could not be told, or cannot tell."""
        live = (each for each in self.ledger.releases if each.until > at and (cached_too or not each.cached))
        return {offering for release in live for offering in release.sold_out}

    def review(self, cut: Cut) -> Review:
        """Changes nothing, so it also serves to ask whether a window is worth opening."""
        ledger, backlog = self.ledger, self._backlog.is_due(self.unbound, cut.at)
        review = Review([], [], [], backlog, agenda_of(self.bookings, cut), self.move_agenda(cut))
        for name, target in ledger.targets.items():
            if failure := failure_of(target, self.seen, self._released.get(name), cut.at):
                review.failures.append(failure)
            else:
                review.lapses.extend(lapses_of(target, self.seen, cut, ledger.kept_at))
        last = ledger.last_cut or cut
        all_wake = (
            (last.policy, last.planner) != (cut.policy, cut.planner)
            or not set(last.unavailable) <= set(cut.unavailable)
            or bool(review.failures or review.lapses)
        )
        for group in ledger.parked:
            if group.delayed:
                wakes = self.delay_of(group.workload, cut.at) is None
            else:
                wakes = all_wake or ledger.stirred.wakes(group, self.seen)
            if wakes and group.pods:
                review.woken.append(group)
        return review

    def move_agenda(self, cut: Cut) -> MoveAgenda:
        return MoveAgenda() if cut.dry_run else move_agenda(self.moves, self.bookings, self.ledger.targets, cut.at)

    def settle(self, cut: Cut) -> list[Failure]:
        """Open a window: free the pods whose promise or parking has ended. Returns the claims that failed."""
        ledger, review = self.ledger, self.review(cut)
        failures = sorted(review.failures, key=lambda each: each.target.name)
        self.bookings.note(failures)
        self.moves.settle(cut.at, failures)
        for target, reason, message, sold_out in failures:
            for key in sorted(target.pods):
                if not sold_out and not target.ready_at:
                    self._strike(target, key, cut.at, f"claim {target.name} failed ({reason}): {message}")
                self._free(key)
                if sold_out:
                    self._backlog.give_back(key)
            del ledger.targets[target.name]
            self._stale[Claim].add(target.name)
        siblings_due = any(not target.ready_at for target in ledger.targets.values())
        for target, pod, message in sorted(review.lapses, key=lambda each: each.pod.key):
            excused = siblings_due and selectors_of(pod.shape)  # It may be waiting for a node in another domain.
            if not (excused or pod.queued) and (target.order or workload_name(pod) in ledger.strikes):
                self._strike(target, pod.key, cut.at, message)
            self._free(pod.key)
        for key in [key for group in review.woken for key in group.pods]:
            self._free(key)
        queued = self._backlog.take(self.pending, is_due=self._backlog.is_due(self.unbound, cut.at))
        self.pending.update(key for key in queued if key not in self._promised and key not in self._parked)
        ledger.window, ledger.at, ledger.last_cut, ledger.stirred = cut.number, cut.at, cut, Stirred()
        return [each for each in failures if each.target.is_claim and not each.target.ready_at]

    def record(self, decisions: Sequence[Decision]) -> None:
        """Close the window: what it decided counts at once."""
        for each in decisions:
            if isinstance(each, ClaimOrdered):
                self._promise(self._order(each), each.claim.pods)
            elif isinstance(each, PodsPlaced):
                self._promise(self._target(each), each.pods)
            elif isinstance(each, PodsUnschedulable):
                self._park(each)
        unplanned = {key for key in self.pending if not self.seen.all(Pod)[key].waiting}
        self.pending -= unplanned
        self._backlog.pass_over(unplanned)
        claims, freed = self.bookings.record(decisions, self.ledger.at)
        self._stale[Claim].update(claims)
        self.ledger.stirred.everything |= freed
        self.ledger.stirred.everything |= self.moves.record(decisions, self.ledger.at)
        self._tidy()

    def delay_of(self, workload: str, at: int) -> Strikes | None:
        strikes = self.ledger.strikes.get(workload)
        return strikes if strikes and strikes.until > at else None

    def _change(self, change: Change, at: int) -> None:
        ledger, old = self.ledger, self.seen.apply(change)
        self._stale[change.kind].add(change.key)
        if change.kind is Claim and (target := ledger.targets.get(change.key)):
            target.reported = True
            if isinstance(change.record, Claim) and change.record.initialized and not target.ready_at:
                target.ready_at = at
        if old == change.record:
            return
        if change.kind in (Request, Template, PodBudget, Buffer):
            ledger.stirred.everything |= change.record is None  # A booking may have gone with it.
        elif ledger.parked:
            ledger.stirred.note(change.kind, change.key)
        if change.kind in (Pool, NodeClass):
            ledger.strikes.clear()  # Someone may have mended the cause.

    def _change_pod(self, change: Change, at: int) -> None:
        new: Any = change.record
        key = change.key
        old = self.seen.put_pod(key, new)
        if old == new:
            return
        self._changed_pods[key] = new
        target, same = self._promised.get(key), old and new and old.uid == new.uid
        self.moves.note_pod(old, new, at, target is not None)
        is_foreseen = False
        if (old and old.queued) or (new and new.queued):
            is_foreseen = self._backlog.note(key, old, new, at)
            self.arrivals += bool(is_foreseen and new and new.queued)
        if target and same and new and not (new.node or new.terminating):
            return
        if self.ledger.parked:
            placed = replace(old, node=target.name) if old and target else old
            self.ledger.stirred.note_pod(placed, new, self.ledger.parked)
        if target and same and new and new.node:
            self.ledger.kept_at = at
            if target.order:
                self.ledger.strikes.pop(workload_name(new), None)
        if (old and old.waiting) or (new and new.waiting) or target or key in self._parked:
            was_pending = key in self.pending
            self._free(key)
            self.arrivals += key in self.pending and not (was_pending or is_foreseen)

    def _release(self, release: Release) -> None:
        self.ledger.releases.append(release)
        self._released.update(dict.fromkeys(release.claims, release))
        self._stale[Claim].update(release.claims)

    def _pod(self, key: str) -> Pod | None:
        pod = self.seen.all(Pod).get(key)
        if pod and (target := self._promised.get(key)):
            return replace(pod, node=target.name, waiting=False)
        return self.moves.view(key, pod)

    def _claim(self, key: str) -> Claim | None:
        claim = self.seen.all(Claim).get(key)
        if not (claim and claim.provider_id):
            if key in self._released:
                return None
            if (target := self.ledger.targets.get(key)) and target.order and not target.reported:
                claim = target.order.stand_in
        is_going = key in self.ledger.requests.withdrawn or key in self.moves.leaving
        return replace(claim, deleting=True) if claim and is_going else claim

    def _free(self, key: str) -> None:
        if target := self._promised.pop(key, None):
            del target.pods[key]
            self._stale[Pod].add(key)
        if group := self._parked.pop(key, None):
            group.pods.remove(key)
        self._classify(key)

    def _classify(self, key: str) -> None:
        pod = self.seen.all(Pod).get(key)
        if pod and pod.waiting and key not in self._promised and key not in self._parked:
            self.pending.add(key)
        else:
            self.pending.discard(key)

    @property
    def unbound(self) -> Iterator[str]:
        """The pods that are pending or promised."""
        return chain(self.pending, self._promised)

    @property
    def parked(self) -> Collection[str]:
        """The pods that get no node for now."""
        return self._parked

    def _strike(self, target: Target, key: str, at: int, cause: str) -> None:
        workload = workload_name(self.seen.all(Pod)[key])
        self.ledger.strikes[workload] = struck(self.ledger.strikes.get(workload), target.pods[key], at, cause)

    def _order(self, ordered: ClaimOrdered) -> Target:
        planned = ordered.claim
        stand_in = claim_of(planned, self.seen.all(Pool)[planned.node_pool])
        order = Order(stand_in, ordered.deadline, planned.instance_type, planned.requests, planned.allocatable)
        self._stale[Claim].add(planned.name)
        target = self.ledger.targets[planned.name] = Target(planned.name, True, planned.node_pool, order, False)
        return target

    def _target(self, placed: PodsPlaced) -> Target:
        name, claim = placed.claim or placed.node, self.seen.all(Claim).get(placed.claim)
        ready_at = 0 if claim and not claim.initialized else self.ledger.at
        target = Target(name, bool(placed.claim), claim.pool if claim else "", ready_at=ready_at)
        return self.ledger.targets.setdefault(name, target)

    def _take(self, keys: Iterable[str]) -> list[str]:
        taken = [key for key in keys if key in self.pending]
        self.pending.difference_update(taken)
        return taken

    def _promise(self, target: Target, keys: Iterable[str]) -> None:
        for key in self._take(keys):
            target.pods[key] = self.ledger.at
            self._promised[key] = target
            self._stale[Pod].add(key)

    def _park(self, decision: PodsUnschedulable) -> None:
        keys = self._take(decision.pods)
        if isinstance(decision, PodsDelayed):
            group = Parked(decision.workload, set(keys), delayed=True)
        else:
            group = park(decision.workload, [self.seen.all(Pod)[key] for key in keys])
        self.ledger.parked.append(group)
        self._parked.update(dict.fromkeys(keys, group))

    def _tidy(self) -> None:
        ledger = self.ledger
        ledger.targets = {name: each for name, each in ledger.targets.items() if each.pods or not each.ready_at}
        ledger.parked = [group for group in ledger.parked if group.pods]
        ledger.strikes = {name: each for name, each in ledger.strikes.items() if not each.is_forgotten(ledger.at)}
        ledger.releases = [
            each for each in ledger.releases if max(each.until, each.at + _RELEASE_MEMORY_MS) > ledger.at
        ]
        released = {claim: release for release in ledger.releases for claim in release.claims}
        self._stale[Claim].update(self._released.keys() - released.keys())
        self._released = released
