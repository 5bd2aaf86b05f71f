"""The look at a move just before its nodes are drained: may they still go, and is there still room?"""

from collections import Counter, defaultdict

from msgspec.structs import replace

from ...planner.cluster import Cluster
from ...planner.eligibility import Survey
from ...planner.solve import solve
from ...schemas import names
from ...schemas.cluster import Claim, Pod
from ...schemas.disruption import Places
from ...schemas.events import Cut
from ..state import State
from .moves import Progress


def recheck(state: State, cut: Cut, move: Progress) -> Places | str:
    """The places that hold now, or why the move cannot go on. Pods whose room has gone may take any that is free."""
    cluster, seen = state.cluster(), state.seen
    with cluster.trial():
        cluster.put([seen.all(Claim)[name] for name in move.claims])
        cluster.put(filter(None, map(seen.all(Pod).get, move.places)))
        survey = Survey(cluster, cut.policy, cut.at, dict.fromkeys(state.bookings.booked_nodes(), "it is booked"), {})
    members = [survey.members.get(name) for name in move.nodes]
    for name, member in zip(move.nodes, members, strict=True):
        if why := survey.why_kept(member, move.reason) if member else "it is gone":
            return f"{name} must stay: {why}"
    wanted = Counter(each.claim.pool for each in members if each)
    if over := sorted(wanted - survey.allowances(move.reason)):
        return f"the budgets of pool {over[0]} no longer allow it"
    pods = {pod.key: pod for each in members if each for pod in survey.movable(each)}
    with cluster.trial():
        cluster.remove(Pod, [*pods, *(state.moves.stand_in(key) for key in move.places if key not in pods)])
        places: dict[str, list[str]] = defaultdict(list)
        for key, place in sorted(move.places.items()):
            if key in pods and pods[key].shape == place.pod.shape:
                places[place.to].append(key)
        places = {to: keys for to, keys in places.items() if _holds(state, cluster, to, [pods[key] for key in keys])}
        placed = {key for keys in places.values() for key in keys}
        homeless = [replace(pod, node="", terminating=False) for key, pod in pods.items() if key not in placed]
        cluster.remove(Pod, [state.moves.stand_in(pod.key) for pod in homeless])
        plan = solve(cluster, homeless, cut.policy, cut.unavailable, effort=0, ready_only=True)
    if stranded := [key for each in plan.node_claims + plan.unschedulable for key in each.pods]:
        return f"there is no longer room for pod {min(stranded)}"
    for to, keys in plan.existing_nodes:
        places.setdefault(to, []).extend(keys)
    return tuple((to, tuple(sorted(keys))) for to, keys in sorted(places.items()))


def _holds(state: State, cluster: Cluster, name: str, pods: list[Pod]) -> bool:
    claim, node = state.bookings.host(name)
    if node is None or not node.ready or node.deleting or (claim and claim.deleting):
        return False
    room, aliases = dict(node.allocatable), {node.key, claim.key if claim else node.key}
    for resource in {names.PODS, *(resource for pod in pods for resource, _ in pod.shape.requests)}:
        if sum(cluster.occupancy.used.of(resource, aliases)) > room.get(resource, 0):
            return False
    taints = [each for each in node.taints if each.effect != "PreferNoSchedule"]
    return all(pod.shape.rules.tolerates(taint) for pod in pods for taint in taints)
