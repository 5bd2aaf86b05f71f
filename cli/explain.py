"""`headrace explain`: the story of one object."""

from typing import Annotated, Literal

import msgspec
import typer

from ..schemas.base import OperationError
from ..streams.story import Story, parse_subject
from .flags import with_groups
from .progress import working
from .source import SOURCE, Place, read_history
from .text import local_time, printable
lazy from ..streams.explain import explain as tell

_COLOURS = {"plain": None, "good": "green", "bad": "red"}


@with_groups
def explain(
    place: Annotated[Place, SOURCE],
    subject: Annotated[
        str,
        typer.Argument(help="pod/NAMESPACE/NAME, nodeclaim/NAME, node/NAME or provisioningrequest/NAMESPACE/NAME."),
    ],
    output: Annotated[Literal["text", "json"], typer.Option("--output", "-o", help="The format.")] = "text",
) -> None:
    """Tell what happened to a pod, claim, node or request, when, and why. Only reads."""
    wanted = parse_subject(subject)
    with working("Reading the history"):
        story = read_history(place, lambda source: tell(source, wanted))
    if not story.steps:
        raise OperationError(f"the history that is kept does not mention {printable(str(wanted))}")
    if output == "json":
        print(msgspec.json.encode(story).decode())
    else:
        _print(story)


def _print(story: Story) -> None:
    print(printable(story.subject))
    for step in story.steps:
        lead = f"{local_time(step.at)}  {f'+{(step.at - story.steps[0].at) / 1000:.1f}s':>9}  "
        typer.echo(lead + typer.style(printable(step.heading), _COLOURS[step.tone]))
        for line in step.details:
            print(" " * (len(lead) + 2) + printable(line))
