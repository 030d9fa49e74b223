"""A Python process that runs the functions it is sent. Both ends of the conversation are here."""

import mmap
import os
import pickle
import signal
import subprocess
import sys
import threading
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from itertools import pairwise
from multiprocessing.connection import Connection, Pipe
from typing import Any, Literal

from tidemill.system import activity, lifeline
from tidemill.system.startup import claim_process, collect_seldom

# A setup is a call that gets no answer. A heartbeat's body is what `activity` says is loading.
Kind = Literal["setup", "call", "heartbeat", "request", "reply", "returned", "raised"]

_parent: "_Channel"


class Crashed(RuntimeError):
    """The process ended before it answered."""


class _Channel:
    """Arrays go through the shared memory, if they fit: that costs less than a pipe. The ends take turns."""

    def __init__(self, connection: Connection, memory: int | None = None) -> None:
        self.connection, self._sending = connection, threading.Lock()
        self._shared = memoryview(b"" if memory is None else mmap.mmap(memory, 0))

    def send(self, kind: Kind, body: object) -> None:
        ends = [0]

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if ends[-1] + len(raw) >= len(self._shared):
                return True
            ends.append(ends[-1] + len(raw))
            self._shared[ends[-2] : ends[-1]] = raw
            return False

        data = pickle.dumps(body, 5, buffer_callback=stays_in_pickle)
        with self._sending:
            self.connection.send((kind, data, ends))

    def receive(self) -> tuple[Kind, Any]:
        """The arrays of a request are not copied, so they last only until its reply."""
        kind, data, ends = self.connection.recv()
        views = (self._shared[start:end] for start, end in pairwise(ends))
        return kind, pickle.loads(data, buffers=views if kind == "request" else map(bytearray, views))


class ChildProcess:
    """It ends with this object, and with this process however that ends. Only Linux has `shared_bytes`."""

    def __init__(self, environment: Mapping[str, str] | None = None, shared_bytes: int = 0) -> None:
        ours, theirs = Pipe()
        memory = [os.memfd_create("tidemill")] if shared_bytes else []
        try:
            if memory:
                os.ftruncate(memory[0], shared_bytes)
            self._channel = _Channel(ours, *memory)
            given = theirs.fileno(), *memory
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__name__} import _serve; _serve(*{given})"],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=given,
                process_group=0,
                env={**os.environ, **(environment or {}), "PYTHONPATH": os.pathsep.join(sys.path)},
            )
        finally:
            theirs.close()
            for descriptor in memory:
                os.close(descriptor)
        self.pid = self._process.pid
        self.end = weakref.finalize(self, _end, self._process, ours)

    @property
    def is_alive(self) -> bool:
        return self._process.poll() is None

    def fileno(self) -> int:
        return self._channel.connection.fileno()

    def send(self, kind: Kind, body: object) -> None:
        # If it has ended, `receive` says so.
        with suppress(ConnectionError):
            self._channel.send(kind, body)

    def receive(self) -> tuple[Kind, Any]:
        try:
            return self._channel.receive()
        except (EOFError, OSError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(1)
            self.end()
            raise Crashed(f"A child process ended with status {self._process.returncode}") from None


def _end(process: "subprocess.Popen[bytes]", connection: Connection) -> None:
    # In a fork of its parent, `poll` finds no such child, so the process is left alone.
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
    with process:
        connection.close()


def request(service: str, inputs: list[Any]) -> list[Any]:
    """For a function in the child: the outputs of a service that the parent gave to `ProcessPool.map`."""
    _parent.send("request", (service, inputs))
    outputs: list[Any] = _parent.receive()[1]
    return outputs


def _run(function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    try:
        with activity.reported_to(lambda loading: _parent.send("heartbeat", loading)):
            activity.tick()
            value = function(*arguments)
        _parent.send("returned", value)
    except Exception as error:
        _parent.send("raised", error)


def _serve(descriptor: int, memory: int | None = None) -> None:
    global _parent
    claim_process()
    collect_seldom()
    lifeline.exit_when_closed(sys.stdin.fileno())
    _parent = _Channel(Connection(descriptor), memory)
    with suppress(EOFError, ConnectionError):
        while True:
            kind, (function, arguments) = _parent.receive()
            if kind == "setup":
                function(*arguments)
            else:
                _run(function, arguments)
            del arguments
    os._exit(0)
