"""`headrace export`: windows in a file that opens anywhere."""

import tempfile
from pathlib import Path
from typing import Annotated

import typer

from ..schemas.base import InputError
from ..streams.span import Span
from .flags import with_groups
from .progress import working
from .source import SOURCE, SPAN, Place, read_history
lazy from ..streams.export import write_export
lazy from ..streams.history import moments_in
lazy from ..streams.source import Source
lazy from .manifests.window import write_window


@with_groups
def export(
    place: Annotated[Place, SOURCE],
    span: Annotated[Span, SPAN],
    path: Annotated[Path, typer.Argument(help="What to write.", readable=False)] = Path("headrace-export.jsonl.gz"),
    manifests: Annotated[
        Path | None,
        typer.Option(metavar="FOLDER", help="Instead, write one window as manifests and prices for `plan`."),
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Replace files that exist.")] = False,
) -> None:
    """Write windows to one file, which replay, explain and console read with --export. It holds no secrets."""
    if manifests and span.first != span.last:
        raise InputError("--manifests needs one window; choose it with --window N")
    if str(path) == "-":
        raise InputError("an export cannot go to standard output; name a file")
    for each in (manifests / "cluster.yaml", manifests / "catalog.json") if manifests else (path,):
        if each.exists() and not (force and each.is_file()):
            raise InputError(f"{each}: exists; choose another name" + ", or pass --force" * each.is_file())
    try:
        if manifests:
            read_history(place, lambda source: _write_manifests(source, span, manifests))
        else:
            read_history(place, lambda source: _write(source, span, path))
    except OSError as error:
        raise InputError(f"{manifests or path}: {error.strerror}") from None


async def _write(source: Source, span: Span, path: Path) -> None:
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".headrace-") as folder:
        draft = Path(folder, "export")
        with working("Exporting"), draft.open("wb") as out:  # noqa: ASYNC230
            header = await write_export(source, span, out)
            size = out.tell()
        draft.replace(path)  # noqa: ASYNC240
    windows = f"window {header.last}" if header.first == header.last else f"windows {header.first}-{header.last}"
    print(f"wrote {windows} to {path} ({size / 1000:,.0f} kB)")


async def _write_manifests(source: Source, span: Span, folder: Path) -> None:
    async for stored, state in moments_in(source, span):
        if state:
            command = write_window(state, stored.window.cut, folder)
            print(f"wrote window {stored.window.cut.number} to {folder}; plan it with\n  {command}")
