"""What holds of the search for a cheaper fleet, however long it runs."""

import random
import subprocess
import sys

import pytest
from support.records import cluster, left_out, pods, pool

from headrace.planner.solve import solve
from headrace.schemas.plan import Policy

KERNELS_NOT_LOADED = """
import gc
from numba.core.dispatcher import Dispatcher
from headrace.planner.solve import warm_up

warm_up()
kernels = [each for each in gc.get_objects() if type(each).__base__ is Dispatcher and each.targetoptions.get("nogil")]
print(len(kernels), *(each.__name__ for each in kernels if not each.signatures))
"""


def mixed_pods(seed):
    rng = random.Random(seed)
    sizes = [(rng.randint(1, 6), rng.uniform(0.1, 7), rng.uniform(0.2, 24)) for _ in range(rng.randint(12, 60))]
    return [pod for index, size in enumerate(sizes) for pod in pods(f"app{index}", *size)]


def bill(made):
    return sum(claim.bill_per_hour for claim in made.node_claims)


def test_warming_up_loads_every_kernel():
    done = subprocess.run([sys.executable, "-c", KERNELS_NOT_LOADED], capture_output=True, text=True, check=True)
    kernels, *not_loaded = done.stdout.split()
    assert int(kernels) > 0
    assert not_loaded == []


@pytest.mark.parametrize("limits", [None, {"cpu": 2_000_000}])
def test_searching_places_each_pod_once_and_never_raises_the_bill(limits):
    savings = []
    for seed in range(15):
        pending = mixed_pods(seed)
        first, searched = (solve(cluster(pool(limits=limits)), pending, Policy(), effort=each) for each in (0, 1))
        assert not left_out(searched)
        assert sorted(key for claim in searched.node_claims for key in claim.pods) == sorted(pod.key for pod in pending)
        savings.append(1 - bill(searched) / bill(first))
    assert min(savings) > -1e-9
    assert max(savings) > 0.005
