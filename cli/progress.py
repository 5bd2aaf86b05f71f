"""A sign of life during long work."""

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

lazy from rich.console import Console
lazy from rich.live import Live
lazy from rich.spinner import Spinner
lazy from rich.text import Text

from .text import printable

_QUIET_SECONDS = 1.5


@contextmanager
def working(what: str, share_done: Callable[[], float] = lambda: 0) -> Iterator[None]:
    """If the block takes long, a terminal shows a line that goes when it ends. The block must not print to stdout."""
    ended = threading.Event()

    def show() -> None:
        if ended.wait(_QUIET_SECONDS) or not sys.stderr.isatty():
            return
        spinner = Spinner("line")
        with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
            while not ended.wait(0.1):
                spinner.text = Text(printable(what) + (f" {share:.0%}" if (share := share_done()) else ""))

    display = threading.Thread(target=show, daemon=True)
    display.start()
    try:
        yield
    finally:
        ended.set()
        display.join()
