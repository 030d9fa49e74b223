"""The limits on calls to a server, as every process on every machine shares them."""

import random
import threading
import time
import uuid
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from sqlalchemy import func, select

from tidemill.errors import Outage
from tidemill.generation.limits import NARROW_SECONDS, Limiter, Turn, wait_within
from tidemill.generation.registry import Entry
from tidemill.store.database import Transaction
from tidemill.store.schema.usage import calls, pauses
from tidemill.system.processes import has_ended, process_name

if TYPE_CHECKING:
    from tidemill.store.store import Store


_WINDOW_SECONDS = 60
_POLL_SECONDS = 0.05
# Bulk work leaves this share of a rate to those who wait for an answer.
_RESERVE = 0.05
# Ends the name of a pause that holds back only a second call.
_NARROW = " narrow"


@dataclass(eq=False)
class _Call:
    entry: Entry
    turn: Turn
    key: str = field(default_factory=lambda: uuid.uuid4().hex)
    may_begin: bool = False
    # Set once it may begin, or is the first in its line.
    is_called: threading.Event = field(default_factory=threading.Event)


class SharedLimiter(Limiter):
    """A commit takes milliseconds, so calls that begin or end together share one."""

    def __init__(self, store: "Store") -> None:
        super().__init__()
        self._store, self._lease = store, store.settings.lease_seconds
        self._held: set[str] = set()
        self._lock, self._ending = threading.Lock(), threading.Lock()
        self._is_renewing = False
        # For each server, the first in line asks the database for all behind it.
        self._lines: dict[tuple[str, bool], list[_Call]] = defaultdict(list)
        self._ended: list[_Call] = []

    def pause(self, entry: Entry, seconds: float) -> None:
        super().pause(entry, seconds)
        self._share_pause(entry.quota, seconds)

    def narrow(self, entry: Entry, why: str) -> None:
        super().narrow(entry, why)
        self._share_pause(entry.quota + _NARROW, NARROW_SECONDS)

    def _share_pause(self, name: str, seconds: float) -> None:
        with self._store.write() as tx:
            until = max(tx.now + seconds, _paused_until(tx, name))
            tx.run(pauses.delete().where((pauses.c.quota == name) | (pauses.c.due_at < tx.now)))
            tx.insert(pauses, [{"quota": name, "due_at": until}])

    @contextmanager
    def _shared_turn(self, entry: Entry, turn: Turn) -> Iterator[None]:
        if turn.urgent and not _is_rated(entry):
            # It has slots of its own, so it need not wait for the writers' lock.
            self._sit_out_pause(entry, turn)
            yield
            return
        call = _Call(entry, turn)
        try:
            self._await(call)
            self._hold(call.key)
            yield
        finally:
            if call.may_begin:
                self._end(call)

    def _await(self, call: _Call) -> None:
        with self._lock:
            line = self._lines[call.entry.quota, call.turn.urgent]
            line.append(call)
            line[0].is_called.set()
        try:
            call.is_called.wait()
            while not call.may_begin and (wait := self._take(call, line)) != 0:
                if wait is None:
                    time.sleep(_POLL_SECONDS * random.uniform(0.5, 1.5))
                elif call.turn.is_hurried:
                    wait_within(call.turn, call.entry, wait)
                else:
                    # Calls that end meanwhile may turn out to have used fewer tokens.
                    time.sleep(min(wait, 1))
        finally:
            with self._lock:
                line[:] = [one for one in line if one is not call and not one.may_begin]
                if line:
                    line[0].is_called.set()

    def _end(self, call: _Call) -> None:
        with self._lock:
            self._held.discard(call.key)
            self._ended.append(call)
        with self._ending:
            with self._lock:
                ended, self._ended = self._ended, []
            if not ended:
                return
            # A lease ends by itself, and an answer must not be lost for this.
            with suppress(Outage), self._store.write() as tx:
                rated = [one for one in ended if _is_rated(one.entry)]
                tx.update(
                    calls, [{"holder": None, "tokens": one.turn.tokens, "key": one.key} for one in rated]
                )
                tx.among(calls.delete(), calls.c.key, [one.key for one in ended if not _is_rated(one.entry)])

    def _sit_out_pause(self, entry: Entry, turn: Turn) -> None:
        while True:
            with self._store.read() as tx:
                seconds = _paused_until(tx, entry.quota) - tx.now
            if seconds <= 0:
                return
            wait_within(turn, entry, seconds)

    def _take(self, first: _Call, line: Sequence[_Call]) -> float | None:
        """Zero if its turn is taken, with those of as many behind it as fit. Otherwise as `_room`."""
        entry, turn = first.entry, first.turn
        self._sit_out_pause(entry, turn)
        with self._store.read() as tx:
            if (wait := _room(tx, entry, turn)[0]) != 0:
                return wait
        taken: list[_Call] = []
        with self._store.write() as tx:
            wait, free = _room(tx, entry, turn)
            if wait != 0:
                return wait
            is_over = calls.c.holder.is_(None) | (calls.c.due_at < tx.now)
            is_old = calls.c.started_at < tx.now - _WINDOW_SECONDS
            tx.run(calls.delete().filter_by(quota=entry.quota).where(is_old, is_over))
            lease = {"started_at": tx.now, "holder": process_name(), "due_at": tx.now + self._lease}
            for call in line[:free]:
                if taken and (
                    call.entry != entry or call.turn.is_alone or _wait_for_rates(tx, entry, call.turn) > 0
                ):
                    break
                row = {
                    "key": call.key,
                    "quota": entry.quota,
                    "urgent": turn.urgent,
                    "tokens": call.turn.tokens,
                }
                tx.insert(calls, [row | lease])
                taken.append(call)
        with self._lock:
            for call in taken:
                call.may_begin = True
                call.is_called.set()
        return 0

    def _hold(self, key: str) -> None:
        with self._lock:
            self._held.add(key)
            if not self._is_renewing:
                self._is_renewing = True
                threading.Thread(target=self._renew, daemon=True).start()

    def _renew(self) -> None:
        while True:
            time.sleep(self._lease / 3)
            with self._lock:
                self._is_renewing = bool(held := list(self._held))
            if not held:
                return
            with suppress(Outage), self._store.write() as tx:
                tx.among(calls.update().values(due_at=tx.now + self._lease), calls.c.key, held)


