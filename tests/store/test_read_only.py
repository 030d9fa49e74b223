"""A home that cannot be written still answers."""

import os
from pathlib import Path

import pytest

from harness.feed import STEPS
from harness.nightly import opened
from tidemill import Tidemill
from tidemill.errors import Outage, SetupError
from tidemill.search.index.upkeep import compact_indexes
from tidemill.workers.supervisor import Supervisor


@pytest.fixture
def open_read_only(monkeypatch):
    def opened_at(home):
        # Permissions would not bind root.
        access = os.access
        monkeypatch.setattr(
            os,
            "access",
            lambda path, mode: (
                access(path, mode) and not (mode & os.W_OK and Path(path).is_relative_to(home))
            ),
        )
        return Tidemill(home)

    return opened_at


def test_it_is_read_and_left_as_it_was(embedded, open_read_only):
    with opened(embedded) as nightly:
        nightly.job(embedded.write({"a.txt": "old doctor", "b.txt": "red car"}), steps=STEPS)
        nightly.mill.backup(backup := embedded.folder / "a backup?")
        with Tidemill(backup) as mill:
            compact_indexes(mill.store)
        before = {path: path.stat().st_mtime_ns for path in backup.rglob("*")}
        with open_read_only(backup) as mill:
            assert list(mill.export()) == list(nightly.mill.export())
            assert mill.search("physician")[0].source.endswith("a.txt")
            assert [job.done for job in mill.jobs()] == [2]
            with pytest.raises(SetupError, match="is read-only"):
                mill.ingest(embedded.inbox, steps=STEPS)
            with pytest.raises(SetupError, match="is read-only"):
                Supervisor(mill.settings)
            assert {path: path.stat().st_mtime_ns for path in backup.rglob("*")} == before
            with pytest.raises(Outage, match="changed while it was read"), mill.store.read():
                os.utime(backup / "tidemill.db", (0, 0))


def test_what_a_writer_has_only_logged_is_seen(embedded, open_read_only):
    with opened(embedded) as nightly:
        nightly.job(embedded.write({"a.txt": "tide"}))
        with open_read_only(embedded.home) as mill:
            assert mill.store.database.is_read_only
            assert nightly.names(mill.export()) == ["a.txt"]
