"""A plan as a table, for people."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from ..planner.bill import HOURS_PER_MONTH
from ..planner.disruption import evictions_of
from ..planner.preview import Preview
from ..schemas.catalog import Catalog
from ..schemas.names import CPU, MEMORY, NVIDIA_GPU
from ..schemas.plan import Plan, PlannedClaim
from ..streams.wording import counted, listed
from .text import printable

_MOST_REASONS, _MOST_NAMES = 10, 3
_POD = re.compile(r"\bpod [^\s/]+/\S+")


def print_plan(plan: Plan, catalog: Catalog, solve_seconds: float, preview: Preview | None = None) -> None:
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if plan.node_claims:
        table = nodes_table(plan.node_claims)
        # A narrow terminal may wrap the rows, but must not cut a figure short.
        console.width = max(console.width, console.measure(table, options=console.options.update_width(1000)).maximum)
        console.print(table, soft_wrap=False)
        console.print()
    console.print(_summary(plan), style="bold")
    bill = sum(claim.bill_per_hour for claim in plan.node_claims)
    if bill:
        console.print(
            f"With disks, CPU credits and any cost per node: ${bill:,.3f} an hour, "
            f"${bill * HOURS_PER_MONTH:,.2f} a month."
        )
    unplaced = [(f"{each.workload} ({counted(len(each.pods), 'pod')})", each.reason) for each in plan.unschedulable]
    _print_problems(console, "Cannot be placed", "red", unplaced)
    for title, colour, is_refusal in (("ProvisioningRequests", "green", False), ("Not provisioned", "red", True)):
        answers = [each for each in plan.requests if each.is_refusal == is_refusal]
        _print_problems(console, title, colour, [(f"{each.request} ({each.result})", each.message) for each in answers])
    misfits = [(f"{each.daemon_set} ({counted(len(each.nodes), 'node')})", each.reason) for each in plan.daemon_misfits]
    _print_problems(console, "DaemonSets that do not fit", "yellow", misfits)
    if preview is not None:
        _print_preview(console, preview)
    console.print()
    note = f"Planned in {solve_seconds * 1000:,.0f} ms. Prices: {catalog.note or catalog.region}"
    console.print(printable(note), style="dim")


def nodes_table(claims: Sequence[PlannedClaim]) -> Table:
    groups: dict[tuple[str, str, str], list[PlannedClaim]] = defaultdict(list)
    for claim in claims:
        groups[claim.node_pool, claim.instance_type, claim.capacity_type].append(claim)
    resources = {"CPU": CPU, "Memory": MEMORY}
    if any(NVIDIA_GPU in dict(claim.allocatable) for claim in claims):
        resources["GPU"] = NVIDIA_GPU

    def figures(nodes: Sequence[PlannedClaim]) -> list[str]:
        price = sum(claim.price_per_hour for claim in nodes)
        counts = [f"{len(nodes):,}", f"{sum(len(claim.pods) for claim in nodes):,}"]
        uses = [_use(nodes, resource) for resource in resources.values()]
        return [*counts, *uses, f"{price:,.3f}", f"{price * HOURS_PER_MONTH:,.2f}"]

    table = Table(box=box.SIMPLE, show_edge=False, pad_edge=False, collapse_padding=True, show_footer=len(groups) > 1)
    for header, footer in (("Pool", "Total"), ("Type", ""), ("Capacity", "")):
        table.add_column(header, footer, style="cyan" if header == "Type" else "")
    for header, footer in zip(("Nodes", "Pods", *resources, "$/hour", "$/month"), figures(claims), strict=True):
        table.add_column(header, footer, justify="right")
    for names, nodes in sorted(groups.items(), key=lambda row: (row[0][0], -sum(c.price_per_hour for c in row[1]))):
        table.add_row(*(Text(printable(name)) for name in names), *figures(nodes))
    return table


def _use(nodes: Sequence[PlannedClaim], resource: str) -> str:
    """The share of allocatable that pods and daemons request."""
    room = sum(dict(claim.allocatable).get(resource, 0) for claim in nodes)
    return f"{sum(dict(claim.requests).get(resource, 0) for claim in nodes) / room:.0%}" if room else "-"


def _summary(plan: Plan) -> str:
    sentences = ["Nothing to launch."]
    if claims := plan.node_claims:
        sentences = [f"Launch {counted(len(claims), 'node')} for {counted(sum(len(c.pods) for c in claims), 'pod')}."]
    if existing := plan.existing_nodes:
        pods = counted(sum(len(pods) for _, pods in existing), "more pod" if claims else "pod")
        sentences.append(f"There is room for {pods} on {counted(len(existing), 'existing node')}.")
    elif not claims and not plan.unschedulable:
        sentences.append("No pod is waiting for a node.")
    return " ".join(sentences)


def _print_preview(console: Console, preview: Preview) -> None:
    moves, kept = preview
    for reason, move in moves:
        effect = f"evicts {counted(evictions_of(move), 'pod')} and {_saves(move.saving_per_hour)}"
        console.print(Text.assemble("\n", (reason, "bold cyan"), f": {effect}"))
        console.print(printable(f"  Remove {', '.join(each.node.key for each in move.candidates)}"))
        if types := Counter(each.instance_type for each in move.plan.node_claims):
            console.print(printable(f"  Launch {', '.join(f'{count} {name}' for name, count in types.items())}"))
    _print_problems(console, "Kept, whatever the price", "yellow", _by_reason(kept))
    removed = sum(len(each.move.candidates) for each in moves)
    launched = sum(len(each.move.plan.node_claims) for each in moves)
    saves = _saves(sum(each.move.saving_per_hour for each in moves))
    total = f"Removing {counted(removed, 'node')} and launching {launched:,} {saves}."
    nothing = f"No {'other ' if kept else ''}node can be removed or replaced for enough of a saving."
    console.print(f"\n{total if moves else nothing}", style="bold")


def _by_reason(kept: Mapping[str, str]) -> list[tuple[str, str]]:
    """The commonest first. Reasons that differ only in the pod that they name count as one."""
    groups: dict[str, list[str]] = defaultdict(list)
    for node, why in kept.items():
        groups[_POD.sub("a pod", why)].append(node)
    ranked = sorted(groups.items(), key=lambda group: -len(group[1]))
    rows = [(listed(nodes, _MOST_NAMES), why if nodes[1:] else kept[nodes[0]]) for why, nodes in ranked[:_MOST_REASONS]]
    if rest := sum(len(nodes) for _, nodes in ranked[_MOST_REASONS:]):
        rows.append((counted(rest, "more node"), "see keptNodes in -o json"))
    return rows


def _saves(per_hour: float) -> str:
    verb = "saves" if per_hour >= 0 else "costs"
    return f"{verb} ${abs(per_hour):,.3f} an hour, ${abs(per_hour) * HOURS_PER_MONTH:,.2f} a month"


def _print_problems(console: Console, title: str, colour: str, problems: list[tuple[str, str]]) -> None:
    if problems:
        console.print(f"\n{title}", style=f"bold {colour}")
    for subject, reason in problems:
        console.print(Text.assemble("  ", (printable(subject), colour), ": ", printable(reason)))