def _room(tx: Transaction, entry: Entry, turn: Turn) -> tuple[float | None, int]:
    """The seconds until the rates allow a call, or None if another must end first; and the free slots."""
    if (wait := _wait_for_rates(tx, entry, turn)) > 0:
        return wait, 0
    running = select(calls.c.holder, func.count()).filter_by(quota=entry.quota, urgent=turn.urgent)
    running = running.where(calls.c.holder.is_not(None), calls.c.due_at > tx.now).group_by(calls.c.holder)
    taken = sum(count for holder, count in tx.rows(running) if not has_ended(holder))
    is_narrow = turn.is_alone or _paused_until(tx, entry.quota + _NARROW) > tx.now
    most = 1 if is_narrow else entry.concurrency
    return (0, most - taken) if taken < most else (None, 0)


def _wait_for_rates(tx: Transaction, entry: Entry, turn: Turn) -> float:
    if not _is_rated(entry):
        return 0
    started = calls.c.started_at
    in_window = (calls.c.quota == entry.quota) & (started > tx.now - _WINDOW_SECONDS)
    count, tokens, oldest, newest = tx.first(
        select(func.count(), func.sum(calls.c.tokens), func.min(started), func.max(started)).where(in_window)
    )
    if not count:
        return 0
    share = 1 if turn.urgent else 1 - _RESERVE
    requests, most_tokens = entry.requests_per_minute, entry.tokens_per_minute
    if (requests and count >= requests * share) or (
        most_tokens and int(tokens) + turn.tokens > most_tokens * share
    ):
        return float(oldest + _WINDOW_SECONDS - tx.now)
    # Bulk work is spread evenly, since servers also count by the second.
    return float(newest + _WINDOW_SECONDS / requests - tx.now) if requests and not turn.urgent else 0


def _is_rated(entry: Entry) -> bool:
    return bool(entry.requests_per_minute or entry.tokens_per_minute)


def _paused_until(tx: Transaction, name: str) -> float:
    return float(tx.scalar(select(pauses.c.due_at).filter_by(quota=name)) or 0)
