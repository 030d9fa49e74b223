"""How many items a second the pipeline itself moves, and what they cost the database and the broker.

    python -m benchmarks.throughput FOLDER [COUNT] [NIGHTS]

FOLDER is filled with COUNT one-line text files, which pass `--steps parse` into an empty home. The same
command is then repeated for NIGHTS with nothing changed, and for as many with a few files touched.
Last, it takes turns with a command that names other steps.
TIDEMILL_DATABASE_URL and the other settings apply, and must name an empty database.
"""

import json
import random
import sys
import tempfile
from pathlib import Path
from statistics import median
from typing import Any

from sqlalchemy import text

from benchmarks.measure import TIDEMILL, measure
from tidemill.settings import Settings
from tidemill.store.store import Store

_FILES_PER_FOLDER = 10_000
_CHANGES = 10
_OTHER_STEPS = "parse,chunk"
_POSTGRES_SIZE = text("SELECT pg_database_size(current_database())")


def make_files(folder: Path, count: int) -> list[Path]:
    folders = [folder / f"{at:03}" for at in range(-(-count // _FILES_PER_FOLDER))]
    for at, one in enumerate(folders):
        if not one.exists():
            one.mkdir(parents=True)
            for number in range(at * _FILES_PER_FOLDER, min(count, (at + 1) * _FILES_PER_FOLDER)):
                (one / f"{number}.txt").write_text(
                    f"Sack {number} of grain came in on tide {number * 7919 % 1009}.\n"
                )
    return folders


def stored_bytes(home: str) -> int:
    """Of the database. SQLite's log is folded in first."""
    store = Store(Settings.load(home=home))
    store.database.scrub()
    with store.read() as tx:
        size = store.database.file.stat().st_size if tx.is_sqlite else tx.scalar(_POSTGRES_SIZE)
    store.close()
    return int(size)


def main(folder: str, count: str = "100000", nights: str = "30") -> None:
    folders = make_files(Path(folder), int(count))
    with tempfile.TemporaryDirectory(dir=Path(folder).parent) as home:

        def ingest(steps: str = "parse") -> tuple[Any, dict[str, int]]:
            measured = measure(
                [*TIDEMILL, "ingest", *folders, "--steps", steps, "--json"], {"TIDEMILL_HOME": home}
            )
            return measured, json.loads(measured.output)

        measured, summary = ingest()
        done, size = summary["done"], stored_bytes(home)
        print(
            f"first run: {done:,} items in {measured.seconds:.1f} s, {done / measured.seconds:,.0f}/s; "
            f"peak {measured.peak_bytes / 2**20:,.0f} MiB; database {size / 2**20:,.0f} MiB"
        )
        chance = random.Random(1)
        for changes in (0, _CHANGES):
            runs = []
            for _ in range(int(nights)):
                for number in chance.sample(range(done), changes):
                    # Only its times change, so that the folder serves the next benchmark as it is.
                    (folders[number // _FILES_PER_FOLDER] / f"{number}.txt").touch()
                measured, summary = ingest()
                assert summary["done"] == summary["reused"] == done
                runs.append(measured)
            before, size = size, stored_bytes(home)
            seconds = [run.seconds for run in runs]
            print(
                f"{nights} rescans, {changes} files touched before each: median {median(seconds):.1f} s, "
                f"slowest {max(seconds):.1f} s (target: 20 s for 1,000,000); "
                f"peak {max(run.peak_bytes for run in runs) / 2**20:,.0f} MiB; "
                f"database grew {(size - before) / 1024:,.0f} KiB, {(size - before) / before:.3%} "
                "(target: nothing for an unchanged file)"
            )

        # The other command's own items, and the first turn of each, are stored once.
        for steps in (_OTHER_STEPS, "parse", _OTHER_STEPS):
            ingest(steps)
        before = stored_bytes(home)
        seconds = [ingest(steps)[0].seconds for _ in range(int(nights)) for steps in ("parse", _OTHER_STEPS)]
        grown = stored_bytes(home) - before
        print(
            f"{nights} nights of two commands in turn: median {median(seconds):.1f} s each; "
            f"database grew {grown / 1024:,.0f} KiB, {grown / before:.3%} "
            "(target: nothing for an unchanged file)"
        )


if __name__ == "__main__":
    main(*sys.argv[1:])
