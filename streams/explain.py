"""What happened to one pod, claim, node or request, and why."""

from collections.abc import Collection, Iterable, Sequence

from msgspec.structs import replace

from ..schemas import events
from ..schemas.cluster import Claim, Node, Pod, Request
from . import steps, topics
from .codecs import encode, topic_of
from .prices import Prices
from .reader import Entry
from .source import Source, Span
from .story import Step, Story, Subject
from .wording import counted, listed
lazy from ..planner.solve import judge_pools
lazy from .disruption.kept import why_kept
lazy from .history import all_windows, moments

_JUDGED_WINDOWS = 3  # Each costs a rebuilt state, so a pod that was planned often gets only its latest.
_MOST_DECISIONS = 200
_FOLLOWED_CLAIMS = 5


async def explain(source: Source, subject: Subject) -> Story:
    teller = {"pod": _pod, "nodeclaim": _claim, "node": _node, "provisioningrequest": _request}[subject.kind]
    return Story(str(subject), tuple(sorted(await teller(source, subject.key), key=lambda each: each.at)))


async def _pod(source: Source, key: str) -> list[Step]:
    told = list(steps.pod_steps(await _changes(source, Pod, [key])))
    decisions = _latest(
        [each for each in await source.decisions(containing=_quoted([key])) if key in _pods_of(each)], told
    )
    claims = {name for each in decisions if (name := _claim_of(each))}
    about_claims = await source.decisions(containing=_quoted(claims)) if claims else []
    fates = [each for each in about_claims if isinstance(each, events.ClaimOrdered | events.ClaimFailed)]
    windows = await _windows(source, decisions)
    verdicts = await _judge(source, key, windows, decisions)
    told += [steps.window_step(each, verdicts.get(each.cut.number, ())) for each in windows]
    told += await _decided(source, [*decisions, *(each for each in fates if _claim_of(each) in claims)], windows=False)
    return sorted(told + await _machines(source, claims), key=_failures_first)


async def _claim(source: Source, name: str) -> list[Step]:
    claims = await _changes(source, Claim, [name])
    return await _machine(source, {name}, await _same_instances(source, Node, claims))


async def _node(source: Source, name: str) -> list[Step]:
    changes = await _changes(source, Node, [name])
    told = await _machine(source, await _same_instances(source, Claim, changes), {name})
    if not changes or changes[-1].value.record is None:
        return told
    latest = max(each.at for each in told)
    return told + [replace(each, at=max(each.at, latest)) for each in await why_kept(source, name)]


async def _machine(source: Source, claims: set[str], nodes: set[str]) -> list[Step]:
    decisions = await source.decisions(containing=_quoted(claims | nodes))
    told = await _decided(source, [each for each in decisions if _names_machine(each, claims | nodes)])
    return told + await _machines(source, claims, nodes) + await _bindings(source, nodes)


async def _request(source: Source, key: str) -> list[Step]:
    told = list(steps.request_steps(await _changes(source, Request, [key])))
    named = await source.decisions(containing=_quoted([key]))
    decisions = [each for each in named if isinstance(each, events.RequestDecision) and each.request == key]
    claims = {name for each in decisions for name in getattr(each, "claims", ())}
    followed = set(sorted(claims)[:_FOLLOWED_CLAIMS])
    if len(claims) > len(followed):
        told.append(Step(decisions[0].at, f"only {len(followed)} of its {len(claims):,} claims are followed here"))
    about_claims = await source.decisions(containing=_quoted(claims)) if claims else []
    fates = [e for e in about_claims if _claim_of(e) in (claims if isinstance(e, events.ClaimFailed) else followed)]
    return told + await _decided(source, [*decisions, *fates]) + await _machines(source, followed)


async def _decided(source: Source, decisions: Iterable[events.Decision], *, windows: bool = True) -> list[Step]:
    told: list[Step] = []
    unique = sorted({each.id: each for each in decisions}.values(), key=lambda each: (each.at, each.index))
    unique = _latest(unique, told)
    orders = [each for each in unique if isinstance(each, events.ClaimOrdered)]
    prices = {at: Prices(await source.catalog(at)) for at in {each.at for each in orders}}
    if windows:
        told += [steps.window_step(each, ()) for each in await _windows(source, orders)]
    return told + [steps.decision_step(each, prices.get(each.at, Prices(None))) for each in unique]


