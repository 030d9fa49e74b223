"""A job on a server. It has the methods of `Job`, and is always detached."""

import time
from collections.abc import Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

from msgspec.structs import replace

from tidemill.client.http.connection import Connection, exported, row_of
from tidemill.datatypes.http_messages import Count
from tidemill.errors import Outage, SetupError
from tidemill.jobs.progress import Progress
from tidemill.pipeline.timings import Timing
from tidemill.store.queries.rows import Row

if TYPE_CHECKING:
    from tidemill.jobs.job import Watcher

_FIRST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class RemoteJob:
    def __init__(self, connection: Connection, job_id: int) -> None:
        self.id = job_id
        self._connection, self._path = connection, f"/jobs/{job_id}"

    def __repr__(self) -> str:
        return f"<Job {self.id} at {self._connection.url}>"

    def progress(self) -> Progress:
        return self._connection.get(self._path, Progress)

    def wait(self, timeout: float | None = None, on_progress: "Watcher | None" = None) -> Progress:
        """Until every item has ended, through any restart of the server. Raises `TimeoutError`."""
        deadline = time.monotonic() + (float("inf") if timeout is None else timeout)
        last, pause = self.progress(), _FIRST_PAUSE
        while True:
            if on_progress:
                on_progress(last)
            if last.state == "paused":
                raise SetupError(f"Job {self.id} was paused on the server's machine. Go on with it there.")
            if last.state != "running":
                return last
            if time.monotonic() > deadline:
                raise TimeoutError(f"Job {self.id} has not finished after {timeout} s.")
            time.sleep(pause := min(1.3 * pause, _LONGEST_PAUSE))
            try:
                last = self.progress()
            except Outage as outage:
                last = replace(last, waiting=str(outage))

    def results(
        self, *, vectors: bool = False, status: str | None = None, unique: bool = False
    ) -> Iterator[Row]:
        if unique or not status:
            rows = exported(self._connection, job=self.id, vectors=vectors, unique=unique)
            yield from (row for row in rows if status in (None, row.status))
            return
        after: int | None = 0
        while after is not None:
            query = {"status": status, "vectors": vectors, "after": after}
            page = self._connection.get(f"{self._path}/items", dict[str, Any], **query)
            yield from map(row_of, page["items"])
            after = page["next"]

    def error_counts(self, status: str = "failed") -> dict[str, int]:
        return self._connection.get(f"{self._path}/errors", dict[str, int], status=status)

    def timings(self) -> list[Timing]:
        return self._connection.get(f"{self._path}/timings", list[Timing])

    def cancel(self) -> int:
        return self._connection.post(f"{self._path}/cancel", Count).count

    def detach(self) -> None:
        """It is already."""

    def as_attended(self, progress: Progress) -> Progress:
        return progress

    def paused_if_interrupted(self) -> AbstractContextManager[None]:
        """The server goes on with it."""
        return nullcontext()
