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
    A long recording lowers each successor too, so each is left twice as long, or no batch might ever end.
    """

    def __init__(self) -> None:
        # The processes ended at the last look, for which no input is to blame.
        self.replaced: set[int] = set()
        self._looked_at = time.monotonic()
        # Those that were low at the last look, and how long their threads had waited for a core by then.
        self._waits: dict[psutil.Process, dict[str, float]] = {}
        # For how many looks in a row each has starved, and how many it takes to be replaced.
        self._starved: dict[psutil.Process, int] = {}
        self._patience = 1

    def look(self) -> None:
        worker, now = psutil.Process(), time.monotonic()
        if self._waits:
            set_priority(worker, is_low=False)
        waits = {one: seconds_waited(one.pid) for one in worker.children() if is_lowered(one.pid, worker.pid)}
        self._starved = {
            one: self._starved.get(one, 0) + 1
            for one in waits.keys() & self._waits.keys()
            if longest_wait(self._waits[one], waits[one]) > _STARVING * (now - self._looked_at)
        }
        # Even to end, it must wait for a core.
        ending = {one.pid for one in waits} & self.replaced
        newly = [
            one for one, looks in self._starved.items() if looks >= self._patience and one.pid not in ending
        ]
        if newly:
            self._patience *= 2
        elif not (waits or self._waits):
            self._patience = 1
        self._waits, self._looked_at, self.replaced = waits, now, ending | {one.pid for one in newly}
        for process in newly:
            log.warning("Process %s starves since it gave way to a question, and is replaced", process.pid)
            with suppress(psutil.NoSuchProcess):
                process.kill()
