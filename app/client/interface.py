"""What `Tidemill` and `Remote` both offer. mypy holds each to it, and `Tidemill` documents the methods."""

from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import date
from typing import TYPE_CHECKING, Any, Literal, Protocol, Self, TypedDict, TypeVar, Unpack

from tidemill.exports import Export
from tidemill.jobs.ingest_options import ForecastOptions, IngestOptions, WatchOptions
from tidemill.jobs.progress import Progress
from tidemill.pipeline.queues import Worker
from tidemill.pipeline.timings import Timing
from tidemill.settings import Settings
from tidemill.sources.listing import Source
from tidemill.store.queries.repeats import Repeat
from tidemill.store.queries.rows import Row

if TYPE_CHECKING:
    from tidemill.asking.messages import Event, Reply
    from tidemill.datatypes.http_messages import Cleared
    from tidemill.generation.catalog import Listed
    from tidemill.jobs.forecast import Forecast
    from tidemill.jobs.job import Watcher
    from tidemill.pipeline.state.watches import Watch
    from tidemill.reuse.duplicates.groups import Group
    from tidemill.search.entities import Entity
    from tidemill.search.hits import Hit

Options = TypeVar("Options", bound=Mapping[str, object])
Preference = Literal["quality", "speed", "cost"]


class ExportOptions(TypedDict, total=False):
    chunks: bool
    # The cursor of an earlier export, or "start".
    since: str | None
    vectors: bool
    unique: bool


class SearchOptions(TypedDict, total=False):
    like: Source | None
    limit: int
    kind: str | Sequence[str] | None
    job: int | None
    path: Source | None
    label: str | None
    entity: str | Sequence[str] | None
    # Of the time that a source was ingested.
    since: date | None
    until: date | None
    meta: Mapping[str, Any] | None


def checked(options: Options, declared: type) -> Options:
    """Python itself lets any keyword into `**options`, whatever its TypedDict declares."""
    if unknown := options.keys() - declared.__annotations__:
        known = ", ".join(sorted(declared.__annotations__))
        raise TypeError(f"Got an unexpected keyword argument {min(unknown)!r}. Choose from {known}.")
    return options


class AnyJob(Protocol):
    """A `Job` or a `RemoteJob`."""

    id: int

    def progress(self) -> Progress: ...
    def wait(self, timeout: float | None = None, on_progress: "Watcher | None" = None) -> Progress: ...
    def results(
        self, *, vectors: bool = False, status: str | None = None, unique: bool = False
    ) -> Iterator[Row]: ...
    def error_counts(self, status: str = "failed") -> dict[str, int]: ...
    def timings(self) -> list[Timing]: ...
    def cancel(self) -> int: ...
    def detach(self) -> None: ...
    def as_attended(self, progress: Progress) -> Progress: ...
    def paused_if_interrupted(self) -> AbstractContextManager[None]: ...


class Client(Protocol):
    settings: Settings

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None: ...
    def store_name(self) -> str: ...

    def ingest(self, *sources: Source, **options: Unpack[IngestOptions]) -> AnyJob: ...
    def forecast(self, *sources: Source, **options: Unpack[ForecastOptions]) -> "Forecast": ...
    def watch(
        self, *sources: Source, settle_seconds: float = 2, **options: Unpack[WatchOptions]
    ) -> Iterator[AnyJob]: ...
    def watches(self) -> "list[Watch]": ...

    def job(self, job_id: int) -> AnyJob: ...
    def jobs(self, limit: int = 20) -> list[Progress]: ...
    def workers(self) -> list[Worker]: ...
    def retry(self, job_id: int, *, code: str | None = None, detach: bool = False) -> int: ...

    def results(self, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]: ...
    def result(self, source: Source, *, vectors: bool = False) -> Row: ...
    def export(self, job: int | None = None, **options: Unpack[ExportOptions]) -> Export: ...
    def artifact(self, key: str) -> bytes: ...
    def known(self, hashes: Iterable[str]) -> set[str]: ...
    def clear(self, sha256: str, *, reprocess: bool = False) -> "Cleared": ...
    def forget(self, *sources: Source) -> int: ...

    def search(self, query: str = "", **options: Unpack[SearchOptions]) -> "list[Hit]": ...
    def duplicates(self) -> "list[Group]": ...
    def entities(
        self, beside: str | Sequence[str] = (), *, type: str | None = None, limit: int = 50
    ) -> "list[Entity]": ...
    def repeated_invoices(self) -> list[Repeat]: ...

    def models(self, *, prefer: Preference = "quality", check: bool = False) -> "list[Listed]": ...
    def ask_stream(self, question: str, *sources: Source, **options: Any) -> "Generator[Event]": ...

    def ask(self, question: str, *sources: Source, **options: Any) -> "Reply":
        """Answer from these files, folders and URLs or, with none, from what a search of the store finds.

        `options` are the fields of `Question`. An input that cannot be read is named in `Reply.left_out`.
        """
        from tidemill.asking.messages import reply_among

        return reply_among(self.ask_stream(question, *sources, **options))
