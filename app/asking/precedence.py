"""Wins this machine's cores from its workers, while a model runs that someone is waiting for."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil

from tidemill.errors import SetupError
from tidemill.pipeline.lanes import live_workers
from tidemill.processes import this_machine
from tidemill.store.store import Store

_LOWEST = 19
# A question is often followed by another.
_LINGERING_SECONDS = 3


class Precedence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._questions = 0
        self._is_claimed = False
        self._lowered: list[psutil.Process] = []
        self._lock = threading.Lock()
        self._timer: threading.Timer | None = None

    @contextmanager
    def question(self) -> Iterator[None]:
        """A claim made within it lasts until no question is left."""
        with self._lock:
            self._questions += 1
        try:
            yield
        finally:
            with self._lock:
                self._questions -= 1
                if self._timer:
                    self._timer.cancel()
                if self._is_claimed:
                    self._timer = threading.Timer(_LINGERING_SECONDS, self._release_if_idle)
                    self._timer.daemon = True
                    self._timer.start()

    def claim(self) -> None:
        """Beside the question, which need not wait for it."""
        self._is_claimed = True
        threading.Thread(target=self._lower, daemon=True).start()

    def release(self) -> None:
        with self._lock:
            for worker in self._lowered:
                _set(worker, is_low=False)
            self._is_claimed, self._lowered = False, []

    def _release_if_idle(self) -> None:
        if not self._questions:
            self.release()

    def _lower(self) -> None:
        with suppress(SetupError, psutil.Error), self._store.read() as tx:
            names = [worker.name.split("/") for worker in live_workers(tx)]
            pids = {int(pid) for machine, pid, _ in names if machine == this_machine()} - {os.getpid()}
            with self._lock:
                for worker in map(psutil.Process, pids if self._is_claimed else ()):
                    if worker not in self._lowered:
                        self._lowered.append(worker)
                        _set(worker, is_low=True)


def _set(worker: psutil.Process, *, is_low: bool) -> None:
    """Only its pool, since its own process renews the leases. The system may refuse either way."""
    # Linux may share the cores between sessions first. A terminal's session is left alone.
    with suppress(psutil.Error, OSError):
        if psutil.LINUX and os.getsid(worker.pid) == worker.ppid() != os.getsid(0):
            Path(f"/proc/{worker.pid}/autogroup").write_text(str(_LOWEST * is_low))
    with suppress(psutil.Error, OSError):
        for process in worker.children(recursive=True):
            if psutil.LINUX:
                policy = os.SCHED_IDLE if is_low else os.SCHED_OTHER
                for thread in process.threads():
                    with suppress(ProcessLookupError):
                        os.sched_setscheduler(thread.id, policy, os.sched_param(0))
            else:
                process.nice(_LOWEST if is_low else worker.nice())
