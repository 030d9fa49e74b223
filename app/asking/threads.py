"""Work in threads that keep no process from ending, since a call to a server cannot be interrupted."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")
R = TypeVar("R")


class Stopped(BaseException):
    """Nobody waits for the answer any more. No handler of errors may take it for an input's fault."""


def begun(work: Callable[[], R]) -> "Future[R]":
    future: Future[R] = Future()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=run, name="asking", daemon=True).start()
    return future


def side_by_side(work: Callable[[T], R], values: Sequence[T], at_once: int) -> list[R]:
    """In order. After an error no further value is begun."""
    if len(values) < 2:
        return list(map(work, values))
    waiting, given = list(enumerate(values))[::-1], dict[int, R]()
    taking = threading.Lock()

    def take_turns() -> None:
        while True:
            with taking:
                if not waiting:
                    return
                at, value = waiting.pop()
            try:
                given[at] = work(value)
            except BaseException:
                with taking:
                    waiting.clear()
                raise

    for future in [begun(take_turns) for _ in range(min(at_once, len(values)))]:
        future.result()
    return [given[at] for at in range(len(values))]
