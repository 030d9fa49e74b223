"""Names a process so that no other, on any machine or after a reboot, has the same name."""

import functools
import os
import socket
from pathlib import Path

import psutil


@functools.cache
def this_machine() -> str:
    """Containers can share a host name but not process ids, so the id namespace is part of the name."""
    namespace = Path("/proc/self/ns/pid")
    return f"{socket.gethostname()}:{namespace.stat().st_ino if namespace.exists() else 0}"


def process_name(pid: int | None = None) -> str:
    pid = pid or os.getpid()
    stat = Path(f"/proc/{pid}/stat")
    # Linux gives the start in ticks since boot, which no change of the clock moves.
    started = stat.read_bytes().rpartition(b")")[2].split()[19].decode() if stat.exists() else None
    return f"{this_machine()}/{pid}/{started or psutil.Process(pid).create_time()}"


def has_ended(name: str) -> bool:
    """True only when that is certain, so never for a process of another machine."""
    machine, pid, _ = name.split("/")
    if machine != this_machine():
        return False
    try:
        return process_name(int(pid)) != name or psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    except (psutil.NoSuchProcess, FileNotFoundError, ProcessLookupError):
        return True


def is_stopped(pid: int) -> bool:
    try:
        return psutil.Process(pid).status() == psutil.STATUS_STOPPED
    except psutil.NoSuchProcess:
        return False
