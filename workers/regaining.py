"""Gets a pool's priority back after it has given way to a question."""

import logging
import time
from contextlib import suppress

import psutil

from tidemill.priority import is_lowered, longest_wait, seconds_waited, set_priority

log = logging.getLogger(__name__)

# The share of its time that a starving process waits for a core.
_STARVING = 0.75


class Regainer:
    """Whoever made the pool give way may have died. One who still needs the cores lowers it again.

    Only a privileged user may raise a priority, but a new process has its worker's, which is never lowered.
    So one that stays low is replaced, and only if it starves: on an idle machine it runs as fast as any.
    """

    def __init__(self) -> None:
        # The processes ended at the last look, for which no input is to blame.
        self.replaced: set[int] = set()
        self._looked_at = time.monotonic()
        # Those that were low at the last look, and how long their threads had waited for a core by then.
        self._waits: dict[psutil.Process, dict[str, float]] = {}

    def look(self) -> None:
        worker, now = psutil.Process(), time.monotonic()
        if self._waits:
            set_priority(worker, is_low=False)
        waits = {one: seconds_waited(one.pid) for one in worker.children() if is_lowered(one.pid, worker.pid)}
        starving = [
            one
            for one in waits.keys() & self._waits.keys()
            if longest_wait(self._waits[one], waits[one]) > _STARVING * (now - self._looked_at)
        ]
        # Even to end, it must wait for a core.
        newly = [one for one in starving if one.pid not in self.replaced]
        self._waits, self._looked_at, self.replaced = waits, now, {one.pid for one in starving}
        for process in newly:
            log.warning("Process %s starves since it gave way to a question, and is replaced", process.pid)
            with suppress(psutil.NoSuchProcess):
                process.kill()
