"""`headrace cleanup`: remove what headrace has made, with neither Kafka nor the workers."""

import sys
from typing import Annotated

import typer

from .flags import with_groups
from .logs import set_up_logging
from .progress import working
from .settings import NAMED_CLUSTER
lazy from ..cloud.account import Cloud
lazy from . import belongings
lazy from .in_cluster import in_cluster


@with_groups
def cleanup(
    cluster_name: Annotated[str, NAMED_CLUSTER],
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask.")] = False,
    adopted: Annotated[bool, typer.Option("--adopted", help="Also the nodes that Karpenter launched.")] = False,
    aws_only: Annotated[bool, typer.Option("--aws-only", help="For a cluster that no longer exists.")] = False,
    lease_name: Annotated[
        str, typer.Option("--leader-election-name", envvar="LEADER_ELECTION_NAME", help="As the workers have it.")
    ] = "headrace",
) -> None:
    """List the instances, templates, profiles and finalizers that headrace owns, and on confirmation remove them."""
    set_up_logging()
    cloud = Cloud(cluster_name)
    if not aws_only:
        in_cluster(lambda api: belongings.require_own_cluster(api, cloud))
    with working("Listing what is in AWS"):
        in_aws = belongings.find_in_aws(cloud, adopted)
    held = [] if aws_only else in_cluster(lambda api: belongings.find_held(api, in_aws, adopted))
    if not (lines := [*in_aws.lines(), *map(str, held)]):
        print(f"headrace owns nothing in cluster {cluster_name}, {cloud.region}.")
        return
    print(*lines, sep="\n")
    question = f"Remove all this from cluster {cluster_name}, {cloud.region}? Nodes are not drained first"
    if not (yes or (sys.stdin.isatty() and typer.confirm(question))):
        print("Nothing was removed. --yes removes it without asking.")
        return
    if not aws_only:
        in_cluster(lambda api: belongings.require_quiet(api, lease_name))
    with working("Removing"):
        belongings.remove_from_aws(cloud, in_aws)
        if held:
            in_cluster(lambda api: belongings.release(api, held))
    print("Removed.")
