"""The client for `async` code. Whatever would block the loop runs in a thread, connecting included."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from itertools import islice
from typing import TYPE_CHECKING, Any, Self, TypeVar, Unpack

from tidemill.errors import Outage

if TYPE_CHECKING:
    from tidemill.asking.messages import Reply
    from tidemill.client.interface import SearchOptions
    from tidemill.client.local import HomeOptions, Tidemill
    from tidemill.jobs.ingest_options import IngestOptions
    from tidemill.jobs.job import Job
    from tidemill.jobs.progress import Progress
    from tidemill.search.hits import Hit
    from tidemill.sources.listing import Source
    from tidemill.store.queries.rows import Row

T = TypeVar("T")

_POLL_SECONDS = 0.1
_ROWS_AT_ONCE = 100


class AsyncTidemill:
    """Takes the arguments of `Tidemill`, as each method takes those of its namesake."""

    def __init__(self, home: "Source | None" = None, **options: "Unpack[HomeOptions]") -> None:
        self._home, self._options = home, options
        self._client: Tidemill | None = None
        self._opening = threading.Lock()

    async def __aenter__(self) -> Self:
        await self.call(lambda _: None)
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    async def call(self, use: Callable[["Tidemill"], T]) -> T:
        """For the rest of the client: `await mill.call(lambda mill: mill.forget(path))`."""
        return await asyncio.to_thread(lambda: use(self._opened()))

    async def close(self) -> None:
        if self._client:
            await asyncio.to_thread(self._client.close)

    async def ingest(self, *sources: "Source", **options: "Unpack[IngestOptions]") -> "AsyncJob":
        return AsyncJob(await self.call(lambda mill: mill.ingest(*sources, **options)))

    async def job(self, job_id: int) -> "AsyncJob":
        return AsyncJob(await self.call(lambda mill: mill.job(job_id)))

    async def result(self, source: "Source", *, vectors: bool = False) -> "Row":
        return await self.call(lambda mill: mill.result(source, vectors=vectors))

    def results(self, *, vectors: bool = False, unique: bool = False) -> AsyncIterator["Row"]:
        return _in_thread(lambda: self._opened().results(vectors=vectors, unique=unique))

    async def search(self, query: str = "", **options: "Unpack[SearchOptions]") -> "list[Hit]":
        return await self.call(lambda mill: mill.search(query, **options))

    async def ask(self, question: str, *sources: "Source", **options: Any) -> "Reply":
        return await self.call(lambda mill: mill.ask(question, *sources, **options))

    def _opened(self) -> "Tidemill":
        with self._opening:
            if self._client is None:
                from tidemill.client.local import Tidemill

                self._client = Tidemill(self._home, **self._options)
            return self._client


class AsyncJob:
    def __init__(self, job: "Job") -> None:
        self.id, self._job = job.id, job

    def __repr__(self) -> str:
        return f"<AsyncJob {self.id}>"

    async def progress(self) -> "Progress":
        return await asyncio.to_thread(self._job.progress)

    async def wait(self, timeout: float | None = None) -> "Progress":
        """As `Job.wait`. It holds no thread between its looks, and cancelling it leaves the job running."""
        async with asyncio.timeout(timeout):
            while (progress := await asyncio.to_thread(self._look)).state in ("running", "paused"):
                await asyncio.sleep(_POLL_SECONDS)
        return progress

    def results(
        self, *, vectors: bool = False, status: str | None = None, unique: bool = False
    ) -> AsyncIterator["Row"]:
        return _in_thread(lambda: self._job.results(vectors=vectors, status=status, unique=unique))

    async def cancel(self) -> int:
        return await asyncio.to_thread(self._job.cancel)

    def _look(self) -> "Progress":
        progress = self._job.progress()
        with suppress(Outage):
            progress = self._job.see_to(progress)
        return progress


async def _in_thread(make: Callable[[], Iterable[T]]) -> AsyncIterator[T]:
    values = await asyncio.to_thread(lambda: iter(make()))
    while some := await asyncio.to_thread(lambda: list(islice(values, _ROWS_AT_ONCE))):
        for value in some:
            yield value
