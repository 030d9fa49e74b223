"""The resident's side of its helper processes: lending them out, and ending one that overruns."""

import os
import signal
import socket
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from multiprocessing.connection import Connection
from typing import Any, TypeVar

from tidemill import codec
from tidemill.asking.helper import Said, signature
from tidemill.errors import InputError, Outage, SetupError
from tidemill.settings import Settings

R = TypeVar("R")

_GLANCE_SECONDS = 0.05
# After this long a wait, the helpers in use count as slow, and a spare one is started.
_CROWDED_SECONDS = 1.0


@dataclass
class Allowance:
    """How long helpers may work on one input. Waiting for one, and loading a model, do not count."""

    seconds: float | None
    # Raises if nobody waits any more.
    check: Callable[[], None]
    on_loading: Callable[[str], None]
    spent: float = 0

    def spend(self, seconds: float) -> None:
        self.check()
        self.spent += seconds
        if self.seconds and self.spent > self.seconds:
            raise timed_out(self.seconds)


def timed_out(seconds: float) -> InputError:
    return InputError("timed_out", f"This took longer than {seconds:g} s. Allow more, or ingest it first.")


class _Helper:
    def __init__(self, settings: Settings, threads: int) -> None:
        self._stall_seconds = settings.stall_seconds
        near, far = socket.socketpair()
        # As in a worker, where each of these would start a thread for every core.
        counts = dict.fromkeys(("OPENBLAS_NUM_THREADS", "OPENCV_FOR_THREADS_NUM", "RAYON_NUM_THREADS"), "1")
        with far:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-m", "tidemill.asking.helper", str(far.fileno()), str(threads)],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[far.fileno()],
                process_group=0,
                env=os.environ | settings.environment() | counts | {"PYTHONPATH": os.pathsep.join(sys.path)},
            )
        self._connection = Connection(near.detach())

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def call(self, name: str, arguments: tuple[Any, ...], allowance: Allowance) -> Said:
        # Until its first sign of life, it is still starting.
        is_working, loading = False, None
        try:
            self._connection.send_bytes(codec.encode((name, codec.encode(arguments))))
            heard_at = looked_at = time.monotonic()
            while True:
                has_said = self._connection.poll(_GLANCE_SECONDS)
                now = time.monotonic()
                allowance.spend(now - looked_at if is_working else 0)
                looked_at = now
                if has_said:
                    said = codec.decode(self._connection.recv_bytes(), Said)
                    if said.value or said.problem or said.fault:
                        return said
                    if said.loading and not loading:
                        allowance.on_loading(said.loading)
                    heard_at, loading, is_working = now, said.loading, not said.loading
                elif is_working and now - heard_at > self._stall_seconds:
                    raise InputError("timed_out", "Reading this file stalled. Save it afresh, and ask again.")
        except (EOFError, OSError):
            if is_working:
                raise InputError("crashed", "This file crashed its reader. Save it afresh.") from None
            raise Outage(f"{loading or 'Starting a reader'} ended its process. Free some memory.") from None

    def end(self) -> None:
        if self.is_alive:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)
        with self._process:
            self._connection.close()


class Helpers:
    """Started as they are needed, and kept."""

    def __init__(self, settings: Settings, usual: int, most: int, threads: int) -> None:
        self._settings, self._usual, self._most, self._threads = settings, usual, most, threads
        self._idle: list[_Helper] = []
        self._count = 0
        self._started_at = 0.0
        self._line: deque[object] = deque()
        self._changed = threading.Condition()

    def call(self, allowance: Allowance, operation: Callable[..., R], *arguments: Any) -> R:
        """Runs a function of `helper` there. Raises `InputError` if the input is to blame."""
        helper = self._borrow(allowance)
        try:
            said = helper.call(operation.__name__, arguments, allowance)
        except BaseException:
            helper.end()
            raise
        finally:
            self._give_back(helper)
        if said.problem:
            raise InputError(said.problem.code, said.problem.message)
        if said.value is None:
            raise (Outage if said.passes else SetupError)(said.fault)
        value: R = codec.decode(said.value, signature(operation.__name__)[1])
        return value

    def close(self) -> None:
        """Ends those that are idle."""
        with self._changed:
            while self._idle:
                self._idle.pop().end()
                self._count -= 1

    def _borrow(self, allowance: Allowance) -> _Helper:
        """In turn, so that a question with many pages keeps no other waiting for all of them."""
        ticket, since = object(), time.monotonic()
        with self._changed:
            self._line.append(ticket)
            try:
                while True:
                    allowance.spend(0)
                    if self._line[0] is ticket and (helper := self._free(since)):
                        return helper
                    self._changed.wait(_GLANCE_SECONDS)
            finally:
                self._line.remove(ticket)
                self._changed.notify_all()

    def _free(self, waiting_since: float) -> _Helper | None:
        while self._idle:
            if (helper := self._idle.pop()).is_alive:
                return helper
            helper.end()
            self._count -= 1
        is_crowded = time.monotonic() - max(waiting_since, self._started_at) > _CROWDED_SECONDS
        if self._count >= (self._most if is_crowded else self._usual):
            return None
        helper = _Helper(self._settings, self._threads)
        self._count += 1
        self._started_at = time.monotonic()
        return helper

    def _give_back(self, helper: _Helper) -> None:
        with self._changed:
            if helper.is_alive and (self._line or self._count <= self._usual):
                self._idle.append(helper)
            else:
                helper.end()
                self._count -= 1
            self._changed.notify_all()
