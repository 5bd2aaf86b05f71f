"""Times `headrace plan` as a whole process, on seeded workloads or on a folder of yours."""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Annotated, NamedTuple

import typer
from generators import GENERATORS
from rich.console import Console
from rich.progress import track
from rich.table import Table
lazy from chart import draw

SIZES = {"services": (10, 100, 1_000, 10_000, 100_000), "busy": (10, 100, 1_000)}
USUAL_SIZES = (10, 1_000, 10_000)


class Result(NamedTuple):
    workload: str
    pods: int
    unplaced: int
    nodes: int
    price: float
    solve_seconds: float
    command_seconds: float
    peak_mib: float


def plan_once(path: Path, catalog: Path | None) -> Result:
    command = [sys.executable, "-m", "headrace", "plan", "-f", str(path), "-o", "json"]
    started = time.perf_counter()
    with subprocess.Popen(
        command + (["--catalog", str(catalog)] if catalog else []), stdout=subprocess.PIPE
    ) as process:
        output = process.stdout.read()
        usage = os.wait4(process.pid, 0)[2]
    seconds = time.perf_counter() - started
    if not output:
        raise typer.Exit(1)
    plan = json.loads(output)
    claims, unplaced = plan["nodeClaims"], len(plan["unschedulable"])
    pods = unplaced + sum(len(each["pods"]) for each in claims) + sum(map(len, plan["existingNodes"].values()))
    peak = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    name = path.name.split(".")[0]
    return Result(name, pods, unplaced, len(claims), plan["pricePerHour"], plan["solveSeconds"], seconds, peak)


def measure(path: Path, catalog: Path | None, runs: int) -> Result:
    results = [plan_once(path, catalog) for _ in range(runs)]
    return results[0]._replace(
        solve_seconds=statistics.median(each.solve_seconds for each in results),
        command_seconds=statistics.median(each.command_seconds for each in results),
        peak_mib=statistics.median(each.peak_mib for each in results),
    )


def generate(folder: Path, seed: int) -> list[Path]:
    paths = []
    for name, generator in GENERATORS.items():
        for pods in SIZES.get(name, USUAL_SIZES):
            items = generator(random.Random(f"{seed} {name} {pods}"), pods)
            paths.append(folder / f"{name}-{pods}.json")
            paths[-1].write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return paths


def show(results: list[Result], peer: dict[str, dict]) -> None:
    columns = ["Workload", "Pods", "Unplaced", "Nodes", "$/h", "Solve, ms", "Command, s", "MiB"]
    table = Table(*columns, *(["Times faster", "Cheaper"] if peer else []), box=None)
    for each in results:
        row = [each.workload, *(f"{count:,}" for count in each[1:4]), f"{each.price:,.2f}"]
        row += [f"{each.solve_seconds * 1000:.1f}", f"{each.command_seconds:.2f}", f"{each.peak_mib:.0f}"]
        if other := peer.get(each.workload):
            row += [
                f"{other['solveSeconds'] / each.solve_seconds:,.0f}",
                f"{1 - each.price / other['pricePerHour']:.0%}",
            ]
        table.add_row(*row)
    Console(width=140).print(table)


def main(
    workloads: Annotated[Path | None, typer.Argument(help="A folder with one workload to a file.")] = None,
    catalog: Annotated[Path | None, typer.Option(help="Passed on to headrace plan.")] = None,
    peer: Annotated[
        Path | None, typer.Option(help="Another planner's workload, solveSeconds and pricePerHour, as JSON lines.")
    ] = None,
    chart: Annotated[Path | None, typer.Option(help="Draw the comparison with --peer into this file.")] = None,
    seed: int = 0,
    runs: int = 3,
) -> None:
    others = {each["workload"]: each for each in map(json.loads, peer.read_text().splitlines())} if peer else {}
    with tempfile.TemporaryDirectory() as folder:
        paths = sorted(workloads.iterdir()) if workloads else generate(Path(folder), seed)
        results = [measure(path, catalog, runs) for path in track(paths, "Planning", transient=True)]
    show(results, others)
    if chart:
        draw([(each, others[each.workload]) for each in results if each.workload in others], chart)


if __name__ == "__main__":
    typer.run(main)
