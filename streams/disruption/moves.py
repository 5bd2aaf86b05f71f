"""How far each move has come. Pods' records only leave notes here; all else changes as windows settle and record."""

import math
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, KeysView, Sequence

import msgspec
from msgspec.structs import replace

from ...planner.protection import is_resident
from ...schemas import names
from ...schemas.cluster import Claim, ClusterObject, Node, Pod
from ...schemas.disruption import VOLUNTARY, Places
from ...schemas.events import Decision, DisruptionBegun, DisruptionEnded, DisruptionPlanned, PodsPlaced
from ..promises import Failure
from ..seen import Seen

_STAND_IN = "#moved"  # No real pod's key can end so.
_SUCCESSOR_MS = 30_000  # A controller that has not replaced a pod by then has been scaled down, or is gone.
_FIRST_REST_MS, _LONGEST_REST_MS, _REST_MEMORY_MS = 15_000, 1_800_000, 3_600_000
_FREE_RETRIES = 2  # For pods that are losing their node anyway.
REMINDER_MS = 30_000


class Place(msgspec.Struct, rename="camel"):
    """Room for the successor of a pod."""

    pod: Pod
    to: str  # A Node or a claim.
    left: bool = False  # The pod is terminating or gone.
    gone_at: int = 0


class Progress(msgspec.Struct, rename="camel"):
    reason: str
    nodes: tuple[str, ...]
    claims: tuple[str, ...]
    replacements: tuple[str, ...]
    destinations: set[str]
    places: dict[str, Place]  # By the key of the pod that leaves.
    at: int
    deadline: int  # For the present stage.
    begun: bool


class Rest(msgspec.Struct, rename="camel"):
    count: int
    until: int


class MoveLedger(msgspec.Struct, rename="camel"):
    moves: dict[str, Progress] = {}
    told: set[str] = set()  # Deleted claims whose pods have been planned for.
    ended: dict[str, int] = {}  # When each recent move was last said to be over.
    rests: dict[str, Rest] = {}  # By claim, or by nodepool/NAME, after what did not work out.
    stirred_at: dict[str, int] = {}  # When a pod last came to or left each Node.
    landed: list[Pod] = []  # Possible successors that kube-scheduler has bound without us, since the last window.


def kin_of(pod: Pod) -> Hashable:
    """Pods of one kin can take each other's places. An ephemeral volume is named after its pod, and is made anew."""
    volumes = tuple(each for each in pod.volumes if not each.startswith(f"{pod.key}-"))
    return pod.shape.namespace, pod.workload or pod.key, pod.shape.requests, pod.shape.rules, volumes


