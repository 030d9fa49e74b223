"""Times a command as a whole, with the peak memory of every process that it leads to."""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

TIDEMILL = [sys.executable, "-m", "tidemill"]


class Measured(NamedTuple):
    seconds: float
    # The highest sum of resident sizes, which counts shared pages once for each process.
    peak_bytes: int
    most_processes: int
    output: bytes
    # The highest resident size of one process, and the processor time of all, as last sampled.
    largest_bytes: int
    processor_seconds: float


def measure(
    command: Sequence[str | Path], environment: Mapping[str, str], allowed: Sequence[int] = (0,)
) -> Measured:
    peak = most = largest = 0
    used: dict[int, float] = {}
    has_ended = threading.Event()
    started = time.perf_counter()
    process = subprocess.Popen(
        command, env=os.environ | environment, stdout=subprocess.PIPE, stderr=subprocess.PIPE
    )

    def sample() -> None:
        nonlocal peak, most, largest
        while not has_ended.wait(0.2):
            with suppress(psutil.Error):
                root = psutil.Process(process.pid)
                family = [root, *root.children(recursive=True)]
                sizes = [member.memory_info().rss for member in family]
                peak, most, largest = max(peak, sum(sizes)), max(most, len(family)), max(largest, *sizes)
                used.update((member.pid, sum(member.cpu_times()[:2])) for member in family)

    threading.Thread(target=sample, daemon=True).start()
    output, errors = process.communicate()
    seconds = time.perf_counter() - started
    has_ended.set()
    if process.returncode not in allowed:
        sys.exit(f"{' '.join(map(str, command))} failed:\n{errors.decode(errors='replace')[-3000:]}")
    return Measured(seconds, peak, most, output, largest, sum(used.values()))


def offline(command: Sequence[str]) -> list[str]:
    """The command in a network namespace that has only loopback, so that nothing can report its use."""
    # SIOCSIFFLAGS with IFF_UP, which saves needing the `ip` program.
    raise_loopback = (
        "import fcntl, socket, struct; fcntl.ioctl(socket.socket(), 0x8914, struct.pack('16sH22x', b'lo', 1))"
    )
    script = '"$0" -I -S -c "$1" && shift && exec "$@"'
    as_user = [] if os.geteuid() == 0 else ["--map-root-user"]
    return ["unshare", "--net", *as_user, "sh", "-c", script, sys.executable, raise_loopback, *command]
