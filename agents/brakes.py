"""The brakes. They are kept in a ConfigMap, so they outlive restarts, and work when Kafka and Redis do not."""

from contextlib import suppress

from ..kube.client import Client
from ..kube.errors import AlreadyExists
from ..kube.resources import CONFIG_MAPS
from ..schemas.api.meta import Api
from ..schemas.settings import Brake
lazy from .runtime import Runtime

# Not a setting: a `pause` that looked in another place than the workers would report success and stop nothing.
NAMESPACE, NAME = "kube-system", "headrace-brakes"
KEY = f"{NAMESPACE}/{NAME}"
_FIELDS = f"metadata.name={NAME},metadata.namespace={NAMESPACE}"


class Brakes(Api):
    data: dict[str, str] | None = None  # For each that is on, since when and why.

    def why(self, brake: Brake) -> str:
        """Empty unless it is on."""
        notes = self.data or {}
        return f"paused {brake} {notes[brake]}" if brake in notes else ""


async def paused(api: Client, brake: Brake) -> str:
    """Why, or empty. Read live, for the moment before a step that cannot be taken back."""
    return (await api.find(CONFIG_MAPS, KEY, Brakes) or Brakes()).why(brake)


async def seen_paused(runtime: Runtime, brake: Brake) -> str:
    """The same from a watch, for those who ask often."""
    return (await runtime.mirror(CONFIG_MAPS, Brakes, fields=_FIELDS)).get(KEY, Brakes()).why(brake)


async def set_brakes(api: Client, notes: dict[Brake, str | None]) -> Brakes:
    """None releases one."""
    with suppress(AlreadyExists):
        await api.create(CONFIG_MAPS, {"metadata": {"namespace": NAMESPACE, "name": NAME}})
    return Brakes((await api.patch(CONFIG_MAPS, KEY, {"data": notes})).get("data"))
