"""Plans for manifests that have been loaded."""

import gc
import sys
import time

from ..planner.cluster import Cluster
from ..planner.offline_requests import Solved, solve_with_requests
from ..planner.preview import Preview, preview, with_standing
from ..planner.solve import is_compiled, warm_up
from ..schemas.catalog import Catalog
from ..schemas.cluster import Claim, Node, Pool
from ..schemas.plan import Policy
from .manifests.load import Loaded
from .text import warn


def solve_loaded(loaded: Loaded, catalog: Catalog, policy: Policy) -> tuple[Solved, float]:
    """The plan, and the seconds from decoded records and resolved instance types to the finished decision."""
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
    cluster = Cluster()
    cluster.catalog = catalog
    cluster.put([*loaded.node_classes, *loaded.objects])
    if cluster.all(Node) and not cluster.all(Claim):
        warn("there are Nodes but no NodeClaims, and only a node with a claim is consolidated; add them to the dump")
    gc.enable()
    return preview(cluster, loaded.pending, solved, policy, int(time.time() * 1000))
