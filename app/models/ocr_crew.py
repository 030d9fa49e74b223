"""Reads pages in helper processes, which bring their networks' inputs to the GPU's worker.

Finding boxes, cutting lines and judging them takes a core far longer than the GPU takes over the networks.
"""

import contextlib
import mmap
import os
import pickle
import subprocess
import sys
import weakref
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from multiprocessing.connection import Connection, Pipe, wait
from typing import Any

from tidemill import activity
from tidemill.models.devices import SpareCores

# By name: the outputs for a list of inputs. Those of several pages are run together.
Services = Mapping[str, Callable[[list[Any]], list[Any]]]
Ask = Callable[[str, list[Any]], list[Any]]
# Runs in a helper, and gives what it does with each input.
Recruit = Callable[[Ask], Callable[[Any], Any]]

_SHARED_BYTES = 64 << 20
_DONE, _FAILED = "done", "failed"


class _Channel:
    """One end of a conversation in turns. Arrays pass through shared memory, which costs less than a pipe."""

    def __init__(self, connection: Connection, memory: int) -> None:
        self.connection, self._shared = connection, memoryview(mmap.mmap(memory, _SHARED_BYTES))

    def fileno(self) -> int:
        return self.connection.fileno()

    def send(self, message: object) -> None:
        ends = [0]

        def stays_in_pickle(buffer: pickle.PickleBuffer) -> bool:
            raw = buffer.raw()
            if ends[-1] + len(raw) > _SHARED_BYTES:
                return True
            ends.append(ends[-1] + len(raw))
            self._shared[ends[-2] : ends[-1]] = raw
            return False

        self.connection.send((pickle.dumps(message, 5, buffer_callback=stays_in_pickle), ends))

    def receive(self, *, borrow: bool = False) -> Any:
        """Borrowed arrays last only until the next `send`."""
        data, ends = self.connection.recv()
        views = (self._shared[ends[at] : end] for at, end in enumerate(ends[1:]))
        return pickle.loads(data, buffers=views if borrow else map(bytearray, views))


class Crew:
    def __init__(self, size: int, recruit: Recruit, services: Services) -> None:
        self._size, self._recruit, self._services = size, recruit, services
        self._helpers: dict[_Channel, subprocess.Popen[bytes]] = {}
        weakref.finalize(self, _dismiss, self._helpers)

    def map(self, inputs: Sequence[Any]) -> list[Any]:
        try:
            self._hire(min(self._size, len(inputs)))
            return self._map(inputs)
        except BaseException:
            # Some are in the middle of a page. The next call has new ones.
            _dismiss(self._helpers)
            raise

    def _map(self, inputs: Sequence[Any]) -> list[Any]:
        waiting, idle = list(enumerate(inputs))[::-1], list(self._helpers)
        busy: dict[Any, int] = {}
        found: dict[int, Any] = {}
        while waiting or busy:
            while waiting and idle:
                helper = idle.pop()
                busy[helper], input = waiting.pop()
                helper.send(input)
            asked = defaultdict(list)
            for helper in wait(list(busy)):  # type: ignore[assignment]
                name, body = self._hear(helper)
                if name == _DONE:
                    found[busy.pop(helper)] = pickle.loads(body)
                    idle.append(helper)
                else:
                    asked[name].append((helper, body))
            for name, requests in asked.items():
                outputs = iter(self._services[name]([one for _, body in requests for one in body]))
                for helper, body in requests:
                    helper.send([next(outputs) for _ in body])
            activity.tick()
        return [found[at] for at in range(len(inputs))]

    def _hear(self, helper: _Channel) -> tuple[str, Any]:
        try:
            name, body = helper.receive(borrow=True)
        except (EOFError, ConnectionError):
            raise RuntimeError(f"A helper of ocr ended with status {self._helpers[helper].wait()}") from None
        if name == _FAILED:
            raise pickle.loads(body)
        return name, body

    def _hire(self, count: int) -> None:
        while len(self._helpers) < count:
            (ours, theirs), memory = Pipe(), os.memfd_create("tidemill-ocr")
            os.ftruncate(memory, _SHARED_BYTES)
            given = theirs.fileno(), memory
            command = [sys.executable, "-P", "-m", __name__, *map(str, given)]
            process = subprocess.Popen(command, stdin=subprocess.DEVNULL, pass_fds=given)
            # From here, so that even its imports stay off this worker's core.
            SpareCores.inherited().enter(process.pid)
            self._helpers[_Channel(ours, memory)] = process
            theirs.close()
            os.close(memory)
            ours.send(self._recruit)


def _dismiss(helpers: dict[_Channel, "subprocess.Popen[bytes]"]) -> None:
    while helpers:
        channel, process = helpers.popitem()
        channel.connection.close()
        process.kill()
        process.wait()


def _help(channel: _Channel) -> None:
    def ask(name: str, inputs: list[Any]) -> list[Any]:
        channel.send((name, inputs))
        outputs: list[Any] = channel.receive()
        return outputs

    work = channel.connection.recv()(ask)
    while True:
        input = channel.receive()
        try:
            # Pickled apart, since the worker only borrows what it receives.
            channel.send((_DONE, pickle.dumps(work(input))))
        except Exception as error:
            channel.send((_FAILED, pickle.dumps(error)))


if __name__ == "__main__":
    # The connection closes however the worker ends.
    with contextlib.suppress(EOFError, ConnectionError, KeyboardInterrupt):
        _help(_Channel(Connection(int(sys.argv[1])), int(sys.argv[2])))
