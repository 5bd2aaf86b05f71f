"""headrace catalog: instance types with their room and prices, and the export of an account's catalogue."""

import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..schemas.plan import Policy
from .bus import PREFIX, REDIS_URL
from .flags import with_groups
from .help import Commands
from .policy import SIZING
from .progress import working
lazy from ..cloud.account import Cloud
lazy from ..schemas.catalog_export import write_catalog
lazy from . import catalog_listing as listing
lazy from .catalog_report import encode_listing, print_listing
lazy from .manifests.sources import catalog_from

app = typer.Typer(cls=Commands)
_FILTERS = "Filters"


@app.callback(invoke_without_command=True)
@with_groups
def catalog(
    context: typer.Context,
    redis: Annotated[str, REDIS_URL],
    prefix: Annotated[str, PREFIX],
    policy: Annotated[Policy, SIZING],
    types: Annotated[
        list[str] | None,
        typer.Option("--type", "-t", metavar="PATTERN", help="Names such as 'm7*.large'.", rich_help_panel=_FILTERS),
    ] = None,
    selectors: Annotated[
        list[str] | None,
        typer.Option(
            "--selector",
            "-l",
            metavar="LABEL=VALUE",
            help="Such as arch=arm64 or instance-gpu-name=t4.",
            rich_help_panel=_FILTERS,
        ),
    ] = None,
    fits: Annotated[
        list[str] | None,
        typer.Option(
            metavar="RESOURCE=AMOUNT", help="The least allocatable, such as memory=30Gi.", rich_help_panel=_FILTERS
        ),
    ] = None,
    zone: Annotated[str, typer.Option(help="Only this zone's offerings.", rich_help_panel=_FILTERS)] = "",
    catalog_file: Annotated[
        Path | None, typer.Option("--catalog", metavar="FILE", help="In place of the bundled one for us-east-1.")
    ] = None,
    files: Annotated[
        list[Path] | None,
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH",
            readable=False,
            help="Manifests with an EC2NodeClass to size the nodes by.",
        ),
    ] = None,
    node_class: Annotated[str, typer.Option(metavar="NAME", help="Which class, if the manifests have several.")] = "",
    output: Annotated[Literal["table", "json"], typer.Option("--output", "-o", help="The format.")] = "table",
) -> None:
    """List instance types with their allocatable and prices, cheapest first."""
    if context.invoked_subcommand:
        return
    prices = catalog_from(catalog_file)
    wanted = listing.parse_filter(prices, types or [], selectors or [], fits or [], zone)
    sizing = listing.read_node_class(files or [], node_class)
    rows = listing.rows_of(prices, sizing, policy, wanted, listing.read_unavailable(redis, prefix) if redis else {})
    if output == "json":
        sys.stdout.buffer.write(encode_listing(prices, rows))
    else:
        print_listing(prices, rows)


@app.command()
def export(
    region: Annotated[str, typer.Option(envvar="AWS_REGION", show_default="boto3's", help="The AWS region.")] = "",
    isolated_vpc: Annotated[bool, typer.Option(envvar="ISOLATED_VPC", help="Never call the Pricing API.")] = False,
) -> None:
    """Write your AWS account's instance types and prices to standard output, for --catalog."""
    with working("Asking AWS for types and prices"):
        fetched = Cloud("", region, isolated_vpc=isolated_vpc).fetch_catalog()
    sys.stdout.buffer.write(write_catalog(fetched) + b"\n")
    print(f"headrace: {len(fetched.types):,} types in {fetched.region}; {fetched.note}", file=sys.stderr)
