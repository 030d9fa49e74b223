"""Getting results out."""

import sys
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, cast

import click
import msgspec

from tidemill.cli.common import client, duration, json_option, say, say_json

if TYPE_CHECKING:
    from collections.abc import Iterable

    from tidemill.client.interface import Client
    from tidemill.store.queries.rows import Row

_TABLES = ("jsonl", "csv", "xlsx", "parquet", "arrow")
_VIEWS = ("markdown", "html", "srt", "vtt", "minutes", "figures")
# What they give is in the row's text, or is nothing to read.
_UNSHOWN_STEPS = ("parse", "ocr", "transcribe", "chunk", "embed-text", "embed-image", "thumbnail", "scenes")


@click.command()
@click.argument("job_id", metavar="[JOB]", type=int, required=False)
@click.option(
    "--format",
    "form",
    type=click.Choice(_TABLES + _VIEWS),
    help="[default: the table that the output's ending names, or jsonl]",
)
@click.option(
    "--output",
    "-o",
    type=click.Path(path_type=Path),
    help="A file for a table, or a folder for the other formats.  [default: standard output]",
)
@click.option("--chunks", is_flag=True, help="Write a row for each chunk that embed-text or chunk made.")
@click.option("--vectors", is_flag=True, help="Include vectors, in jsonl, parquet and arrow.")
@click.option("--unique", is_flag=True, help="Leave out exact and verified copies.")
@click.option(
    "--since",
    metavar="CURSOR",
    help="Only what was added, changed or deleted since the export that gave CURSOR. The first is `start`.",
)
@click.option(
    "--save-cursor",
    "cursor_file",
    type=click.Path(path_type=Path, dir_okay=False),
    help="Write the next cursor to this file, once the export is whole.",
)
def export(
    job_id: int | None,
    form: str | None,
    output: Path | None,
    chunks: bool,
    vectors: bool,
    unique: bool,
    since: str | None,
    cursor_file: Path | None,
) -> None:
    """Write a row for each item of a job or, with no JOB, the record of each source."""
    from tidemill import exports
    from tidemill.system.files import write_atomically

    form = form or exports.format_of(output)
    if cursor_file and job_id is not None:
        raise click.UsageError("A job's export has no cursor. Leave out JOB or --save-cursor.")
    if form == "figures" and not output:
        raise click.UsageError("Figures are written as files. Name a folder with --output.")
    if form in _VIEWS:
        exports.check_view(form, exports.Selection(job_id, chunks, since, vectors))
    elif not (exports.table_for(form, vectors=vectors).is_text or output) and sys.stdout.isatty():
        raise click.UsageError(f"--format {form} is binary. Name a file with --output.")
    mill = client()
    records = mill.export(job_id, chunks=chunks, since=since, vectors=vectors, unique=unique)
    if form in _VIEWS and output:
        _write_folder(mill, cast("Iterable[Row]", records), form, output, is_whole=job_id is None)
    elif form in _VIEWS:
        _print_view(cast("Iterable[Row]", records), form)
    else:
        records.write(output or sys.stdout.buffer, form)
    sys.stdout.flush()
    if cursor_file:
        write_atomically(cursor_file.resolve(), f"{records.cursor}\n".encode(), keep_mode=True)
    if since is not None:
        say(f"Next cursor: {records.cursor}", err=True)


def _write_folder(mill: "Client", rows: "Iterable[Row]", view: str, folder: Path, *, is_whole: bool) -> None:
    from tidemill.exports.folders import ledger_path, update_folder
    from tidemill.store.columns import printable

    ledger = ledger_path(mill.settings.home, mill.store_name(), view, folder) if is_whole else None
    written, removed, others = update_folder(lambda: rows, view, folder, ledger, mill.artifact)
    say(f"Files written to {folder}: {written:,}.", err=True)
    if view == "figures" and not written:
        say("Only files that were ingested with `--steps figures` have figures.", err=True)
    if removed:
        say(f"Stale files of an earlier export removed: {removed:,}.", err=True)
    if others:
        say(
            f"Other {view} files left there, which this export did not write and which may be stale: "
            f"{len(others):,}, such as {printable(str(others[0]))}.",
            err=True,
        )


def _print_view(rows: "Iterable[Row]", view: str) -> None:
    from tidemill import exports

    views = list(islice(filter(None, map(exports.VIEWS[view][1], rows)), 2))
    if len(views) > 1:
        raise click.UsageError(f"There are several {view} files to write. Name a folder with --output.")
    _print_file("".join(views))


def _print_file(text: str) -> None:
    if sys.stdout.isatty():
        say(text.rstrip("\n"))
    else:
        sys.stdout.buffer.write(text.encode())


@click.command()
@click.argument("source")
@click.option(
    "--artifact", "step", metavar="STEP", help="Write that step's file, such as the thumbnail, instead."
)
@json_option
def show(source: str, step: str | None, as_json: bool) -> None:
    """Show the record of one source."""
    mill = client()
    row = mill.result(source)
    if step:
        keys = [entry["artifact"] for entry in row.entries(step) if "artifact" in entry]
        if not keys:
            raise click.UsageError(f"{source} has no artifact from {step}.")
        sys.stdout.buffer.write(mill.artifact(keys[0]))
    elif as_json:
        say_json(row.as_dict())
    else:
        facts = {
            "source": row.source,
            "status": row.status + (f" ({row.error.code}): {row.error.message}" if row.error else ""),
            "kind": row.kind and f"{row.kind}, {row.format}, {row.size:,} bytes",
            **{name: getattr(row, name) for name in ("title", "author", "date", "language")},
            "pages": row.pages,
            "length": row.seconds and duration(row.seconds),
            "sha256": row.sha256,
            "labels": ", ".join(f"{label.name} {label.score:.2f}" for label in row.labels),
            "reused": row.reuse and f"from {row.reuse.of} ({row.reuse.kind})",
            "same as": row.duplicate_of,
            "meta": row.meta and msgspec.json.encode(row.meta).decode(),
            "stale": row.stale and f"{', '.join(row.stale)}. Run `tidemill reindex`.",
        }
        lines = [f"{name:8} {fact}" for name, fact in facts.items() if fact]
        lines += [
            f"{name:8} {msgspec.json.encode(output).decode()}"
            for name, output in row.outputs.items()
            if name not in (*_UNSHOWN_STEPS, "minutes-notes", "minutes")
        ]
        traceback = row.error.traceback if row.error else None
        minutes = [entry["markdown"] + "\n## Transcript" for entry in row.entries("minutes")]
        say("\n\n".join(filter(None, ("\n".join(lines), traceback, *minutes, row.text))))


COMMANDS = (export, show)
