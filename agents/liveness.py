"""Deletes the claims that will never be nodes, and those whose Node has been deleted."""

from collections.abc import AsyncGenerator

from ..schemas import names
from ..schemas.api.nodeclaim import NodeClaim
from ..schemas.settings import Settings
from ..streams.bridge import Agent, ticks, together
from .doom import doom, live_node
from .runtime import Runtime, attempt
from .views import SETTLING_SECONDS, LiveNode, seconds_in, seconds_since

_FAILED_SECONDS = 3  # Lets the scheduler hear why a launch failed before it sees the claim go.


class Liveness(Agent[None]):
    def __init__(self, runtime: Runtime) -> None:
        self._runtime, self._api = runtime, runtime.api.lane(8)

    def batches(self) -> AsyncGenerator[None]:
        return ticks(1)

    async def handle(self, _: None) -> None:
        runtime = self._runtime
        nodes = await runtime.nodes_by_provider_id()
        await together(
            *(
                attempt(f"delete NodeClaim {claim.metadata.name}", self._delete(claim, *verdict))
                for claim in await runtime.claims()
                if not claim.metadata.deletion_timestamp
                and (verdict := why_remove(claim, nodes.get(claim.status.provider_id), runtime.settings))
            )
        )

    async def _delete(self, claim: NodeClaim, reason: str, message: str) -> None:
        """Only if the live claim and Node are still as they were judged."""
        node = await live_node(self._api, claim)
        if node is None or node.metadata.deletion_timestamp:
            await doom(self._api, claim, reason, message, if_unchanged=True)


def why_remove(claim: NodeClaim, node: LiveNode | None, settings: Settings) -> tuple[str, str] | None:
    """A reason and a message."""
    if node:
        return ("NodeDeleted", "its Node is being deleted") if node.metadata.deletion_timestamp else None
    if (registered := seconds_in(claim, "Registered")) is not None:
        return ("NodeDeleted", "its Node is gone") if registered > SETTLING_SECONDS else None
    if (seconds_in(claim, "Launched", "False") or 0) > _FAILED_SECONDS:
        return "LaunchFailed", "its launch failed"
    age = seconds_since(claim.metadata.creation_timestamp)
    if claim.status.provider_id:
        late = (seconds_in(claim, "Launched") or 0) > settings.registration_timeout_seconds
        return ("RegistrationTimeout", "its node did not join in time") if late else None
    if names.ORDER_ANNOTATION not in claim.metadata.annotations and age > SETTLING_SECONDS:
        # Nothing tells whether EC2 was called for it. If it was, the sweep finds the instance.
        return "LaunchAbandoned", "headrace did not order it and no launch is recorded, so its pods are planned anew"
    return ("LaunchTimeout", "it did not launch in time") if age > settings.launch_timeout_seconds else None
