"""A plan as JSON or YAML, for programs."""

from typing import Any, Literal

import msgspec
import yaml

from ..planner.bill import HOURS_PER_MONTH
from ..planner.disruption import Disruption, evictions_of, places_of
from ..planner.preview import Preview
from ..schemas.base import Resources
from ..schemas.catalog import Catalog
from ..schemas.plan import Plan, PlannedClaim
from ..schemas.quantity import format_quantity


def encode_report(
    plan: Plan,
    catalog: Catalog,
    solve_seconds: float,
    output: Literal["json", "yaml"],
    preview: Preview | None = None,
) -> bytes:
    report = {
        "nodeClaims": [_claim(claim) for claim in plan.node_claims],
        "existingNodes": dict(plan.existing_nodes),
        "unschedulable": [
            {"pod": pod, "workload": each.workload, "reason": each.reason}
            for each in plan.unschedulable
            for pod in each.pods
        ],
        "provisioningRequests": plan.requests,
        "daemonMisfits": plan.daemon_misfits,
        "pricePerHour": round(sum((claim.price_per_hour for claim in plan.node_claims), 0.0), 6),
        "billPerHour": round(sum((claim.bill_per_hour for claim in plan.node_claims), 0.0), 6),
        "solveSeconds": round(solve_seconds, 6),
        "catalog": {"region": catalog.region, "note": catalog.note},
    }
    if preview is not None:
        moves = preview.moves
        saving = sum((each.move.saving_per_hour for each in moves), 0.0)
        report["disruptions"] = [_disruption(each) for each in moves]
        report["keptNodes"] = preview.kept
        report |= {"savingPerHour": round(saving, 6), "savingPerMonth": round(saving * HOURS_PER_MONTH, 2)}
    encoded = msgspec.json.encode(report)
    if output == "json":
        return msgspec.json.format(encoded) + b"\n"
    # Going through JSON leaves no shared lists, which YAML would write as aliases.
    return yaml.dump(msgspec.json.decode(encoded), Dumper=yaml.CSafeDumper, sort_keys=False, encoding="utf-8")


def _disruption(disruption: Disruption) -> dict[str, Any]:
    reason, move = disruption
    new = {each.name for each in move.plan.node_claims}
    return {
        "reason": reason,
        "nodes": [each.node.key for each in move.candidates],
        "replacements": [_claim(each) for each in move.plan.node_claims],
        "existingNodes": {name: pods for name, pods in places_of(move) if name not in new},
        "evictions": evictions_of(move),
        "savingPerHour": move.saving_per_hour,
    }


def _claim(claim: PlannedClaim) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(claim)
    return fields | {
        "requests": _quantities(claim.requests),
        "allocatable": _quantities(claim.allocatable),
        "labels": dict(claim.labels),
        "annotations": dict(claim.annotations),
    }


def _quantities(amounts: Resources) -> dict[str, str]:
    return {name: format_quantity(name, amount) for name, amount in amounts}
