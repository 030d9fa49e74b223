"""Runs functions in child processes, so that one that crashes or hangs costs only its own call.

The standard library's pools cannot end one call, and they run the program's `__main__` again in each process.
`ProcessPoolExecutor` also fails every call when one process dies.
"""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import wait
from typing import Any, TypeVar

from tidemill.errors import InputError, Outage
from tidemill.system import activity
from tidemill.system.child_process import ChildProcess, Crashed

R = TypeVar("R")

# By name: the outputs for a list of inputs.
Services = Mapping[str, Callable[[list[Any]], list[Any]]]

_POLL_SECONDS = 0.05
# After this long a wait, the processes in use count as slow, and a spare one is started.
_CROWDED_SECONDS = 1.0


class Watcher:
    """Follows a call, and ends it by raising."""

    def spend(self, seconds: float) -> None:
        """Called often, with the time worked since. Waiting for a process or a model does not count."""

    def loading(self, what: str) -> None:
        """The function has begun to load a model."""


class ProcessPool:
    """Its processes start as they are needed, and are kept. Any number of threads may share it."""

    def __init__(
        self,
        size: int,
        *,
        spare: int = 0,
        stall_seconds: float = float("inf"),
        start: Callable[[], ChildProcess] = ChildProcess,
    ) -> None:
        self._size, self._spare, self._stall_seconds, self._start = size, spare, stall_seconds, start
        self._idle: list[ChildProcess] = []
        self._count = 0
        self._started_at = 0.0
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    def call(self, watcher: Watcher, function: Callable[..., R], *arguments: Any) -> R:
        """Raises what the function raises, and `InputError` if it crashes or stalls."""
        child = self._borrow(watcher)
        try:
            child.send("call", (function, arguments))
            kind, body = self._follow(child, watcher)
        except BaseException:
            child.end()
            raise
        finally:
            self._give_back(child)
        if kind == "raised":
            raise body
        value: R = body
        return value

    def map(self, function: Callable[[Any], R], inputs: Sequence[Any], services: Services) -> list[R]:
        """For one thread at a time. It runs the services, with the requests of several inputs together."""
        children: list[ChildProcess] = []
        try:
            while len(children) < min(self._size, len(inputs)):
                children.append(self._borrow(Watcher()))
            return _map(children, function, inputs, services)
        except BaseException:
            # Some are in the middle of an input.
            for child in children:
                child.end()
            raise
        finally:
            for child in children:
                self._give_back(child)

    def close(self) -> None:
        """Ends the processes that are idle."""
        with self._changed:
            while self._idle:
                self._drop(self._idle.pop())

    def _follow(self, child: ChildProcess, watcher: Watcher) -> tuple[str, Any]:
        # Until its first heartbeat, it is still starting.
        is_working, loading = False, None
        heard_at = looked_at = time.monotonic()
        while True:
            has_spoken, now = wait([child.fileno()], _POLL_SECONDS), time.monotonic()
            watcher.spend(now - looked_at if is_working else 0)
            looked_at = now
            if not has_spoken:
                if is_working and now - heard_at > self._stall_seconds:
                    raise InputError("timed_out", "Reading this file stalled. Save it afresh, and ask again.")
                continue
            try:
                kind, body = child.receive()
            except Crashed:
                if is_working:
                    raise InputError("crashed", "This file crashed its reader. Save it afresh.") from None
                raise Outage(
                    f"{loading or 'Starting a reader'} ended its process. Free some memory."
                ) from None
            if kind != "heartbeat":
                return kind, body
            if body and not loading:
                watcher.loading(body)
            heard_at, loading, is_working = now, body, not body

    def _borrow(self, watcher: Watcher) -> ChildProcess:
        """In turn, so that a caller with many calls keeps no other waiting for all of them."""
        ticket, since = object(), time.monotonic()
        with self._changed:
            self._line.append(ticket)
            try:
                while True:
                    watcher.spend(0)
                    if self._line[0] is ticket and (child := self._free(since)):
                        return child
                    self._changed.wait(_POLL_SECONDS)
            finally:
                self._line.remove(ticket)
                self._changed.notify_all()

    def _free(self, waiting_since: float) -> ChildProcess | None:
        while self._idle:
            if (child := self._idle.pop()).is_alive:
                return child
            self._drop(child)
        is_crowded = time.monotonic() - max(waiting_since, self._started_at) > _CROWDED_SECONDS
        if self._count >= self._size + self._spare * is_crowded:
            return None
        child = self._start()
        self._count += 1
        self._started_at = time.monotonic()
        return child

    def _give_back(self, child: ChildProcess) -> None:
        with self._changed:
            if child.is_alive and (self._line or self._count <= self._size):
                self._idle.append(child)
            else:
                self._drop(child)
            self._changed.notify_all()

    def _drop(self, child: ChildProcess) -> None:
        child.end()
        self._count -= 1


def _map(
    children: Sequence[ChildProcess], function: Callable[[Any], R], inputs: Sequence[Any], services: Services
) -> list[R]:
    waiting, idle = list(enumerate(inputs))[::-1], list(children)
    busy: dict[Any, int] = {}
    values: dict[int, R] = {}
    while waiting or busy:
        while waiting and idle:
            child = idle.pop()
            busy[child], input = waiting.pop()
            child.send("call", (function, (input,)))
        requests = defaultdict(list)
        for child in wait(list(busy)):  # type: ignore[assignment]
            kind, body = child.receive()
            if kind == "request":
                requests[body[0]].append((child, body[1]))
            elif kind == "returned":
                values[busy.pop(child)] = body
                idle.append(child)
            elif kind == "raised":
                try:
                    raise body
                finally:
                    # Or the error and this frame would hold each other, and the pool, until a collection.
                    del body
        for name, asked in requests.items():
            outputs = iter(services[name]([one for _, some in asked for one in some]))
            for child, some in asked:
                child.send("reply", [next(outputs) for _ in some])
        activity.tick()
    return [values[at] for at in range(len(inputs))]
