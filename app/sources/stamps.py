"""A stamp shows that a source still holds what it held, without reading it."""

import os
import time

# Raise it when sniffing would judge some file differently, so that unchanged files are looked at again.
_SNIFFING = 1
# Ends the stamp of a file that was read with a password, so that giving one has a locked file read again.
UNLOCKED = ":unlocked"
# A file system's clock moves in ticks: a few milliseconds, or up to two seconds on the oldest.
_FINE_TICK_NS = 20_000_000
_COARSE_TICK_NS = 2_000_000_000


def file_stamp(stat: os.stat_result) -> str:
    return f"{_SNIFFING}:{stat.st_size}:{stat.st_ino}:{stat.st_mtime_ns}:{stat.st_ctime_ns}"


def content_stamp(tag: str) -> str:
    """For a source whose server names its bytes, by a hash or an ETag."""
    return f"{_SNIFFING}:{tag}"


def was_unlocked(then: str | None, now: str | None) -> bool:
    """Whether a file was read with a password, and has kept its size since."""
    return bool(then and now and then.endswith(UNLOCKED) and then.split(":")[1] == now.split(":")[1])


def let_settle(stat: os.stat_result) -> None:
    """Wait until the clock has ticked since the file changed. A second write in that tick leaves no trace."""
    tick = _FINE_TICK_NS if stat.st_ctime_ns % 1_000_000_000 else _COARSE_TICK_NS
    age = time.time_ns() - stat.st_ctime_ns
    if -tick < age < tick:
        time.sleep((tick - age) / 1e9)
