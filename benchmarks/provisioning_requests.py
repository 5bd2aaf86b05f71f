"""1,000 check-capacity requests against 1,000 nodes.

    python benchmarks/provisioning_requests.py           # planning alone
    python benchmarks/provisioning_requests.py --live    # and the conditions, in a sandbox of its own

The requests exist before the workers start, so they arrive at once.
"""

import argparse
import asyncio
import os
import random
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path
from typing import Any

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.sandbox import Sandbox, sandbox_process

from headrace.kube.client import Client, connect
from headrace.planner.solve import VERSION, warm_up
from headrace.schemas.api.kinds import NODES, POD_TEMPLATES, PROVISIONING_REQUESTS, Kind
from headrace.schemas.catalog_file import bundled_catalog
from headrace.schemas.events import Cut, RequestAnswered
from headrace.schemas.plan import Policy
from headrace.schemas.requests import CHECK_CAPACITY
from headrace.streams.decide import decide
from headrace.streams.state import Ledger, State

Json = dict[str, Any]


def objects(count: int) -> dict[Kind, list[Json]]:
    """Each request has a template of its own. Together they ask for somewhat more than there is."""
    rng, size = random.Random(1), {"cpu": "16", "memory": "64Gi", "pods": "110"}
    made: dict[Kind, list[Json]] = {NODES: [], POD_TEMPLATES: [], PROVISIONING_REQUESTS: []}
    for n in range(count):
        status = {"capacity": size, "allocatable": size, "conditions": [{"type": "Ready", "status": "True"}]}
        labels = {"topology.kubernetes.io/zone": f"us-east-1{'abc'[n % 3]}"}
        made[NODES].append({"metadata": {"name": f"node-{n}", "labels": labels}, "status": status})
        metadata = {"namespace": "default", "name": f"job-{n}"}
        needs = {"cpu": f"{rng.randrange(250, 4000, 50)}m", "memory": f"{rng.randrange(256, 8192, 64)}Mi"}
        container = {"name": "main", "image": "registry.k8s.io/pause:3.10", "resources": {"requests": needs}}
        spec = {"containers": [container], "tolerations": [{"operator": "Exists"}]}
        made[POD_TEMPLATES].append({"metadata": metadata, "template": {"spec": spec}})
        sets = [{"podTemplateRef": {"name": f"job-{n}"}, "count": rng.randint(1, 16)}]
        spec = {"provisioningClassName": CHECK_CAPACITY, "podSets": sets}
        made[PROVISIONING_REQUESTS].append({"metadata": metadata, "spec": spec})
    return made


def planning(count: int) -> None:
    warm_up()
    trimmed = (kind.trim(msgspec.convert(obj, kind.struct)) for kind, each in objects(count).items() for obj in each)
    records, times = list(filter(None, trimmed)), []
    for _ in range(3):
        state, started = State(Ledger("e", {}, {}), records, bundled_catalog()), time.perf_counter()
        cpu = time.process_time()
        decisions = decide(state, Cut("e", 1, 1, {}, Policy(), 0, (), VERSION, checks=count))
        times.append((time.perf_counter() - started, time.process_time() - cpu))
    outcomes = Counter(each.outcome for each in decisions if isinstance(each, RequestAnswered))
    print("planning, best of 3: {:.2f} s ({:.2f} s of CPU)".format(*min(times)), dict(outcomes))


async def live(box: Sandbox, count: int) -> None:
    async with connect(box.kubeconfig) as api:
        for kind, each in objects(count).items():
            await asyncio.gather(*(api.create(kind, obj) for obj in each))
        command = [sys.executable, "-m", "headrace", "run", "watcher", "catalog", "scheduler", "conditions"]
        started = time.perf_counter()
        workers = await asyncio.create_subprocess_exec(*command, env=os.environ | box.env, stderr=subprocess.PIPE)
        try:
            ready = await _until_deciding(workers)
            while await _unanswered(api):  # noqa: ASYNC110
                await asyncio.sleep(1)
            now = time.perf_counter()
            print(f"conditions: {now - ready:.1f} s after the scheduler took over, {now - started:.1f} s after launch")
        finally:
            workers.terminate()
            print((await workers.communicate())[1].decode(), end="")


async def _until_deciding(workers: asyncio.subprocess.Process) -> float:
    async for line in workers.stderr or asyncio.StreamReader():
        if b"deciding from window" in line:
            return time.perf_counter()
    raise SystemExit("the workers did not start")


async def _unanswered(api: Client) -> int:
    return sum("status" not in each for each in await api.list(PROVISIONING_REQUESTS))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--count", type=int, default=1000)
    parser.add_argument("--live", action="store_true")
    arguments = parser.parse_args()
    planning(arguments.count)
    if arguments.live:
        with tempfile.TemporaryDirectory() as name, sandbox_process(Path(name) / "box", "--no-workers") as box:
            asyncio.run(live(box.wait_until_ready(), arguments.count))
