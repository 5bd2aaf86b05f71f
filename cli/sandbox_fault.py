"""headrace sandbox fault: make the simulated AWS, the nodes and the services misbehave."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..schemas.base import InputError
from .help import Commands
lazy from ..sandbox.aws.control import Control
lazy from ..sandbox.aws.machines import instance_id_in
lazy from ..sandbox.folder import FOLDER_VARIABLE, Folder
lazy from ..sandbox.outages import Outages

app = typer.Typer(cls=Commands, help="Make a running sandbox misbehave.", no_args_is_help=True)

Dir = Annotated[
    Path | None, typer.Option("--dir", metavar="DIR", help="The sandbox's folder, unless its env is sourced.")
]
InstanceType = Annotated[str, typer.Argument(metavar="TYPE", help="An instance type, or a pattern such as 'c6a.*'.")]
Zone = Annotated[str, typer.Option(help="A zone, or a pattern.")]
CapacityType = Annotated[Literal["on-demand", "spot", "*"], typer.Option(help="Only this capacity type.")]
Instance = Annotated[str, typer.Argument(help="An instance id, or a Node's name or providerID.")]
Notice = Annotated[float, typer.Option(min=0, metavar="S", help="Seconds from the warning to the termination.")]
Since = Annotated[float, typer.Option(min=0, metavar="S", help="As if it had begun S seconds ago.")]


@app.command()
def sell_out(
    instance_type: InstanceType,
    zone: Zone = "*",
    capacity_type: CapacityType = "*",
    after: Annotated[int, typer.Option(min=0, metavar="N", help="First let N more instances launch.")] = 0,
    folder: Dir = None,
) -> None:
    """Make launches of these offerings fail with InsufficientInstanceCapacity."""
    _control(folder).sell_out(instance_type, zone, capacity_type, after)
    print(f"{instance_type} sells out after {after} more." if after else f"{instance_type} is sold out.")


@app.command()
def restock(
    instance_type: InstanceType = "*", zone: Zone = "*", capacity_type: CapacityType = "*", folder: Dir = None
) -> None:
    """Put sold-out offerings back on sale."""
    _control(folder).restock(instance_type, zone, capacity_type)
    print("Restocked.")


@app.command()
def throttle(
    action: Annotated[str, typer.Argument(help="An action such as CreateFleet, or a pattern.")] = "*",
    calls: Annotated[int | None, typer.Option(min=1, metavar="N", help="Only for the next N calls.")] = None,
    seconds: Annotated[float | None, typer.Option(min=0, metavar="S", help="Only for S seconds.")] = None,
    folder: Dir = None,
) -> None:
    """Answer calls with RequestLimitExceeded, by default until `clear`."""
    _control(folder).throttle(action, calls, seconds)
    print(f"Throttling {action}.")


@app.command()
def interrupt(instance: Instance, notice: Notice = 120, folder: Dir = None) -> None:
    """Send the spot interruption warning, and terminate the instance after the notice."""
    _control(folder).interrupt(_id(instance), notice)
    print(f"{_id(instance)} is terminated in {notice:g} s.")


@app.command()
def rebalance(instance: Instance, folder: Dir = None) -> None:
    """Send a rebalance recommendation."""
    _control(folder).recommend_rebalance(_id(instance))
    print(f"Recommended rebalancing {_id(instance)}.")


@app.command()
def maintenance(instance: Instance, folder: Dir = None) -> None:
    """Schedule the instance's retirement, in the queue and in its status."""
    _control(folder).schedule_maintenance(_id(instance))
    print(f"Scheduled maintenance of {_id(instance)}.")


@app.command()
def change_state(instance: Instance, state: Literal["stopped", "terminated"], folder: Dir = None) -> None:
    """Stop or terminate an instance at once, as if from the console."""
    _control(folder).change_state(_id(instance), state)
    print(f"{_id(instance)} is {state}.")


@app.command()
def fail_status_check(
    instance: Instance,
    check: Annotated[Literal["system", "instance", "ebs"], typer.Option(help="Which check fails.")] = "system",
    since: Since = 0,
    folder: Dir = None,
) -> None:
    """Make DescribeInstanceStatus report the instance as impaired."""
    _control(folder).fail_status_check(_id(instance), check, since)
    print(f"{_id(instance)} fails its {check} check.")


@app.command()
def end_reservation(
    reservation: Annotated[str, typer.Argument(help="Its id.")], notice: Notice = 120, folder: Dir = None
) -> None:
    """End a capacity reservation. Instances in a block or an interruptible one are warned, then terminated."""
    _control(folder).end_reservation(reservation, notice)
    print(f"Ending {reservation}.")


@app.command()
def condition(
    instance: Instance,
    name: Annotated[str, typer.Argument(metavar="TYPE", help="Such as Ready or KernelReady.")],
    status: Literal["True", "False", "Unknown"],
    since: Since = 0,
    folder: Dir = None,
) -> None:
    """Set a Node's condition. `Ready False` is NotReady, `Ready Unknown` a dead kubelet, and `Ready True` the cure."""
    _outages(folder).set_condition(instance, name, status, since)
    print(f"{name} is {status}.")


@app.command()
def service(
    name: Literal["kafka", "redis", "api-server"],
    action: Literal["stop", "start", "restart", "wipe"],
    folder: Dir = None,
) -> None:
    """Stop a service or start it again, on the same port. A wipe is a restart without its data."""
    _outages(folder).operate(name, action)
    print(f"{name} is {'stopped' if action == 'stop' else 'ready'}.")


@app.command()
def keep_from_joining(
    count: Annotated[int, typer.Argument(min=0, help="How many instances.")] = 1, folder: Dir = None
) -> None:
    """Let the next instances launch, but never become Nodes."""
    _control(folder).keep_from_joining(count)
    print(f"The next {count} will not join.")


@app.command()
def clear(folder: Dir = None) -> None:
    """End AWS's faults, call off terminations, and start any service that is stopped."""
    _outages(folder).start_all()
    _control(folder).reset()
    print("Cleared.")


def _control(folder: Path | None) -> Control:
    return Control(_endpoint(folder))


def _outages(folder: Path | None) -> Outages:
    return Outages(_endpoint(folder))


def _id(instance: str) -> str:
    return instance_id_in(instance)


def _endpoint(folder: Path | None) -> str:
    # Not AWS_ENDPOINT_URL, which may point at something that is no sandbox.
    if not (path := folder or os.environ.get(FOLDER_VARIABLE)):
        raise InputError("no sandbox is named; source its env file, or pass --dir")
    return Folder(Path(path)).variables()["AWS_ENDPOINT_URL"]
