"""headrace demo: the whole pipeline on this machine, from pending pods to a verified replay."""

import shutil
import tempfile
from pathlib import Path

import typer

from ...schemas.base import OperationError
lazy from ...sandbox.signals import run_until_signalled
lazy from .tour import tour


def demo() -> None:
    """Start a sandbox, deploy a sample workload, watch nodes launch for it, and replay the decisions.

    It leaves only an export, for `headrace console`.
    """
    folder, keep_logs = Path(tempfile.mkdtemp(prefix="headrace-demo-")), False
    try:
        if signal := run_until_signalled(lambda: tour(folder, folder.with_suffix(".jsonl.gz"))):
            raise typer.Exit(128 + signal)
    except OperationError:
        keep_logs = True  # The message names one.
        raise
    finally:
        if not keep_logs:
            shutil.rmtree(folder, ignore_errors=True)