async def _machines(source: Source, claims: set[str], nodes: Collection[str] = ()) -> list[Step]:
    """From launch to going."""
    of_claims = await _changes(source, Claim, claims)
    of_nodes = await _changes(source, Node, nodes or await _same_instances(source, Node, of_claims))
    launches = await source.launches(containing=_quoted(claims)) if claims else []
    first = next(iter(of_claims or of_nodes), None)
    prices = Prices(await source.catalog(first.at) if first else None)
    return [
        *steps.claim_steps(of_claims, prices),
        *steps.launch_steps(launches, claims),
        *steps.node_steps(of_nodes, prices),
    ]


async def _bindings(source: Source, nodes: set[str]) -> list[Step]:
    bound: dict[str, int] = {}
    for entry in (
        await source.all(topics.PODS, containing=[f'"node":{each}' for each in _quoted(nodes)]) if nodes else ()
    ):
        if entry.value.record.node in nodes:
            bound.setdefault(entry.value.key, entry.at)
    if not bound:
        return []
    return [Step(max(bound.values()), f"{counted(len(bound), 'pod')} had bound by now", (listed(bound, 20),), "good")]


async def _judge(
    source: Source, key: str, windows: Sequence[events.Window], decisions: Sequence[events.Decision]
) -> dict[int, list[str]]:
    """By window, what each pool could have done for this pod alone."""
    launching = {each.window for each in decisions if type(each) in (events.ClaimOrdered, events.PodsUnschedulable)}
    numbers = [each.cut.number for each in windows if each.cut.number in launching][-_JUDGED_WINDOWS:]
    if not numbers:
        return {}
    verdicts = {}
    async for stored, state in moments(source, await all_windows(source), lambda each: each.cut.number in numbers):
        cut = stored.window.cut
        if state is None or key not in state.seen.all(Pod):
            verdicts[cut.number] = ["what the pools were then is no longer kept"]
            continue
        state.settle(cut)
        judged = judge_pools(state.cluster(), state.seen.all(Pod)[key], cut.policy, cut.unavailable)
        verdicts[cut.number] = [
            f"pool {pool} is ruled out: {why}" if why else f"pool {pool} can run it" for pool, why in judged.items()
        ]
    return verdicts


async def _windows(source: Source, decisions: Sequence[events.Decision]) -> list[events.Window]:
    if not decisions:
        return []
    times, wanted = [each.at for each in decisions], {(each.window, each.at) for each in decisions}
    entries = await source.window_entries(Span(since=min(times), until=max(times)))
    return [each.value for each in entries if (each.value.cut.number, each.value.cut.at) in wanted]


async def _changes(source: Source, kind: type, keys: Collection[str]) -> list[Entry]:
    return await source.all(topic_of(kind), keys=[f"{kind.__name__}/{key}" for key in keys]) if keys else []


async def _same_instances(source: Source, kind: type, entries: Iterable[Entry]) -> set[str]:
    """The names of the Nodes of these claims, or of the claims of these Nodes."""
    ids = {each.value.record.provider_id for each in entries if each.value.record} - {""}
    found = await source.all(topics.NODES, containing=_quoted(ids)) if ids else []
    return {each.value.key for each in found if each.value.kind is kind and each.value.record.provider_id in ids}


def _latest(decisions: list[events.Decision], told: list[Step]) -> list[events.Decision]:
    """Says in `told` how many were left out."""
    if (excess := len(decisions) - _MOST_DECISIONS) <= 0:
        return decisions
    told.append(Step(decisions[0].at, f"{counted(excess, 'decision')} from here on are left out"))
    return decisions[excess:]


def _failures_first(step: Step) -> bool:
    """A window gives up on claims before it plans their pods again."""
    return not step.heading.startswith("gave up")


def _quoted(names: Iterable[str]) -> list[str]:
    return [encode(each).decode() for each in names]


def _pods_of(decision: events.Decision) -> Collection[str]:
    return decision.claim.pods if isinstance(decision, events.ClaimOrdered) else getattr(decision, "pods", ())


def _claim_of(decision: events.Decision) -> str:
    return decision.claim.name if isinstance(decision, events.ClaimOrdered) else getattr(decision, "claim", "")


def _names_machine(decision: events.Decision, names: set[str]) -> bool:
    several = (*getattr(decision, "nodes", ()), *getattr(decision, "claims", ()))
    return not names.isdisjoint((_claim_of(decision), getattr(decision, "node", ""), *several))
