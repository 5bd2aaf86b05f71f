"""Writes histories of up to a million events to a sandbox's Kafka, and times everything that reads them."""

import asyncio
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer
from msgspec.structs import replace

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.sandbox import Sandbox, sandbox_process

from headrace import subscribe
from headrace.cli.main import spare_the_collector
from headrace.planner.solve import VERSION
from headrace.schemas.catalog_file import bundled_catalog
from headrace.schemas.cluster import NodeClass, Pod, Pool, Shape
from headrace.schemas.events import Cut, PodsPlaced
from headrace.schemas.plan import Policy
from headrace.schemas.rules import Rules, Toleration
from headrace.schemas.settings import Bus
from headrace.streams.codecs import Message, catalog_message, change_message, decision_message, now_ms
from headrace.streams.decide import decide
from headrace.streams.deciding import seated
from headrace.streams.log import Log
from headrace.streams.writer import writing
lazy from headrace.streams import checkpoints, history, source

_WINDOW_EVENTS = 20_000
_LIVE_PODS = 10_000
_USUAL = tuple(
    Toleration(f"node.kubernetes.io/{each}", "Exists", effect="NoExecute") for each in ("not-ready", "unreachable")
)


def pod(number: int) -> Pod:
    """Of one of 500 Deployments."""
    app = f"service-{number % 500}"
    labels = (("app", app), ("pod-template-hash", "5f5cb444f4"), ("team", f"team-{number % 20}"))
    shape = Shape("default", labels, (("cpu", 250), ("memory", 2**29)), Rules(tolerations=_USUAL))
    uid = f"{number * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128:032x}"
    return Pod(f"default/{app}-5f5cb444f4-{number:x}", shape, uid, f"Deployment/{app}")


def churn() -> Iterator[Message]:
    """Each pod is created, bound, terminated and deleted."""
    for number in range(2**62):
        new, old = pod(number), replace(pod(number - _LIVE_PODS), node=f"ip-10-0-{(number - _LIVE_PODS) % 250}-1")
        yield change_message(Pod, new.key, new)
        yield change_message(Pod, new.key, replace(new, node=f"ip-10-0-{number % 250}-1"))
        if number >= _LIVE_PODS:
            yield change_message(Pod, old.key, replace(old, terminating=True))
            yield change_message(Pod, old.key, None)


async def write_history(bus: Bus, events: int) -> None:
    """Through the scheduler's own code, with one pod that needs a node in each window."""
    log, messages = Log(bus), churn()
    await log.open()
    async with seated(log) as seat, writing(bus, fence="watcher") as watcher:
        basics = [change_message(type(e), e.key, e) for e in (NodeClass("default"), Pool("general", "default"))]
        await watcher.write([catalog_message(bundled_catalog()), *basics])
        for number in range(1, events // _WINDOW_EVENTS + 1):
            shape = replace(pod(0).shape, requests=(("cpu", 7000),))
            large = Pod(f"default/large-{number}", shape, f"uid-{number}", waiting=True)
            await watcher.write(
                [*(next(messages) for _ in range(_WINDOW_EVENTS)), change_message(Pod, large.key, large)]
            )
            while large.key not in seat.state.pending:
                await seat.fold(await seat.poll(1))
            cut = Cut(log.epoch, number, now_ms(), dict(seat.state.ledger.offsets), Policy(), 45_000, (), VERSION)
            await seat.commit(cut, decide(seat.state, cut), 1, 0)
            await seat.checkpoint_if_due()


async def fold_rate(bus: Bus) -> tuple[int, float]:
    """Events and seconds, for fetching, decoding and folding them from the first checkpoint."""
    spare_the_collector()
    async with source.opened(bus) as kept:
        windows = await history.all_windows(kept)
        started = time.perf_counter()
        state = await checkpoints.stored_at(kept.store, windows[0].checkpoint)
        inputs = await history.Inputs.after(kept, state)
        for window in windows:
            await inputs.fold(state, window.cut.offsets)
        return len(windows) * _WINDOW_EVENTS, time.perf_counter() - started


async def delays(bus: Bus, count: int = 100) -> list[float]:
    """From before the transaction that writes a decision begins, until a member of a group has it."""
    heard = aiter(subscribe(prefix=bus.prefix, kafka=bus.brokers, group="benchmark"))
    found = []
    async with writing(bus, fence="scheduler") as writer:
        for number in range(count + 1):
            decision = PodsPlaced(f"timed-{number}-0", number, now_ms(), f"node-{number}", "", ("default/web",))
            started = time.perf_counter()
            sending = asyncio.create_task(writer.write([decision_message(decision, bus.prefix)]))
            while await anext(heard) != decision:
                pass
            found.append(time.perf_counter() - started)
            await sending
            await asyncio.sleep(0.05)
    await heard.aclose()
    return found[1:]


def seconds_of(box: Sandbox, arguments: list[str]) -> float:
    """A whole command in a fresh process."""
    started = time.perf_counter()
    done = box.headrace(*arguments)
    if done.returncode:
        sys.exit(done.stdout + done.stderr)
    return time.perf_counter() - started


def measure(box: Sandbox, events: int, folder: Path) -> None:
    bus = Bus(box.kafka, f"headrace.history{events}")
    asyncio.run(write_history(bus, events))
    count, seconds = asyncio.run(fold_rate(bus))
    print(f"{count:,} events: folded at {count / seconds:,.0f} a second", flush=True)
    middle, export = max(1, events // _WINDOW_EVENTS // 2), folder / f"{events}.jsonl.gz"
    for command in (
        "decisions --from-start",
        f"explain pod/default/large-{middle}",
        f"replay --verify --window {middle}",
        "replay --verify",
        f"export {export}",
        f"explain pod/default/large-{middle} --export {export}",
        f"replay --verify --export {export}",
    ):
        seconds = seconds_of(box, [*command.split(), "--topic-prefix", bus.prefix])
        print(f"  {seconds:5.2f} s  headrace {command.replace(str(export), 'FILE')}", flush=True)
    found = asyncio.run(delays(bus))
    median, slow = statistics.median(found), statistics.quantiles(found, n=100)[98]
    print(f"  subscriber: {median * 1000:.1f} ms at the median, {slow * 1000:.1f} ms at the 99th percentile")


def main(events: Annotated[list[int] | None, typer.Argument(show_default="20000 100000 1000000")] = None) -> None:
    with tempfile.TemporaryDirectory() as folder, sandbox_process(Path(folder) / "box", "--no-workers") as box:
        for size in events or (20_000, 100_000, 1_000_000):
            measure(box.wait_until_ready(), size, Path(folder))


if __name__ == "__main__":
    typer.run(main)
