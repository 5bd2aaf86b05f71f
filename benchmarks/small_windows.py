"""Compares plans for windows of up to 30 pods with the cheapest fleet that exists."""

import json
import random
import statistics

import typer
from generators import small_window
from optimum import optimum
from rich.progress import track

from headrace.cli.manifests.load import load_bytes
from headrace.cli.planning import solve_loaded
from headrace.schemas.catalog_file import bundled_catalog
from headrace.schemas.plan import Policy


def main(windows: int = 200, seed: int = 0) -> None:
    catalog = bundled_catalog()
    for title, with_rules in (("requests only", False), ("with zone and host rules", True)):
        excess, milliseconds = [], []
        for number in track(range(windows), title, transient=True):
            items = small_window(random.Random(f"{seed} {number}"), with_rules)
            loaded = load_bytes([("window.json", json.dumps(items).encode())], print)
            (plan, _), seconds = solve_loaded(loaded, catalog, Policy())
            excess.append(max(0, sum(each.price_per_hour for each in plan.node_claims) / optimum(loaded, catalog) - 1))
            milliseconds.append(seconds * 1000)
        print(
            f"{title}: {statistics.mean(excess):.2%} above the optimum on average and {max(excess):.2%} at worst, "
            f"in {statistics.mean(milliseconds):.1f} ms on average and {max(milliseconds):.1f} ms at worst"
        )


if __name__ == "__main__":
    typer.run(main)
