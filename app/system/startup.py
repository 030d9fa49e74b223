"""Tuning for the processes that are Tidemill's own. Importing the package applies none of it."""

import gc
import os
import signal
import threading

# Held by whichever thread has SQLite's turn to write.
WRITING = threading.Lock()
_own_process = threading.Event()


def claim_process() -> None:
    """Lets readers change the settings of the libraries that they use, which a whole process shares."""
    _own_process.set()


def is_own_process() -> bool:
    return _own_process.is_set()


def collect_seldom() -> None:
    """Imports and batches make many objects and few cycles, so the collector's default pace is wasted."""
    gc.set_threshold(50_000, 20, 20)


def suspend_between_writes() -> None:
    """Ctrl-Z in the middle of a write would hold up every other process of the home."""

    def suspend() -> None:
        with WRITING:
            os.kill(os.getpid(), signal.SIGSTOP)

    signal.signal(signal.SIGTSTP, lambda *_: threading.Thread(target=suspend, daemon=True).start())
