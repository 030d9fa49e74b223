"""Whose turn it is to call a server."""

import logging
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

from tidemill.generation.messages import ModelDown
from tidemill.generation.registry import Entry

log = logging.getLogger(__name__)


@dataclass
class Turn:
    # An estimate at first. The caller corrects it once the server has counted.
    tokens: int
    # Someone is waiting for the answer, so it does not queue behind bulk work.
    urgent: bool
    # The seconds that it will still wait for a server that says it is busy.
    patience: float
    # Whether waiting for the configured rates uses up its patience too.
    is_hurried: bool = False


class Limiter:
    """Holds one process to each server's concurrency and pauses. A subclass shares all limits among many."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, int, bool], threading.Semaphore] = {}
        self._paused_until: dict[str, float] = {}
        self._one_at_a_time: dict[str, threading.Lock] = {}

    @contextmanager
    def turn(self, entry: Entry, turn: Turn) -> Iterator[None]:
        key = entry.quota, entry.concurrency, turn.urgent
        with (
            self._slots.setdefault(key, threading.Semaphore(entry.concurrency)),
            self._one_at_a_time.get(entry.quota) or nullcontext(),
        ):
            while (seconds := self._paused_until.get(entry.quota, 0) - time.monotonic()) > 0:
                wait_within(turn, entry, seconds)
            with self._shared_turn(entry, turn):
                yield

    def pause(self, entry: Entry, seconds: float) -> None:
        """Nobody calls it for this long."""
        until = time.monotonic() + seconds
        self._paused_until[entry.quota] = max(until, self._paused_until.get(entry.quota, 0))

    def narrow(self, entry: Entry) -> None:
        """From now on this process makes one call of it at a time."""
        if self._one_at_a_time.setdefault(entry.quota, lock := threading.Lock()) is lock:
            log.warning(
                "Calls to %s overflow the context that they share, so they now go one at a time. "
                "Give its server a larger context, or lower its concurrency.",
                entry.name,
            )

    @contextmanager
    def _shared_turn(self, entry: Entry, turn: Turn) -> Iterator[None]:
        yield


def wait_within(turn: Turn, entry: Entry, seconds: float) -> None:
    if seconds > turn.patience:
        raise ModelDown(
            f"The model {entry.name} is at its rate limit for {seconds:.0f} s more. Try it later."
        )
    turn.patience -= seconds
    time.sleep(seconds)
