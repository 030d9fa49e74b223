"""How commands share the home's one supervisor. Both locks are the kernel's, so kill -9 releases them too.

Each command that needs workers holds a shared lock. The supervisor holds the other, and ends once it could
take the first for itself.
"""

import fcntl
import hashlib
import subprocess
import threading
import time
from pathlib import Path
from typing import BinaryIO

from tidemill.errors import SetupError
from tidemill.settings import Settings
from tidemill.system import forks
from tidemill.system.files import make_folder, open_file
from tidemill.workers.standby import start_supervisor

SETUP_FAILED = 2
_LONGEST_LOG = 10 << 20
_LEAVING_SECONDS = 5


def lock_path(settings: Settings, role: str) -> Path:
    # One home can be the producer for several databases, each with workers of its own.
    database = hashlib.sha256(settings.database_url.encode()).hexdigest()[:8]
    return settings.home / "run" / f"{role}-{database}.lock"


def try_lock(settings: Settings, role: str, mode: int = fcntl.LOCK_EX | fcntl.LOCK_NB) -> BinaryIO | None:
    """The lock is held until the file is closed."""
    path = lock_path(settings, role)
    make_folder(path.parent, parents=False)
    file = open_file(path, "ab")
    try:
        fcntl.flock(file, mode)
    except BlockingIOError:
        file.close()
        return None
    return file


def is_locked(settings: Settings, role: str) -> bool:
    lock = try_lock(settings, role)
    if lock:
        # Closing would not release it if another thread had forked meanwhile.
        fcntl.flock(lock, fcntl.LOCK_UN)
        lock.close()
    return lock is None


class SupervisorLock:
    """One client's need for workers."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._held: BinaryIO | None = None
        self._started: subprocess.Popen[bytes] | None = None
        self.log = settings.home / "workers.log"
        self._acquiring = threading.Lock()
        forks.protect(self)

    def before_fork(self) -> None:
        """Its locks are the parent's still."""

    def after_fork_in_child(self) -> None:
        """A child that needs workers says so itself."""
        if self._held:
            self._held.close()
        self._held, self._started, self._acquiring = None, None, threading.Lock()

    @property
    def is_held(self) -> bool:
        return self._held is not None

    def has_supervisor(self) -> bool:
        return is_locked(self._settings, "supervisor")

    def acquire(self) -> None:
        """Keep the supervisor running, and start it if there is none."""
        with self._acquiring:
            self._acquire()

    def _acquire(self) -> None:
        self._held = self._held or try_lock(self._settings, "clients", fcntl.LOCK_SH)
        if self._started and self._started.poll() == SETUP_FAILED:
            self._started = None
            cause = self.log.read_text(errors="replace").strip().rpartition("\n")[2]
            raise SetupError(f"{cause} (from {self.log})")
        lock = try_lock(self._settings, "supervisor")
        if lock is None:
            return
        if self.log.exists() and self.log.stat().st_size > _LONGEST_LOG:
            self.log.replace(self.log.with_suffix(".old.log"))
        with lock, open_file(self.log, "ab") as log:
            self._started = start_supervisor(self._settings, lock, log)

    def release(self, *, wait: bool) -> None:
        """With `wait`, return only when the workers have gone, unless another client needs them."""
        if self._held is None:
            return
        self._held.close()
        self._held = None
        deadline = time.monotonic() + _LEAVING_SECONDS
        while wait and time.monotonic() < deadline and self._settings.home.exists():
            if not self.has_supervisor() or _has_clients(self._settings):
                break
            time.sleep(0.005)
        if self._started:
            self._started.poll()


def _has_clients(settings: Settings) -> bool:
    # Asked twice, since the supervisor's own asking holds the lock for an instant.
    return is_locked(settings, "clients") and is_locked(settings, "clients")
