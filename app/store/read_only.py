"""Reads a SQLite database that this process cannot write, as in a backup or on a read-only mount."""

import os
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from tidemill.errors import Outage, SetupError


def is_read_only(file: Path) -> bool:
    can_log = os.access(file.parent, os.W_OK) or _has_log(file)
    return os.path.exists(file) and not (os.access(file, os.W_OK) and can_log)


def refusal(file: Path) -> SetupError:
    return SetupError(
        f"The database {file} is read-only, and this would write to it. Make it and its folder writable, "
        "or work on a copy."
    )


def connect(file: Path) -> sqlite3.Connection:
    """For one transaction. With no log, SQLite would make one unless it is told that nothing can change."""
    if _has_log(file) and not os.path.exists(f"{file}-shm"):
        raise SetupError(f"{file} has a log that can be read only in a writable folder. Work on a copy.")
    mode = "mode=ro" if _has_log(file) else "immutable=1"
    return sqlite3.connect(
        f"{file.absolute().as_uri()}?{mode}",
        uri=True,
        timeout=60,
        isolation_level=None,
        check_same_thread=False,
    )


@contextmanager
def unless_changed(file: Path) -> Iterator[None]:
    """With no log there are no locks either, so another user's writer may change the file under a read."""
    before = None if _has_log(file) else file.stat().st_mtime_ns
    try:
        yield
    finally:
        if before not in (None, file.stat().st_mtime_ns):
            raise Outage(f"The read-only database {file} changed while it was read. Try again.")


def _has_log(file: Path) -> bool:
    return os.path.exists(f"{file}-wal")
