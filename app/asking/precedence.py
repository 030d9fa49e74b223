"""Wins this machine's cores from its workers, for a model that someone is waiting for.

They keep every core that nothing else wants. Only root could raise them again, so they stay low.
"""

import os
from contextlib import suppress
from pathlib import Path

import psutil

from tidemill.pipeline.lanes import live_workers
from tidemill.processes import this_machine
from tidemill.store.store import Store

_LOWEST = 19


def lower_workers(store: Store) -> None:
    with store.read() as tx:
        names = [worker.name.split("/") for worker in live_workers(tx)]
    for pid in (int(pid) for machine, pid, _ in names if machine == this_machine()):
        # Another user's workers are not ours to lower.
        with suppress(psutil.Error, OSError):
            if pid != os.getpid():
                _lower(psutil.Process(pid))


def _lower(worker: psutil.Process) -> None:
    """Only its pool: the worker's own process renews the leases."""
    for process in worker.children(recursive=True):
        with suppress(psutil.NoSuchProcess, ProcessLookupError):
            if psutil.LINUX:
                for thread in process.threads():
                    os.sched_setscheduler(thread.id, os.SCHED_IDLE, os.sched_param(0))
            else:
                process.nice(_LOWEST)
    # Linux may share the cores between sessions first. A terminal's session is left alone.
    if psutil.LINUX and os.getsid(worker.pid) == worker.ppid() != os.getsid(0):
        Path(f"/proc/{worker.pid}/autogroup").write_text(str(_LOWEST))
