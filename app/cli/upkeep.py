"""Looking after the stored data."""

from contextlib import nullcontext
from pathlib import Path

import click

from tidemill.cli.common import json_option, local_client, say, say_json
from tidemill.cli.progress import seeing_reopened_jobs_through


@click.command()
@click.option("--repair", is_flag=True, help="Mend what can be mended, and compute lost results again.")
@json_option
def check(repair: bool, as_json: bool) -> int:
    """Verify rows, artifacts and indexes against each other. Safe while jobs run."""
    mill = local_client()
    with seeing_reopened_jobs_through(mill) if repair else nullcontext():
        findings = mill.check(repair=repair)
    if as_json:
        say_json(findings)
    else:
        for finding in findings:
            say(f"{'Repaired' if finding.repaired else 'Found'} {finding.count:,} {finding.message}.")
        if not findings:
            say("No damage found.")
        elif not repair:
            say("Run `tidemill check --repair`.")
    return int(any(not finding.repaired for finding in findings))


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def backup(folder: Path) -> None:
    """Copy the database and storage, as of one instant, into a new FOLDER. Safe while jobs run."""
    local_client().backup(folder)
    say(f"Backed up to {folder}.", err=True)


@click.command()
@click.argument("folder", type=click.Path(path_type=Path))
def restore(folder: Path) -> None:
    """Fill an empty home, or an empty database and its storage, from the backup in FOLDER."""
    local_client().restore(folder)
    say(f"Restored from {folder}.", err=True)


@click.command()
def migrate() -> None:
    """Bring a PostgreSQL database up to this release. SQLite does that by itself."""
    from tidemill.settings import Settings
    from tidemill.store.store import Store

    Store(Settings.load(), upgrade=True).close()
    say("The database is up to date.", err=True)


@click.command()
@click.argument("state", type=click.Choice(("on", "off")), required=False)
def indexes(state: str | None) -> None:
    """Turn the search indexes off, or build them again from the stored results. With no state, print it."""
    mill = local_client()
    if state:
        mill.set_indexes(state == "on")
    say("on" if mill.keeps_indexes() else "off")


COMMANDS = (check, indexes, backup, restore, migrate)
