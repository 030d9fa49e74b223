"""Lowers and restores the scheduling priority of a worker's pool."""

import os
from contextlib import suppress
from pathlib import Path

import psutil

_LOWEST = 19


def set_priority(worker: psutil.Process, *, is_low: bool) -> None:
    """Only its pool, since its own process renews the leases. The system may refuse either way."""
    # Linux may share the cores between sessions first. A terminal's session is left alone.
    with suppress(psutil.Error, OSError):
        if (
            psutil.LINUX
            and os.getsid(worker.pid) == worker.ppid()
            and not (is_low and _is_in_our_session(worker))
        ):
            Path(f"/proc/{worker.pid}/autogroup").write_text(str(_LOWEST * is_low))
    with suppress(psutil.Error, OSError):
        for process in worker.children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                _set(process, worker, is_low)


def _is_in_our_session(worker: psutil.Process) -> bool:
    return os.getsid(worker.pid) == os.getsid(0)


def _set(process: psutil.Process, worker: psutil.Process, is_low: bool) -> None:
    if not psutil.LINUX:
        process.nice(_LOWEST if is_low else worker.nice())
        return
    policy = os.SCHED_IDLE if is_low else os.sched_getscheduler(worker.pid)
    for thread in process.threads():
        with suppress(ProcessLookupError):
            os.sched_setscheduler(thread.id, policy, os.sched_param(0))


def is_lowered(pid: int, worker: int) -> bool:
    with suppress(psutil.Error, OSError):
        if psutil.LINUX:
            return os.sched_getscheduler(pid) == os.SCHED_IDLE != os.sched_getscheduler(worker)
        return bool(psutil.Process(pid).nice() == _LOWEST != psutil.Process(worker).nice())
    return False


def seconds_waited(pid: int) -> dict[str, float]:
    """How long each thread has been ready to run, and had no core. Only Linux tells."""
    waited = {}
    with suppress(OSError):
        for thread in Path(f"/proc/{pid}/task").iterdir():
            with suppress(OSError):
                waited[thread.name] = int((thread / "schedstat").read_text().split()[1]) / 1e9
    return waited


def longest_wait(earlier: dict[str, float], later: dict[str, float]) -> float:
    """Of any thread, between two readings of `seconds_waited`."""
    return max((waited - earlier.get(thread, 0) for thread, waited in later.items()), default=0)
