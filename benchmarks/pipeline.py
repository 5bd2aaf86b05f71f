"""Runs the workers in a sandbox, and measures launches from end to end. Name the scenarios to run, or get them all."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Annotated

import generators as make
import typer

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.sandbox import sandbox_process
from support.waiting import wait_until
from support.workers import Cluster

from headrace.kube.client import connect
from headrace.kube.resources import PODS

_QUIET_SECONDS = 10.5


@contextmanager
def running(*objects: make.Manifest) -> Iterator[Cluster]:
    """With the default settings, EC2's rate limits, and nodes that boot in a second."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name) / "bench"
        folder.mkdir()
        with sandbox_process(folder / "box", "--no-workers", "--boot-seconds", "1") as box:
            cluster = Cluster(box.wait_until_ready(), folder)
            del cluster.env["BATCH_IDLE_DURATION"]
            worker = cluster.run()
            try:
                worker.wait_to_say("deciding from")
                cluster.apply(*objects)
                yield cluster
            finally:
                worker.stop()


def count(cluster: Cluster, kind: str, *selectors: str) -> int:
    """Asks seldom, since asking takes the CPU that is being measured."""
    time.sleep(4)
    return len(cluster.sandbox.kubectl("get", kind, *selectors, "--no-headers", "--ignore-not-found").splitlines())


def refused(cluster: Cluster) -> int:
    time.sleep(2)
    return len({key for each in cluster.decisions("pods.unschedulable") for key in each.pods})


def scale(dense: str, min_values: bool) -> str:
    """Karpenter's scale tests: the pods are pending before the pool exists."""
    node_class, pool, *daemons = make.platform()
    requirements = pool["spec"]["template"]["spec"]["requirements"]
    if min_values:
        requirements.append({"key": "node.kubernetes.io/instance-type", "operator": "Exists", "minValues": 30})
    pods, rules = (500, make.apart(make.HOST, "dense")) if dense == "node" else (6600, {})
    if dense == "pod":
        requirements.append({"key": make.AWS + "instance-size", "operator": "In", "values": ["large"]})
        node_class["spec"]["kubelet"] = {"maxPods": 110 + len(daemons)}
    with running(node_class, *daemons, make.workload("dense", pods, make.pod_spec(10, 50, **rules))) as cluster:
        wait_until(lambda: refused(cluster) == pods, "kube-scheduler to refuse every pod", 600)
        started = time.monotonic()
        cluster.apply(pool)
        selectors = ("-l", "app=dense", "--field-selector", "status.phase=Running")
        wait_until(lambda: count(cluster, "pods", *selectors) == pods, "the pods to run", 900)
        seconds = time.monotonic() - started
        nodes = count(cluster, "nodes", "-l", "karpenter.sh/initialized=true")
        ordered, calls = len(cluster.decisions("claim.ordered")), cluster.aws.calls()["CreateFleet"]
        cluster.expect_verified()
        return f"{pods} pods running in {seconds:.0f} s; {ordered} claims, {nodes} nodes, {calls} CreateFleet calls"


def lone_pods(cluster: Cluster, times: int) -> list[float]:
    """Seconds from creating each pod, after a quiet spell, until its CreateFleet call has been answered."""

    async def create(name: str) -> float:
        pod = make.manifest("v1", "Pod", name, spec=make.pod_spec(1000, 512, **make.apart(make.HOST, "lone")))
        pod["metadata"] |= {"namespace": "default", "labels": {"group": "lone"}}
        async with connect(cluster.sandbox.kubeconfig) as api:
            await api.create(PODS, pod)
            return time.time()

    created = []
    for number in range(times):
        time.sleep(_QUIET_SECONDS)
        created.append(asyncio.run(create(f"lone{number}")))
    wait_until(lambda: len(cluster.aws.instances()) == times)
    time.sleep(1)
    return [
        at / 1000 - start for at, start in zip(sorted(e.at for e in cluster.values("launches")), created, strict=False)
    ]


def lone_pod(times: int = 12) -> str:
    with running(*make.platform()) as cluster:
        seconds = lone_pods(cluster, times)
    return f"median {statistics.median(seconds):.2f} s and worst {max(seconds):.2f} s of {len(seconds)}, to CreateFleet"


def sold_out() -> str:
    """Each pod prefers a zone that is sold out, and asks for a family that has not been tried yet."""
    gaps = []
    with running(*make.platform()) as cluster:
        for number in range(8):
            zone = make.ZONES[number % 3]
            cluster.aws.sell_out(capacity_type="on-demand", zone=zone)
            seen = len(cluster.values("launches"))
            wish = {
                "weight": 1,
                "preference": {"matchExpressions": [{"key": make.ZONE, "operator": "In", "values": [zone]}]},
            }
            family = {make.AWS + "instance-family": ("m5", "m6a", "c5", "c6a", "r5", "r6a", "m6i", "c6i")[number]}
            rules = {"affinity": {"nodeAffinity": {make.PREFERRED: [wish]}}, "nodeSelector": family}
            cluster.apply(make.workload(f"w{number}", 1, make.pod_spec(1000, 512, **rules)))
            cluster.expect_running(f"w{number}", 1)
            times = sorted(each.at for each in cluster.values("launches"))[seen:]
            gaps.append((times[1] - times[0]) / 1000)
            cluster.aws.restock()
    return f"median {statistics.median(gaps):.2f} s and worst {max(gaps):.2f} s from a sold-out answer to the next"


SCENARIOS = {
    "node-dense": partial(scale, "node", False),
    "node-dense-min-values": partial(scale, "node", True),
    "pod-dense": partial(scale, "pod", False),
    "pod-dense-min-values": partial(scale, "pod", True),
    "lone-pod": lone_pod,
    "sold-out": sold_out,
}


def main(
    scenarios: Annotated[list[str] | None, typer.Argument(help=", ".join(SCENARIOS))] = None,
    lone: Annotated[int, typer.Option(help="How many lone pods to time.")] = 12,
) -> None:
    known = SCENARIOS | {"lone-pod": partial(lone_pod, lone)}
    for name in scenarios or known:
        print(f"{name}: {known[name]()}", flush=True)


if __name__ == "__main__":
    typer.run(main)
