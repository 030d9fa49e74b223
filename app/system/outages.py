"""Telling a passing fault of the machine from a fault of the input, and waiting it out."""

import errno
import logging
import time
from collections.abc import Callable
from typing import TypeVar

from tidemill.errors import Outage
from tidemill.system import activity

T = TypeVar("T")

log = logging.getLogger(__name__)

DISK_FULL = "The disk is full. Free some space; the work goes on from where it is."
_LONGEST_PAUSE = 2.0


def as_outage(error: BaseException) -> Outage | None:
    """The outage behind `error`, even where a reader has wrapped it in an error of its own."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Outage):
            return cause
        if isinstance(cause, OSError) and cause.errno in (errno.ENOSPC, errno.EDQUOT):
            return Outage(DISK_FULL)
        if isinstance(cause, OSError) and cause.errno in (errno.EMFILE, errno.ENFILE):
            return Outage("Too many files are open. Raise the limit with `ulimit -n`.")
        cause = cause.__cause__ or cause.__context__
    return None


def retry_on_outage(action: Callable[[], T], tell: Callable[[str], None] = log.warning) -> T:
    """Repeat `action` for as long as an outage lasts, and `tell` of it once."""
    pause = 0.05
    told = False
    while True:
        try:
            return action()
        except Outage as outage:
            if not told:
                tell(str(outage))
            told = True
        activity.tick()
        time.sleep(pause)
        pause = min(2 * pause, _LONGEST_PAUSE)
