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

NARROW_SECONDS = 600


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
    # It has timed out once, so it waits until no other call is under way.
    is_alone: bool = False


class Limiter:
    """Holds one process to each server's concurrency and pauses. A subclass shares all limits among many."""

    def __init__(self) -> None:
        self._slots: dict[tuple[str, int, bool], threading.Semaphore] = {}
        self._paused_until: dict[str, float] = {}
        self._narrow_until: dict[str, float] = {}
        self._one_at_a_time: dict[str, threading.Lock] = {}

    @contextmanager
    def turn(self, entry: Entry, turn: Turn) -> Iterator[None]:
        key = entry.quota, entry.concurrency, turn.urgent
        is_alone = turn.is_alone or time.monotonic() < self._narrow_until.get(entry.quota, 0)
        with (
            self._slots.setdefault(key, threading.Semaphore(entry.concurrency)),
            self._one_at_a_time.setdefault(entry.quota, threading.Lock()) if is_alone else nullcontext(),
        ):
            while (seconds := self._paused_until.get(entry.quota, 0) - time.monotonic()) > 0:
                wait_within(turn, entry, seconds)
            with self._shared_turn(entry, turn):
                yield

    def pause(self, entry: Entry, seconds: float) -> None:
        """Nobody calls it for this long."""
        until = time.monotonic() + seconds
        self._paused_until[entry.quota] = max(until, self._paused_until.get(entry.quota, 0))

    def narrow(self, entry: Entry, why: str) -> None:
        """For a while it gets one call at a time."""
        now = time.monotonic()
        if entry.concurrency > 1 and now > self._narrow_until.get(entry.quota, 0):
            log.warning("Calls to %s %s, so they go one at a time. Lower its concurrency.", entry.name, why)
        self._narrow_until[entry.quota] = now + NARROW_SECONDS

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
