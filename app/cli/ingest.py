"""The main job."""

import codecs
import functools
import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import click

from tidemill.cli.common import client, comma_list, detach_option, json_option, pairs, say, say_json
from tidemill.cli.progress import ProgressDisplay, conclude, describe, see_through
from tidemill.settings import Settings

model_option = click.option(
    "--model",
    "models",
    metavar="STEP=NAME",
    multiple=True,
    callback=pairs,
    help="A Hugging Face id or a local folder for a step.",
)
set_option = click.option(
    "--set",
    "params",
    metavar="STEP.PARAM=VALUE",
    multiple=True,
    callback=pairs,
    help="A step's parameter. Lists take commas.",
)
max_failures_option = click.option(
    "--max-failures",
    metavar="N|N%",
    help="Exit 0 with up to this many failed items. With 100%, never stop early.  [default: 0]",
)


def router_options(command: Callable[..., int]) -> Callable[..., int]:
    """Short for `--set router.NAME=VALUE`."""

    @click.option(
        "--prefer", type=click.Choice(("quality", "speed", "cost")), help="What a model is chosen for."
    )
    @click.option("--min-quality", type=click.IntRange(0, 100), help="Choose no model that is rated lower.")
    @click.option("--max-wait", type=float, metavar="SECONDS", help="Choose no model that answers slower.")
    @functools.wraps(command)
    def with_preferences(params: dict[str, Any], **options: Any) -> int:
        preferences = {f"router.{name}": options.pop(name) for name in ("prefer", "min_quality", "max_wait")}
        return command(
            params=params | {key: one for key, one in preferences.items() if one is not None}, **options
        )

    return with_preferences


dry_run_option = click.option(
    "--dry-run", is_flag=True, help="Only say what would be computed, and about how long it would take."
)


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option(
    "--steps",
    metavar="A,B",
    callback=comma_list,
    help="By default parse, ocr, transcribe, embed-text, embed-image, label and thumbnail. There are also "
    "caption, summarize, extract, entities, minutes, figures, reread, and your own as module:Class.",
)
@model_option
@set_option
@router_options
@click.option(
    "--include", metavar="PATTERN", multiple=True, help="Only files that match, as in .gitignore: '*.pdf'."
)
@click.option("--exclude", metavar="PATTERN", multiple=True, help="Leave out what matches: 'drafts/'.")
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="Only the first N files, as a trial.")
@click.option(
    "--manifest",
    type=click.Path(dir_okay=False, allow_dash=True),
    help='JSON Lines of {"source", "id", "meta"}: sources with your own id and metadata.',
)
@max_failures_option
@click.option(
    "--meta",
    metavar="KEY=VALUE",
    multiple=True,
    callback=pairs,
    help="Kept with each row, and a filter for search.",
)
@click.option(
    "--password",
    "passwords",
    metavar="TEXT",
    multiple=True,
    help="Try this on locked PDFs. It is never stored.",
)
@click.option("--force", is_flag=True, help="Compute everything afresh.")
@click.option("--priority", type=int, help="Higher goes first.  [default: 0]")
@dry_run_option
@detach_option
@click.option(
    "--watch", is_flag=True, help="Keep following the sources, and ingest files once they stand still."
)
@json_option
def ingest(sources: tuple[str, ...], watch: bool, dry_run: bool, as_json: bool, **options: Any) -> int:
    """Read files, folders, globs, s3:// prefixes and http(s) URLs.

    A SOURCE of - reads a list from standard input. Only what is new or changed is computed. After Ctrl-C or a
    crash, the same command goes on from there. It removes nothing: `reindex` notices deleted files.
    """
    if not sources and not options["manifest"]:
        raise click.UsageError("Name a SOURCE, or give --manifest.")
    if "-" in sources and options["manifest"] == "-":
        raise click.UsageError("Standard input can hold a list or a manifest, but not both.")
    if watch and (options["detach"] or "-" in sources):
        raise click.UsageError("--watch goes with neither --detach nor a list on standard input.")
    if watch and (options["limit"] or options["manifest"]):
        raise click.UsageError("--watch goes with neither --limit nor --manifest.")
    started, settings = time.monotonic(), Settings.load()
    if not dry_run:
        from tidemill.workers.standby import standing_by

        click.get_current_context().with_resource(standing_by(settings, sources))
    mill = client()
    named, listed = [source for source in sources if source != "-"], _listed() if "-" in sources else []
    if dry_run:
        asked = "steps", "models", "params", "manifest", "include", "exclude", "limit", "passwords", "force"
        forecast = mill.forecast(*named, listed=listed, **{name: options[name] for name in asked})
        say_json(forecast) if as_json else say(describe(forecast))
        return 0
    with stopping_cleanly(display := ProgressDisplay(), is_expected=watch):
        if watch:
            say("Watching. Ctrl-C stops.", err=True)
            for job in mill.watch(*sources, **options):
                with ProgressDisplay() as each:
                    progress = see_through(job, each, detach=False)
                conclude(job, progress, progress.seconds, as_json)
        with display:
            job = mill.ingest(*named, listed=listed, on_progress=display, **options)
            progress = see_through(job, display, detach=options["detach"])
    return conclude(job, progress, time.monotonic() - started, as_json)


@contextmanager
def stopping_cleanly(display: ProgressDisplay, *, is_expected: bool = False) -> Iterator[None]:
    """Ends the command on Ctrl-C or SIGTERM, with a word on how to go on."""
    # A shell starts a background command with SIGINT ignored, but whoever sends one means it.
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, signal.default_int_handler)
    try:
        yield
    except KeyboardInterrupt:
        if not is_expected:
            cancelling = f", or end it with `tidemill cancel {display.job_id}`" if display.job_id else ""
            say(f"Stopped. Run the same command to go on from here{cancelling}.", err=True)
        raise click.exceptions.Exit(0 if is_expected else 128 + signal.SIGINT) from None


def _listed() -> list[str]:
    """One source to a line, or separated by NULs as `find -print0` writes them."""
    data = sys.stdin.buffer.read().removeprefix(codecs.BOM_UTF8)
    return [
        os.fsdecode(name)
        for name in (data.split(b"\0") if b"\0" in data else data.splitlines())
        if name.strip()
    ]


COMMANDS = (ingest,)