class Moves:
    def __init__(
        self, ledger: MoveLedger, seen: Seen, touch: Callable[[type[ClusterObject], Iterable[str]], None]
    ) -> None:
        """`touch` is told of the objects that the planner should now see differently."""
        self.ledger, self._seen, self._touch = ledger, seen, touch
        self.leaving: set[str] = set()  # Claims.
        self._places: dict[str, Place] = {}
        self._by_kin: dict[Hashable, dict[str, str]] = {}  # The keys of each kin's places, with their moves.
        self._index()

    def view(self, key: str, pod: Pod | None) -> Pod | None:
        """To the planner a pod that will move is already at its place, and only lingers where it is."""
        if key.endswith(_STAND_IN):
            place = self._places.get(key.removesuffix(_STAND_IN))
            return replace(place.pod, key=key, node=place.to, terminating=False) if place else None
        place = self._places.get(key)
        return replace(pod, terminating=True) if pod and place and pod.uid == place.pod.uid else pod

    @property
    def movers(self) -> KeysView[str]:
        """The pods that have a place."""
        return self._places.keys()

    def stand_in(self, key: str) -> str:
        return key + _STAND_IN

    def places_for(self, pod: Pod) -> list[tuple[str, Place]]:
        """The places of its kin, each with its move."""
        keys = self._by_kin.get(kin_of(pod), {}) if self._by_kin else {}
        return [(move, self._places[key]) for key, move in sorted(keys.items())]

    def expects(self, pod: Pod) -> bool:
        return any(place.left for _, place in self.places_for(pod))

    def is_resting(self, name: str, at: int) -> bool:
        return name in self.ledger.rests and at < self.ledger.rests[name].until

    def note_pod(self, old: Pod | None, new: Pod | None, at: int, promised: bool) -> None:
        same = old and new and old.uid == new.uid
        if same and old and new and old.node == new.node and old.terminating == new.terminating:
            return
        for pod in (old, new):
            if pod and pod.node and not is_resident(pod):
                self.ledger.stirred_at[pod.node] = at
        if not self._places:
            return
        if old and (place := self._places.get(old.key)) and place.pod.uid == old.uid:
            place.left = True
            place.gone_at = 0 if same else at
        if new and new.node and not promised and not (same and old and old.node) and self.expects(new):
            self.ledger.landed.append(new)

    def is_unsettled(self, at: int) -> bool:
        """Whether settling would leave a move with no place, or free one that has been kept in vain."""
        smallest = min((len(each.places) for each in self.ledger.moves.values() if each.places), default=math.inf)
        return len(self.ledger.landed) >= smallest or any(_is_void(each, at) for each in self._places.values())

    def settle(self, at: int, failures: Sequence[Failure]) -> None:
        """Give up the places that are no longer needed."""
        for pod in self.ledger.landed:
            self._use(pod, pod.node)
        self.ledger.landed = []
        for place in [each for each in self._places.values() if _is_void(each, at)]:
            self._drop(place)
        idle = (each for each in failures if each.target.order and not (each.target.pods or each.target.ready_at))
        for pool in {each.target.pool for each in idle if not each.sold_out}:
            self._rest(f"nodepool/{pool}", at)

    def record(self, decisions: Iterable[Decision], at: int) -> bool:
        """Returns whether a move has ended, which may have freed room."""
        ledger, ended = self.ledger, False
        for each in decisions:
            if isinstance(each, PodsPlaced) and each.move:
                for pod in filter(None, map(self._seen.all(Pod).get, each.pods)):
                    self._use(pod, each.claim or each.node, each.move)
            elif isinstance(each, DisruptionPlanned):
                self._open(each)
            elif isinstance(each, DisruptionBegun) and (move := ledger.moves.get(each.move)):
                move.begun, move.deadline, move.places = True, each.deadline, self._places_from(each.places)
                move.destinations.update(name for name, _ in each.places)
                self._index()
            elif isinstance(each, DisruptionEnded):
                self._close(each)
                ended = True
        self._tidy(at)
        return ended

    def labels_of(self, name: str) -> dict[str, str]:
        """Of a Node or a claim, as far as they are known."""
        host = self._seen.all(Node).get(name) or self._seen.all(Claim).get(name)
        return dict(host.labels) if host else {}

    def _open(self, planned: DisruptionPlanned) -> None:
        if planned.observed:
            self.ledger.told.update(planned.claims)
        if planned.observed and not planned.places:
            return
        destinations = {*planned.replacements, *(name for name, _ in planned.places)}
        stage = (planned.at, planned.deadline, planned.observed)
        parts = (planned.nodes, planned.claims, planned.replacements, destinations, self._places_from(planned.places))
        self.ledger.moves[planned.move] = Progress(planned.reason, *parts, *stage)
        self._index()

    def _close(self, ended: DisruptionEnded) -> None:
        ledger = self.ledger
        ledger.ended[ended.move] = ended.at
        if (move := ledger.moves.pop(ended.move, None)) is None:
            return
        if ended.outcome == "Done":
            ledger.told.update(move.claims)
        else:
            ledger.told.difference_update(move.claims)
            for name in move.claims:
                claim = self._seen.all(Claim).get(name)
                is_chosen = move.reason in VOLUNTARY and not (claim and claim.deleting)
                self._rest(name, ended.at, 0 if is_chosen else _FREE_RETRIES)
        self._index()

    def _places_from(self, places: Places) -> dict[str, Place]:
        pods = self._seen.all(Pod)
        return {key: Place(pods[key], to, pods[key].terminating) for to, keys in places for key in keys if key in pods}

    def _use(self, successor: Pod, host: str, move: str = "") -> None:
        """It takes a place on its node, or else one in its zone. Any pod of its kin that has left can give it up."""
        places = self.places_for(successor)
        moves = {name for name, place in places if place.left and move in ("", name)}
        if not moves:
            return
        claim, node = self._seen.all(Claim).get(host), self._seen.all(Node).get(host)
        provider_id = (claim or node or Node("", (), ())).provider_id
        twin = (
            self._seen.with_provider_id(Node, provider_id) if claim else self._seen.with_provider_id(Claim, provider_id)
        )
        here, zone = {host, twin.key if twin else host}, self.labels_of(host).get(names.ZONE)
        move, taken = min(
            (each for each in places if each[0] in moves),
            key=lambda each: (each[1].to not in here, self.labels_of(each[1].to).get(names.ZONE) != zone),
        )
        vacated = [place for name, place in places if name == move and place.left]
        freed = min(vacated, key=lambda each: (each.pod.key != successor.key, each is not taken))
        taken.to = freed.to
        self._touch(Pod, [self.stand_in(taken.pod.key)])
        self._drop(freed)

    def _drop(self, place: Place) -> None:
        key = place.pod.key
        del self.ledger.moves[self._by_kin[kin_of(place.pod)].pop(key)].places[key], self._places[key]
        self._touch(Pod, [key, self.stand_in(key)])

    def _rest(self, name: str, at: int, free: int = 0) -> None:
        count = self.ledger.rests[name].count + 1 if name in self.ledger.rests else 1
        wait = _FIRST_REST_MS * 2 ** min(count - free - 1, 10) if count > free else 0
        self.ledger.rests[name] = Rest(count, at + min(wait, _LONGEST_REST_MS))

    def _index(self) -> None:
        before, moves = (self.leaving, self._places), self.ledger.moves
        self.leaving = {name for move in moves.values() for name in move.claims}
        self._places, self._by_kin = {}, defaultdict(dict)
        for name, move in moves.items():
            for key, place in [*move.places.items()]:
                if key in self._places:  # A namesake of a pod that an earlier move still waits for.
                    del move.places[key]
                    continue
                self._places[key] = place
                self._by_kin[kin_of(place.pod)][key] = name
        keys = before[1].keys() | self._places.keys()
        self._touch(Claim, before[0] ^ self.leaving)
        self._touch(Pod, [*keys, *map(self.stand_in, keys)])

    def _tidy(self, at: int) -> None:
        ledger, nodes = self.ledger, self._seen.all(Node)
        ledger.told = {name for name in ledger.told if name in self._seen.all(Claim)}
        ledger.ended = {name: when for name, when in ledger.ended.items() if at < when + REMINDER_MS}
        ledger.rests = {name: each for name, each in ledger.rests.items() if at < each.until + _REST_MEMORY_MS}
        if len(ledger.stirred_at) > 2 * len(nodes):
            ledger.stirred_at = {name: when for name, when in ledger.stirred_at.items() if name in nodes}


def _is_void(place: Place, at: int) -> bool:
    return bool(place.gone_at) and at >= place.gone_at + _SUCCESSOR_MS
