"""One question's line to its caller: events go out, and the wish to stop comes in."""

import logging
import threading
from collections.abc import Callable
from dataclasses import dataclass

from tidemill.asking.messages import Event, LeftOut, Status
from tidemill.asking.threads import Stopped
from tidemill.errors import InputError, Problem, SetupError, TidemillError
from tidemill.monitoring.redaction import redact
from tidemill.store.columns import printable
from tidemill.system.process_pool import Watcher

log = logging.getLogger("tidemill")

_WITHHELD = "The server cannot do this now. Its log says why."


@dataclass
class Allowance(Watcher):
    """How long child processes may work on one input."""

    seconds: float | None
    stream: "EventStream"
    spent: float = 0

    def spend(self, seconds: float) -> None:
        self.stream.check()
        self.spent += seconds
        if self.seconds and self.spent > self.seconds:
            raise timed_out(self.seconds)

    def loading(self, what: str) -> None:
        self.stream.emit(Status("preparing", what))


def timed_out(seconds: float) -> InputError:
    return InputError("timed_out", f"This took longer than {seconds:g} s. Allow more, or ingest it first.")


class EventStream:
    def __init__(self) -> None:
        self.listener: Callable[[Event], None] = lambda _: None
        # Set for a caller who may not learn the server's own hosts and paths.
        self.is_discreet = False
        self.stopping = threading.Event()
        self.left_out: list[LeftOut] = []
        self.notes: list[str] = []
        # Cleared when asking again might give a better answer.
        self.may_be_cached = True
        # Of the set-up. If nothing is left to answer from, this is the cause.
        self.fault: SetupError | None = None

    def check(self) -> None:
        if self.stopping.is_set():
            raise Stopped

    def emit(self, event: Event) -> None:
        self.check()
        self.listener(event)

    def allowance(self, seconds: float | None) -> Allowance:
        return Allowance(seconds, self)

    def worded(self, error: TidemillError) -> str:
        if self.is_discreet and isinstance(error, SetupError):
            log.warning("%s", error)
            return _WITHHELD
        return printable(redact(str(error)))

    def leave_out(self, name: bytes, cause: Problem | InputError | SetupError) -> None:
        if isinstance(cause, SetupError):
            self.fault, cause = cause, Problem("unavailable", self.worded(cause))
        problem = cause.problem if isinstance(cause, InputError) else Problem(cause.code, cause.message)
        source = printable(name)
        self.may_be_cached = False
        self.left_out.append(LeftOut(source, problem.code, problem.message))
        self.emit(Status("left_out", f"{source}: {problem.message}", source, problem))

    def nothing_left(self) -> TidemillError:
        if self.fault:
            return self.fault
        first = self.left_out[0]
        return InputError("no_input", f"No input could be used. {first.source}: {first.message}")
