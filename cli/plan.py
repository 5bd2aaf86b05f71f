"""headrace plan: what would be launched for a set of manifests, with no cluster and no AWS account."""

import gc
import sys
from pathlib import Path
from typing import Annotated, Literal

import typer

from ..schemas.catalog import Catalog
from ..schemas.plan import Policy
from .flags import MoreFiles, with_groups
from .policy import POLICY
from .progress import working
from .text import warn
lazy from .manifests.load import Loaded, load
lazy from .manifests.sources import catalog_from
lazy from .plan_report import encode_report
lazy from .plan_table import print_plan
lazy from .planning import consolidate_loaded, solve_loaded

SOME_POD_UNSCHEDULABLE = 3


@with_groups
def plan(
    policy: Annotated[Policy, POLICY],
    files: Annotated[
        list[Path],
        typer.Option(
            "--filename",
            "-f",
            metavar="PATH...",
            readable=False,
            help="Manifests: YAML or JSON files, gzipped or not, folders, or - for standard input.",
        ),
    ],
    more_files: MoreFiles = None,
    catalog: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Instance types and prices, in place of the bundled ones for us-east-1."),
    ] = None,
    output: Annotated[Literal["table", "json", "yaml"], typer.Option("--output", "-o", help="The format.")] = "table",
    consolidate: Annotated[
        bool, typer.Option("--consolidate", help="Also show which nodes would be removed or replaced, and the saving.")
    ] = False,
) -> None:
    """Show the nodes that these manifests need, and their price. Exits with 3 if a pod or request has no room."""
    gc.disable()  # Nearly everything built here lives until the end, so collections would only cost time.
    loaded = load([*files, *(more_files or ())], warn)
    prices = catalog_from(catalog)
    _warn_of_unknown_zones(loaded, prices)
    with working("Planning"):
        solved, solve_seconds = solve_loaded(loaded, prices, policy)
        preview = consolidate_loaded(loaded, prices, policy, solved) if consolidate else None
    result = solved.plan
    if output == "table":
        print_plan(result, prices, solve_seconds, preview)
    else:
        sys.stdout.buffer.write(encode_report(result, prices, solve_seconds, output, preview))
    gc.freeze()  # Spares the interpreter its last collection.
    refused = any(each.is_refusal for each in result.requests)
    raise typer.Exit(SOME_POD_UNSCHEDULABLE if result.unschedulable or refused else 0)


def _warn_of_unknown_zones(loaded: Loaded, catalog: Catalog) -> None:
    for each in loaded.node_classes:
        if each.zones and not set(each.zones) & dict(catalog.zones).keys():
            zones = ", ".join(each.zones)
            warn(f"EC2NodeClass {each.key} is in {zones}, but the prices are for {catalog.region}; pass --catalog")
