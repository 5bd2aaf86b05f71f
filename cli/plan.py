"""headrace plan: what would be launched for a set of manifests, with no cluster and no AWS account."""

import gc
import sys
import time
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from ..schemas.catalog import Catalog
from ..schemas.cluster import Claim, Node, Pool
from ..schemas.plan import Policy
from .flags import MoreFiles, with_groups
from .policy import POLICY
from .progress import working
from .text import warn

if TYPE_CHECKING:
    from ..planner.offline_requests import Solved
    from ..planner.preview import Preview
    from .manifests.load import Loaded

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
    from .manifests.load import load
    from .manifests.sources import catalog_from

    loaded = load([*files, *(more_files or ())], warn)
    prices = catalog_from(catalog)
    _warn_of_unknown_zones(loaded, prices)
    with working("Planning"):
        solved, solve_seconds = solve_loaded(loaded, prices, policy)
        preview = consolidate_loaded(loaded, prices, policy, solved) if consolidate else None
    result = solved.plan
    if output == "table":
        from .plan_table import print_plan

        print_plan(result, prices, solve_seconds, preview)
    else:
        from .plan_report import encode_report

        sys.stdout.buffer.write(encode_report(result, prices, solve_seconds, output, preview))
    gc.freeze()  # Spares the interpreter its last collection.
    refused = any(each.is_refusal for each in result.requests)
    raise typer.Exit(SOME_POD_UNSCHEDULABLE if result.unschedulable or refused else 0)


def solve_loaded(loaded: Loaded, catalog: Catalog, policy: Policy) -> tuple[Solved, float]:
    """The plan, and the seconds from decoded records and resolved instance types to the finished decision."""
    from ..planner.cluster import Cluster
    from ..planner.offline_requests import solve_with_requests
    from ..planner.preview import with_standing
    from ..planner.solve import is_compiled, warm_up

    if not is_compiled():
        print("headrace: compiling the planner; this happens once, and takes about 20 s", file=sys.stderr)
        gc.enable()  # The compiler does leave garbage.
    warm_up()
    cluster = Cluster()
    cluster.catalog = catalog
    cluster.put([*loaded.node_classes, *(each for each in loaded.objects if type(each) is Pool)])
    cluster.resolve(policy)
    started = time.perf_counter()
    cluster.put(loaded.objects)
    result = with_standing(cluster, loaded.pending, solve_with_requests(cluster, loaded.pending, policy), policy)
    return result, time.perf_counter() - started


def consolidate_loaded(loaded: Loaded, catalog: Catalog, policy: Policy, solved: Solved) -> Preview:
    from ..planner.cluster import Cluster
    from ..planner.preview import preview

    cluster = Cluster()
    cluster.catalog = catalog
    cluster.put([*loaded.node_classes, *loaded.objects])
    if cluster.all(Node) and not cluster.all(Claim):
        warn("there are Nodes but no NodeClaims, and only a node with a claim is consolidated; add them to the dump")
    gc.enable()
    return preview(cluster, loaded.pending, solved, policy, int(time.time() * 1000))


def _warn_of_unknown_zones(loaded: Loaded, catalog: Catalog) -> None:
    for each in loaded.node_classes:
        if each.zones and not set(each.zones) & dict(catalog.zones).keys():
            zones = ", ".join(each.zones)
            warn(f"EC2NodeClass {each.key} is in {zones}, but the prices are for {catalog.region}; pass --catalog")
