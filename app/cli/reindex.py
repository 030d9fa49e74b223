"""Keeping the store in step with files and models that change."""

import re
import shlex
import time
from datetime import datetime

import click
import msgspec

from tidemill.cli.common import client, detach_option, duration, json_option, local_client, say, say_json
from tidemill.cli.ingest import (
    dry_run_option,
    max_failures_option,
    model_option,
    router_options,
    set_option,
    stopping_cleanly,
)
from tidemill.cli.progress import ProgressDisplay, conclude, describe, see_through
from tidemill.settings import Settings

_UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
_MOST_DAYS = 3650


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@model_option
@set_option
@router_options
@max_failures_option
@dry_run_option
@detach_option
@json_option
def reindex(
    sources: tuple[str, ...],
    models: dict[str, str],
    params: dict[str, str],
    max_failures: str | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
) -> int:
    """Compute again just what changed files, models or steps made stale, under each SOURCE or everywhere.

    New files in ingested folders are taken in, and deleted ones leave search and export. Search answers from
    the old model until the new one has been through everything.
    """
    started = time.monotonic()
    stale = local_client().reindex(*sources, models=models, params=params)
    found = {name: getattr(stale, name) for name in ("new", "changed", "outdated", "deleted", "unavailable")}
    forecast = stale.forecast()
    say(f"Sources: {', '.join(f'{count:,} {name}' for name, count in found.items())}.", err=True)
    if stale.unavailable:
        say(
            "Those whose folder is missing, empty or not mounted are kept. `tidemill forget` removes them.",
            err=True,
        )
    say(describe(forecast), err=True)
    ended = []
    if not dry_run:
        with stopping_cleanly(display := ProgressDisplay()):
            with display:
                jobs = stale.start(detach=detach, max_failures=max_failures, on_progress=display)
            for job in jobs:
                with ProgressDisplay() as each:
                    ended.append(see_through(job, each, detach=detach))
                conclude(job, ended[-1], time.monotonic() - started, as_json=False)
    if as_json:
        totals = {
            name: sum(getattr(one, name) for one in ended)
            for name in ("done", "failed", "skipped", "cancelled", "reused")
        }
        say_json(
            found | {"forecast": msgspec.to_builtins(forecast), "jobs": [one.job for one in ended]} | totals
        )
    return int(not all(one.is_ok for one in ended))


@click.command()
@click.argument("sources", nargs=-1, required=True, metavar="SOURCE...")
@click.option("--tenant", metavar="NAME", help="Whose sources they are.  [default: default]")
def forget(sources: tuple[str, ...], tenant: str | None) -> None:
    """Remove sources, or whole folders of them, and all that only they used. The files themselves stay.

    An upload can be named without its upload://HASH/, or by the path that it was sent from.
    """
    if tenant is not None and Settings.load().server_url:
        raise click.UsageError("On a server the key decides the tenant. Leave out --tenant.")
    mill = client() if tenant is None else local_client().for_tenant(tenant)
    count = mill.forget(*sources)
    say(f"{count:,} source{'s' * (count != 1)} forgotten.", err=True)


def _interval(_: click.Context, __: click.Parameter, value: str | None) -> float | None:
    if value is None:
        return None
    if not (given := re.fullmatch(r"([1-9]\d*)([smhd])", value)):
        raise click.BadParameter("write it as 30m, 6h or 1d")
    if (seconds := int(given[1]) * _UNITS[given[2]]) > _MOST_DAYS * _UNITS["d"]:
        raise click.BadParameter(f"it may be at most {_MOST_DAYS}d")
    return seconds


@click.command()
@click.argument("sources", nargs=-1, metavar="[SOURCE]...")
@click.option("--every", metavar="TIME", callback=_interval, help="Such as 30m, 6h or 1d.")
@click.option("--remove", is_flag=True, help="End their schedules.")
@json_option
def schedule(sources: tuple[str, ...], every: float | None, remove: bool, as_json: bool) -> None:
    """Have `tidemill beat` reindex ingested folders at intervals. With no SOURCE, list the schedules."""
    if bool(sources) != (bool(every) + remove == 1) or (every and remove):
        raise click.UsageError("Give SOURCE with either --every or --remove.")
    mill = local_client()
    for source in sources:
        mill.schedule(source, every)
    if as_json:
        say_json(mill.schedules())
        return
    for one in mill.schedules():
        due = datetime.fromtimestamp(one.due_at)
        say(f"every {duration(one.every_seconds)}, next at {due:%Y-%m-%d %H:%M}  {one.source}")


@click.command()
@click.option(
    "--remove", metavar="FOLDER", multiple=True, help="Watch it no more. Its files keep their records."
)
@json_option
def watches(remove: tuple[str, ...], as_json: bool) -> None:
    """List the ingested folders in which `reindex` looks for new files, with their steps."""
    for folder in remove:
        local_client().unwatch(folder)
    found = client().watches()
    if as_json:
        say_json(found)
        return
    for one in found:
        options = [
            *(f"--include {shlex.quote(pattern)}" for pattern in one.include),
            *(f"--exclude {shlex.quote(pattern)}" for pattern in one.exclude),
            *(
                f"--{name} {shlex.quote(f'{key}={value}')}"
                for name, given in (("model", one.models), ("set", one.params), ("meta", one.meta))
                for key, value in given.items()
            ),
        ]
        say("  ".join([one.source, f"--steps {','.join(one.steps)}", *options]))
    if not found:
        say("No folder is watched. `tidemill ingest FOLDER` watches one.", err=True)


COMMANDS = (reindex, watches, schedule, forget)
