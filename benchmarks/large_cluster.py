"""Feeds 5,000 nodes and 150,000 pods through a sandbox's Kafka to real scheduler processes, playing the watcher."""

import asyncio
import signal
import statistics
import sys
import tempfile
import time
from collections.abc import Iterable
from itertools import count
from pathlib import Path

import generators as make
import psutil
import typer
from history import pod
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.sandbox import sandbox_process
from support.workers import Cluster, Worker

from headrace.planner.solve import warm_up
from headrace.schemas import names
from headrace.schemas.base import pairs
from headrace.schemas.catalog_file import bundled_catalog
from headrace.schemas.cluster import ClusterObject, Node, NodeClass, Pod, Pool
from headrace.streams import topics
from headrace.streams.codecs import Change, catalog_message
from headrace.streams.log import Log
from headrace.streams.published import Published, publishing
from headrace.streams.reader import reading
from headrace.streams.writer import writing

_BATCH = 10_000
_BACKLOGS, _BACKLOG_EVENTS = 6, 250_000


def node(number: int) -> Node:
    name, size = f"ip-10-0-{number}", (("cpu", 7910), ("memory", 30 * 2**30), ("pods", 58))
    labels = {names.HOSTNAME: name, names.ZONE: make.ZONES[number % 3], names.NODE_POOL: "general"}
    labels |= {names.INSTANCE_TYPE: "m6a.2xlarge", names.CAPACITY_TYPE: names.ON_DEMAND, names.INITIALIZED: "true"}
    return Node(name, pairs(labels | {f"example.com/label-{n}": "value" for n in range(20)}), size, size)


class Feed:
    def __init__(self, cluster: Cluster, published: Published, nodes: int, pods: int) -> None:
        self.cluster, self._published, self._nodes, self._pods = cluster, published, nodes, pods
        self._numbers, self.cut_at = count(), 0

    async def put(self, objects: Iterable[ClusterObject], gone: Iterable[Pod] = ()) -> None:
        changes = [Change(type(each), each.key, each) for each in objects] + [Change(Pod, e.key, None) for e in gone]
        for start in range(0, len(changes), _BATCH):
            await self._published.publish(changes[start : start + _BATCH])

    async def grow(self, pods: int) -> None:
        """Each new pod past the cluster's size takes the place of the oldest."""
        for start in range(0, pods, _BATCH):
            numbers = [next(self._numbers) for _ in range(min(_BATCH, pods - start))]
            bound = [replace(pod(n), node=f"ip-10-0-{n % self._nodes}") for n in numbers]
            await self.put(bound, [pod(n - self._pods) for n in numbers if n >= self._pods])

    async def window(self, name: str) -> float:
        """Adds 100 pending pods, waits for their window, and returns its solve time."""
        async with reading(self.cluster.bus) as reader:
            before = await reader.last(topics.WINDOWS)
            shapes = [replace(pod(n).shape, requests=(("cpu", 500 * (n + 1)), ("memory", 2**30))) for n in range(10)]
            await self.put(Pod(f"default/{name}-{n}", shapes[n % 10], f"{name}-{n}", waiting=True) for n in range(100))
            while (last := await reader.last(topics.WINDOWS)) is None or last == before or not last.value.pods:
                await self._published.vouch()
                await asyncio.sleep(0.2)
        await self.put((), [Pod(f"default/{name}-{n}", shapes[0]) for n in range(100)])
        self.cut_at = last.value.cut.at
        return last.value.solve_seconds

    async def start(self, name: str, **settings: str) -> tuple[Worker, float]:
        started, worker = time.monotonic(), self.cluster.run("scheduler", **settings)
        await self.window(name)
        return worker, time.monotonic() - started


def mib(worker: Worker) -> float:
    return psutil.Process(worker.process.pid).memory_info().rss / 2**20


def cpu_seconds(worker: Worker) -> float:
    return sum(psutil.Process(worker.process.pid).cpu_times()[:2])


async def catch_up(feed: Feed, worker: Worker) -> float:
    """The feed is slower than the scheduler, so that is frozen while it runs, for less than its Lease each time."""
    seconds = 0.0
    for number in range(_BACKLOGS):
        worker.process.send_signal(signal.SIGSTOP)
        await feed.grow(_BACKLOG_EVENTS // 2)
        worker.process.send_signal(signal.SIGCONT)
        started = time.time()
        await feed.window(f"backlog{number}")
        seconds += feed.cut_at / 1000 - started
    return _BACKLOGS * _BACKLOG_EVENTS / seconds


async def measure(cluster: Cluster, nodes: int, pods: int, churn: int) -> None:
    log = Log(cluster.bus)
    await log.open()
    async with writing(cluster.bus) as writer:
        await writer.write([catalog_message(bundled_catalog())])
    async with publishing(log) as published:
        feed = Feed(cluster, published, nodes, pods)
        await feed.put([NodeClass("default"), Pool("general", "default"), *map(node, range(nodes))])
        await feed.grow(pods)
        worker, seconds = await feed.start("cold")
        print(f"cold start to the first decision: {seconds:.1f} s")
        solves = [await feed.window(f"window{n}") for n in range(9)]
        print(f"a window of 100 pods: median {statistics.median(solves) * 1000:.0f} ms; memory {mib(worker):.0f} MiB")

        for events in (churn // 10, churn):
            used = cpu_seconds(worker)
            await feed.grow(events // 2)
            await feed.window(f"churned{events}")
            rate, memory = events / (cpu_seconds(worker) - used), mib(worker)
            worker.stop()
            worker, seconds = await feed.start(f"restarted{events}")
            print(f"{events:,} more events: {rate:,.0f} a CPU second; {memory:.0f} MiB; start-up {seconds:.1f} s")

        worker.stop()
        worker, _ = await feed.start("unbatched", BATCH_IDLE_DURATION="1ms")  # Or the wait for more pods would count.
        print(f"a backlog goes at {await catch_up(feed, worker):,.0f} events a second")

        standby = cluster.run("scheduler")
        await asyncio.to_thread(standby.wait_to_say, "running scheduler")
        await asyncio.sleep(3)
        worker.stop(signal.SIGKILL)
        started = time.monotonic()
        await feed.window("takeover")
        print(f"takeover after kill -9: {time.monotonic() - started:.1f} s")
        standby.stop()


def main(nodes: int = 5000, pods: int = 150_000, churn: int = 2_000_000) -> None:
    warm_up()
    with tempfile.TemporaryDirectory() as name, sandbox_process(Path(name) / "box", "--no-workers") as box:
        (Path(name) / "large").mkdir()
        cluster = Cluster(box.wait_until_ready(), Path(name) / "large")
        try:
            asyncio.run(measure(cluster, nodes, pods, churn))
        finally:
            for worker in cluster.workers:
                worker.process.kill()


if __name__ == "__main__":
    typer.run(main)
