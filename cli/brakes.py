"""`headrace pause` and `headrace resume`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from ..schemas.settings import Brake
lazy from ..agents.brakes import set_brakes
lazy from .in_cluster import in_cluster

Chosen = Annotated[list[Brake] | None, typer.Argument(help="Which.", show_default="all three")]


def pause(
    brakes: Chosen = None,
    reason: Annotated[str, typer.Option(help="Shown in logs and by `doctor`.")] = "",
) -> None:
    """Stop launches, disruption or sweeps in the current cluster until `resume`."""
    note = f"at {datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}" + (reason and f": {' '.join(reason.split())[:200]}")
    _set(dict.fromkeys(brakes or Brake, note))


def resume(brakes: Chosen = None) -> None:
    """Release what `pause` stopped."""
    _set(dict.fromkeys(brakes or Brake))


def _set(notes: dict[Brake, str | None]) -> None:
    now = in_cluster(lambda api: set_brakes(api, notes))
    for each in Brake:
        print(now.why(each) or f"running {each}")
