"""The process of a command's own supervisor, which can do its imports while the command does the same."""

import os
import socket
import subprocess
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO

from tidemill.settings import DATABASE_FILE, Settings

_OF_CELERY = ("CELERY_", "_MP_FORK_", "FORKED_BY_MULTIPROCESSING", "MP_MAIN_FILE", "REMAP_SIGTERM")

_waiting: dict[Settings, "_Standby"] = {}
_has_own_session = True


def keep_workers_in_this_session() -> None:
    """For a process that their niceness should favour: Linux may share the cores between sessions first."""
    global _has_own_session
    _has_own_session = False


class _Standby:
    """It touches nothing until it is sent its lock and its log, and ends if this process does so first."""

    def __init__(self, settings: Settings) -> None:
        self.line, theirs = socket.socketpair()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tidemill.workers.on_demand"],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=_has_own_session,
                process_group=None if _has_own_session else 0,
                # Workers must find every step that this process can.
                env=_inherited() | settings.environment() | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )


def start_supervisor(settings: Settings, lock: BinaryIO, log: BinaryIO) -> "subprocess.Popen[bytes]":
    """It shares the lock from now on, so that of many commands only one starts a supervisor."""
    standby = _waiting.pop(settings, None) or _Standby(settings)
    # If it has been killed meanwhile, the lock is free again, and another is started.
    with standby.line, suppress(ConnectionError):
        socket.send_fds(standby.line, [b"."], [lock.fileno(), log.fileno()])
    return standby.process


def await_start() -> bool:
    """The other end of `start_supervisor`. The lock stays open for as long as this process lives."""
    with socket.socket(fileno=os.dup(0)) as line:
        line.setblocking(True)
        _, descriptors, _, _ = socket.recv_fds(line, 1, 2)
    if descriptors:
        with open(os.devnull, "rb") as nothing, open(descriptors[1], "ab") as log:
            for standard, file in enumerate((nothing, log, log)):
                os.dup2(file.fileno(), standard)
    return bool(descriptors)


@contextmanager
def standing_by(settings: Settings, sources: Sequence[str]) -> Iterator[None]:
    """Starts the process ahead of time, if an ingest of these is likely to need it."""
    if _is_likely_needed(settings, sources):
        _waiting[settings] = _Standby(settings)
    try:
        yield
    finally:
        if unused := _waiting.pop(settings, None):
            with unused.line, unused.process:
                unused.process.kill()


def _is_likely_needed(settings: Settings, sources: Sequence[str]) -> bool:
    """Nobody has the embedded database open, and a source has changed since it was written."""
    database = settings.home / DATABASE_FILE
    if settings.database_url or settings.server_url or not settings.own_workers:
        return False
    try:
        written_at = database.stat().st_mtime if database.exists() else 0
        is_open = database.with_name(f"{DATABASE_FILE}-wal").exists()
        return not is_open and any(os.stat(source).st_ctime > written_at for source in sources)
    except OSError:
        return False


def _inherited() -> dict[str, str]:
    """Without what an application, or the Celery worker that this may be a task of, has set for itself."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(_OF_CELERY)}
    if module := os.environ.get("CELERY_CONFIG_MODULE"):
        from tidemill.broker.overrides import operators_overrides

        kept |= {"CELERY_CONFIG_MODULE": module} if operators_overrides() else {}
    return kept
