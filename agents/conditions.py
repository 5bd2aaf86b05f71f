"""Carries out what was decided of ProvisioningRequests: writes their conditions, rolls gangs back, and cleans up."""

import logging
from collections import defaultdict
from collections.abc import AsyncGenerator, Awaitable, Sequence

from ..kube.conditions import Condition, merged_conditions
from ..kube.errors import Conflict, NotFound, Refused
from ..kube.resources import NODE_CLAIMS, Json
from ..schemas import names
from ..schemas.api.kinds import PROVISIONING_REQUESTS
from ..schemas.api.times import timestamp_of
from ..schemas.cluster import ticket_of
from ..schemas.events import Launch, RequestAnswered, RequestRolledBack
from ..streams import topics
from ..streams.bridge import Agent, Consumed, consume, together
from ..streams.codecs import now_ms
from .runtime import Runtime

log = logging.getLogger(__name__)

_ACCEPTED = "headrace has taken it up"


class Conditions(Agent[Consumed]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(16)

    def batches(self) -> AsyncGenerator[Consumed]:
        return consume(self._runtime.log, topics.DECISIONS, "conditions", is_urgent=False)

    async def handle(self, batch: Consumed) -> None:
        """Claims go first, so that a request that says it was rolled back has been."""
        await together(*(self._roll_back(each) for each in batch.records if isinstance(each, RequestRolledBack)))
        answers: dict[tuple[str, str], list[RequestAnswered]] = defaultdict(list)
        for each in batch.records:
            if isinstance(each, RequestAnswered):
                answers[each.request, each.uid].append(each)
        await together(*(_unless_refused(key, self._write(key, uid, each)) for (key, uid), each in answers.items()))

    async def _roll_back(self, decision: RequestRolledBack) -> None:
        ticket, unborn = ticket_of(decision.request, decision.uid), []

        async def delete(name: str) -> None:
            claim = await self._api.find(NODE_CLAIMS, name)
            if claim is None:
                unborn.append(name)
            elif claim["metadata"].get("annotations", {}).get(names.REQUEST_ANNOTATION) == ticket:
                await self._api.delete(NODE_CLAIMS, name, uid=claim["metadata"]["uid"])

        log.info("rolling back %d claims of request %s", len(decision.claims), decision.request)
        await together(*(_unless_refused(f"NodeClaim {name}", delete(name)) for name in decision.claims))
        if unborn:  # A launcher that comes to their orders late then skips them.
            message = f"request {decision.request} was rolled back"
            launch = Launch(now_ms(), failed=tuple(sorted(unborn)), reason="RolledBack", message=message)
            await self._runtime.launches.report(launch)

    async def _write(self, key: str, uid: str, answers: Sequence[RequestAnswered]) -> None:
        def change(obj: Json) -> Json | None:
            conditions = before = obj.get("status", {}).get("conditions") or []
            for answer in answers if obj["metadata"]["uid"] == uid else ():
                conditions = with_answer(obj["metadata"], conditions, answer)
            return None if conditions == before else {"status": {"conditions": conditions}}

        if answers[-1].outcome == "Deleted":
            await self._api.delete(PROVISIONING_REQUESTS, key, uid=uid)
        else:
            await self._api.modify(PROVISIONING_REQUESTS, key, change, subresource="status")


def with_answer(metadata: Json, conditions: list[Json], answer: RequestAnswered) -> list[Json]:
    """A repeated or outdated answer changes nothing: times come from the decision, and nothing true is taken back."""
    time = timestamp_of(answer.at // 1000)
    present = {each["type"]: each for each in conditions}
    true = {kind for kind, each in present.items() if each["status"] == "True"}
    is_waiting = answer.outcome in ("Launching", "NotProvisioned")
    kind = "Provisioned" if is_waiting else answer.outcome
    outdated = is_waiting and present.get(kind, {}).get("lastTransitionTime", "") > time
    if outdated or true & {kind, "Failed"}:
        return conditions
    accepted = Condition("Accepted", True, message=answer.message if answer.outcome == "Launching" else _ACCEPTED)
    wanted = [accepted]
    # Provisioned=False means that a try has failed, so a first try that is still going does not write it.
    if answer.outcome != "Launching" or kind in present:
        wanted.append(Condition(kind, not is_waiting, answer.reason, answer.message))
    merged = merged_conditions({"metadata": metadata, "status": {"conditions": conditions}}, wanted)
    stamped = {each.type for each in wanted} - true
    return [each | {"lastTransitionTime": time} if each["type"] in stamped else each for each in merged]


async def _unless_refused(what: str, step: Awaitable[None]) -> None:
    """An outage is raised, so that the batch comes again. What would fail again must not hold up other requests."""
    try:
        await step
    except NotFound:
        pass
    except Conflict as error:
        if "Precondition failed" not in str(error):  # Otherwise it is another object by now.
            raise
    except Refused as error:
        log.warning("cannot write %s: %s", what, error)
