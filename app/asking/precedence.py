"""Wins this machine's cores from its workers, while a model runs that someone is waiting for."""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import psutil

from tidemill.errors import SetupError
from tidemill.pipeline.lanes import live_workers
from tidemill.priority import set_priority
from tidemill.processes import this_machine
from tidemill.store.store import Store

# A question is often followed by another.
_LINGERING_SECONDS = 3


class Precedence:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._questions = 0
        self._is_claimed = False
        self._lowered: set[psutil.Process] = set()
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
                set_priority(worker, is_low=False)
            self._is_claimed, self._lowered = False, set()

    def _release_if_idle(self) -> None:
        if not self._questions:
            self.release()

    def _lower(self) -> None:
        with suppress(SetupError, psutil.Error), self._store.read() as tx:
            names = [worker.name.split("/") for worker in live_workers(tx)]
            pids = {int(pid) for machine, pid, _ in names if machine == this_machine()} - {os.getpid()}
            with self._lock:
                for worker in map(psutil.Process, pids if self._is_claimed else ()):
                    # Each time, since a worker takes its priority back after a while.
                    self._lowered.add(worker)
                    set_priority(worker, is_low=True)
