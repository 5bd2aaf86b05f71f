"""headrace sandbox: a cluster on this machine, with no Docker and no AWS account."""

import math
import shlex
from contextlib import suppress
from pathlib import Path
from typing import Annotated
lazy import asyncio

import typer

from ..schemas.base import InputError
from . import sandbox_fault
from .help import Command, Commands
lazy from ..sandbox.aws.permissions import read_actions
lazy from ..sandbox.furnish import read_crds
lazy from ..sandbox.signals import run_until_signalled
lazy from ..sandbox.up import Options, sandbox_in
lazy from .manifests.sources import catalog_from

app = typer.Typer(
    cls=Commands, help="Run a local cluster with a simulated AWS, and inject faults into it.", no_args_is_help=True
)
app.add_typer(sandbox_fault.app, name="fault")

_OWN = "Services that you already run"


@app.command(cls=Command)
def up(
    folder: Annotated[Path, typer.Option("--dir", metavar="DIR", help="Where to keep its files. Created if need be.")],
    catalog: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="What the simulated EC2 sells, in place of the bundled us-east-1."),
    ] = None,
    workers: Annotated[bool, typer.Option(help="Also run `headrace run`.")] = True,
    boot_seconds: Annotated[float, typer.Option(min=0, metavar="S", help="From a launch to its Node.")] = 3,
    stop_seconds: Annotated[
        float, typer.Option(min=0, metavar="S", help="How long a deleted pod takes to stop, up to its grace period.")
    ] = 0,
    iam_policy: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Allow only the actions of this IAM policy or CloudFormation template."),
    ] = None,
    secure_kafka: Annotated[bool, typer.Option("--secure-kafka", help="Require TLS and SCRAM-SHA-512.")] = False,
    secure_redis: Annotated[bool, typer.Option("--secure-redis", help="Require TLS and a password.")] = False,
    crds: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Install the CRDs in this folder, in place of headrace's own.")
    ] = None,
    kafka: Annotated[str, typer.Option(metavar="HOST:PORT", help="Use this Kafka.", rich_help_panel=_OWN)] = "",
    redis: Annotated[str, typer.Option(metavar="URL", help="Use this Redis.", rich_help_panel=_OWN)] = "",
    etcd: Annotated[str, typer.Option(metavar="URL", help="Use this etcd.", rich_help_panel=_OWN)] = "",
    kubeconfig: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Use this throwaway cluster's whole control plane.", rich_help_panel=_OWN),
    ] = None,
    scheduler: Annotated[bool, typer.Option(help="Start kube-scheduler.", rich_help_panel=_OWN)] = True,
    controller_manager: Annotated[
        bool, typer.Option(help="Start kube-controller-manager.", rich_help_panel=_OWN)
    ] = True,
) -> None:
    """Run Kafka, Redis, a Kubernetes control plane and a simulated AWS until interrupted. Then `source DIR/env`."""
    if not math.isfinite(boot_seconds + stop_seconds):
        raise InputError("--boot-seconds and --stop-seconds must be finite numbers")
    if (kafka and secure_kafka) or (redis and secure_redis):
        raise InputError("--secure-kafka and --secure-redis are only for services that the sandbox starts")
    if etcd and kubeconfig:
        raise InputError("--etcd has no use beside --kubeconfig, whose cluster has its own")
    options = Options(
        catalog=catalog_from(catalog),
        boot_seconds=boot_seconds,
        crds=read_crds(crds) if crds else (),
        kafka=kafka,
        redis=redis,
        etcd=etcd,
        kubeconfig=kubeconfig,
        scheduler=scheduler,
        controller_manager=controller_manager,
        stop_seconds=stop_seconds,
        secure_kafka=secure_kafka,
        secure_redis=secure_redis,
        allowed_actions=read_actions(iam_policy) if iam_policy else None,
    )

    async def serve() -> None:
        async with sandbox_in(folder, say) as sandbox:
            await sandbox.start(options)
            if workers:
                await sandbox.start_workers()
            say(f"Ready. Logs are in {sandbox.folder.logs}, and Ctrl-C stops everything. In another shell:")
            say(f"  source {shlex.quote(str(sandbox.folder.env))}")
            say('  "$KUBECTL" get nodes')
            await asyncio.Event().wait()

    run_until_signalled(serve)
    say("Stopped.")


def say(line: str) -> None:
    with suppress(OSError):  # The terminal may be gone, and the clean-up must still run.
        print(line, flush=True)
