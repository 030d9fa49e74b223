"""Decodes files for the page in another process: a reader may crash or hang, and PDFium has one thread."""

import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe
from subprocess import PIPE, Popen
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

from tidemill.errors import InputError, Problem
from tidemill.lifeline import exit_when_closed
from tidemill.media.content import Part
from tidemill.steps.base import File

if TYPE_CHECKING:
    from PIL.Image import Image

    from tidemill.web.overlay import Area

T = TypeVar("T")

_LONGEST_SECONDS = 60
_COMPARED_SIDE = 1200
_UNREADABLE = Problem("corrupt", "This file cannot be shown. Its text is not affected.")


class _Child(NamedTuple):
    process: "Popen[bytes]"
    pipe: Connection


class Renderer:
    """One process, started when it is first needed and again after it has died. Threads take turns."""

    def __init__(self) -> None:
        self._turn = threading.Lock()
        self._child: _Child | None = None

    def run(self, work: Callable[..., T], *arguments: Any) -> T:
        with self._turn:
            if not (self._child and self._child.process.poll() is None):
                self._child = _start()
            pipe = self._child.pipe
            try:
                pipe.send((work, arguments))
                if not pipe.poll(_LONGEST_SECONDS):
                    raise TimeoutError
                answer: T | Problem = pipe.recv()
            except (EOFError, OSError):
                self.close()
                answer = _UNREADABLE
        if isinstance(answer, Problem):
            raise InputError(answer.code, answer.message)
        return answer

    def close(self) -> None:
        if child := self._child:
            self._child = None
            with child.process, child.pipe:
                child.process.kill()


def _start() -> _Child:
    ours, theirs = Pipe()
    with theirs:
        program = f"from {__name__} import serve; serve({theirs.fileno()})"
        command = [sys.executable, "-P", "-c", program]
        return _Child(Popen(command, stdin=PIPE, pass_fds=[theirs.fileno()], start_new_session=True), ours)


def serve(descriptor: int) -> None:
    """The other process."""
    exit_when_closed(sys.stdin.fileno())
    pipe = Connection(descriptor)
    with suppress(EOFError, OSError):
        while True:
            work, arguments = pipe.recv()
            try:
                answer = work(*arguments)
            except Exception as error:
                answer = error.problem if isinstance(error, InputError) else _UNREADABLE
            pipe.send(answer)


def jpeg(file: File, page: int, side: int) -> bytes:
    """Upright as the steps saw it, so that their boxes fit, and at most `side` pixels long."""
    from tidemill.media.pixels import small_jpeg

    return small_jpeg(_pixels(file, page, side), side, quality=88, subsampling=0)


def differing_areas(one: File, other: File, page: int) -> "tuple[list[Area], list[Area]] | None":
    from tidemill.web.overlay import picture_differences

    return picture_differences(*(_pixels(file, page, _COMPARED_SIDE) for file in (one, other)))


def _pixels(file: File, page: int, side: int) -> "Image":
    from tidemill.media.pixels import pixels

    part = Part(start=(file.shape.seconds or 0) / 10) if file.shape.kind == "video" else Part(page=page)
    return pixels(file.path, file.shape, part, shorter=side)
