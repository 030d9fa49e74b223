"""The client for a server: each method of `Client`, over HTTP."""

import functools
import glob
import os
import secrets
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, Unpack
from urllib.parse import quote

from tidemill.client.http.connection import Connection, exported, row_of
from tidemill.client.http.export import RemoteExport
from tidemill.client.http.job import RemoteJob
from tidemill.client.http.live import LiveRecording, start_recording
from tidemill.client.interface import Client, ExportOptions, Preference, SearchOptions, checked
from tidemill.datatypes.http_messages import (
    MOST_SOURCES,
    Cleared,
    Clearing,
    Count,
    Forgetting,
    Identity,
    Known,
    Link,
    PreCheck,
    Submission,
    Webhook,
)
from tidemill.datatypes.live_messages import Start
from tidemill.errors import NotFound, UsageError
from tidemill.exports import Export, Selection
from tidemill.jobs.ingest_options import Ingest, IngestOptions, WatchOptions, each_change
from tidemill.jobs.progress import Progress
from tidemill.pipeline.queues import Worker
from tidemill.settings import Settings
from tidemill.sources.fetch import UPLOAD, is_url
from tidemill.sources.listing import Source
from tidemill.sources.walk import resolve
from tidemill.store.blobs.storage import own_folders
from tidemill.store.columns import as_json_values, meta_of, printable
from tidemill.store.queries.repeats import Repeat
from tidemill.store.queries.rows import Row

if TYPE_CHECKING:
    from tidemill.asking.messages import Event
    from tidemill.generation.catalog import Listed
    from tidemill.pipeline.state.watches import Watch
    from tidemill.reuse.duplicates.groups import Group
    from tidemill.search.entities import Entity
    from tidemill.search.hits import Hit


class Remote(Client):
    """Arguments overrule TIDEMILL_SERVER_URL and TIDEMILL_API_KEY. The key decides the tenant."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self.settings = Settings.load(server_url=url, api_key=key)
        self._connection = Connection(self.settings.server_url, self.settings.api_key)

    def close(self) -> None:
        self._connection.close()

    @functools.cached_property
    def tenant(self) -> str:
        return self._connection.get("/session", Identity).tenant

    def store_name(self) -> str:
        return f"{self._connection.url} {self.tenant}"

    def ingest(
        self, *sources: Source, webhook: Webhook | None = None, **options: Unpack[IngestOptions]
    ) -> RemoteJob:
        """Paths are this machine's, and the files that the server lacks are sent. It fetches URLs itself."""
        from tidemill.client.http.uploads import Sender

        asked = Ingest(self.settings, sources, checked(options, IngestOptions), runs_here=False)
        # Listed in full first, so that nothing is sent for a job that is too large.
        found = list(islice(asked.found(), MOST_SOURCES + 1))
        if len(found) > MOST_SOURCES:
            raise UsageError(f"A job on a server has at most {MOST_SOURCES:,} sources. Ingest it in parts.")
        narrows = asked.listing.limit or (asked.listing.selection and not options.get("found_in"))
        if narrows and any(one.name.startswith(b"s3://") for one in found):
            raise UsageError(
                "A server lists s3:// whole. Run it there, or leave out the limit and the patterns."
            )
        sender = Sender(self._connection, asked.passwords)
        sender.send({one.name: one for one in found if not is_url(one.name)}.values())
        submission = Submission(
            urls=[Link(printable(one.name), meta_of(one.meta)) for one in found if is_url(one.name)],
            uploads=sender.uploads,
            unsent=sender.unsent,
            steps=asked.work.steps,
            models=asked.work.models,
            params=asked.work.params,
            meta=as_json_values(asked.meta),
            priority=asked.priority,
            force=asked.force,
            webhook=webhook,
            max_failures=asked.max_failures,
        )
        once = {"Idempotency-Key": secrets.token_hex(16)}
        progress = self._connection.post("/jobs", Progress, submission, once)
        if on_progress := options.get("on_progress"):
            on_progress(progress)
        return RemoteJob(self._connection, progress.job)

    def watch(
        self,
        *sources: Source,
        settle_seconds: float = 2,
        webhook: Webhook | None = None,
        **options: Unpack[WatchOptions],
    ) -> Iterator[RemoteJob]:
        changes = each_change(self.settings, sources, settle_seconds, checked(options, WatchOptions))
        return (self.ingest(webhook=webhook, **changed) for changed in changes)

    def watches(self) -> "list[Watch]":
        """The server's own folders and prefixes. What is uploaded from here makes no watch."""
        from tidemill.pipeline.state.watches import Watch

        return self._connection.get("/watches", list[Watch])

    def forecast(self, *_: Source, **__: Any) -> NoReturn:
        raise UsageError("A server makes no forecast. Leave out --dry-run.")

    def job(self, job_id: int) -> RemoteJob:
        return RemoteJob(self._connection, RemoteJob(self._connection, job_id).progress().job)

    def jobs(self, limit: int = 20) -> list[Progress]:
        return self._connection.get("/jobs", list[Progress], limit=limit)

    def workers(self) -> list[Worker]:
        return self._connection.get("/workers", list[Worker])

    def retry(self, job_id: int, *, code: str | None = None, detach: bool = False) -> int:
        return self._connection.post(f"/jobs/{job_id}/retry", Count, code=code).count

    def results(self, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]:
        return exported(self._connection, vectors=vectors, unique=unique)

    def export(self, job: int | None = None, **options: Unpack[ExportOptions]) -> Export:
        return RemoteExport(self._connection, Selection(job, **checked(options, ExportOptions)))

    def result(self, source: Source, *, vectors: bool = False) -> Row:
        """By the name that rows show, or by the path here that it was last uploaded from."""
        name = printable(resolve(source, must_exist=False))
        for item in self._connection.get("/items", dict[str, Any], source=name, vectors=vectors)["items"]:
            return row_of(item)
        for hit in self._connection.get(
            "/search", list[Any], path=_as_uploaded(glob.escape(name)), limit=1000
        ):
            if hit["source"].endswith(name):
                return row_of(self._connection.get(f"/items/{hit['item']}", dict[str, Any], vectors=vectors))
        raise NotFound(f"{os.fspath(source)} has not been ingested at {self._connection.url}.")

    def artifact(self, key: str) -> bytes:
        return self._connection.read("GET", f"/artifacts/{quote(key.removeprefix('artifacts/'))}", {})

    def search(self, query: str = "", **options: Unpack[SearchOptions]) -> "list[Hit]":
        """A `path` that exists here means what was uploaded from it."""
        from tidemill.search.hits import Hit

        checked(options, SearchOptions)
        like, kind, path = options.pop("like", None), options.get("kind"), options.get("path")
        if path and next(glob.iglob(os.path.expanduser(path)), None) and not os.fspath(path).startswith("*"):
            path = _as_uploaded(printable(resolve(path)))
        entity = options.get("entity")
        asked: dict[str, Any] = {
            **options,
            "q": query,
            "kind": kind.split(",") if isinstance(kind, str) else kind,
            "path": path and os.fspath(path),
            "entity": [entity] if isinstance(entity, str) else list(entity or ()),
            "since": _moment(options.get("since")),
            "until": _moment(options.get("until")),
            "meta": [
                f"{key}={str(value).lower() if isinstance(value, bool) else value}"
                for key, value in (options.get("meta") or {}).items()
            ],
        }
        if like and os.path.isfile(like):
            with open(like, "rb") as file:
                return self._connection.post("/search", list[Hit], file, name=os.path.basename(like), **asked)
        return self._connection.get("/search", list[Hit], like=like and os.fspath(like), **asked)

    def duplicates(self) -> "list[Group]":
        from tidemill.reuse.duplicates.groups import Group

        return self._connection.get("/duplicates", list[Group])

    def entities(
        self, beside: str | Sequence[str] = (), *, type: str | None = None, limit: int = 50
    ) -> "list[Entity]":
        from tidemill.search.entities import Entity

        names = [beside] if isinstance(beside, str) else list(beside)
        return self._connection.get("/entities", list[Entity], beside=names, type=type, limit=limit)

    def repeated_invoices(self) -> list[Repeat]:
        return self._connection.get("/repeated-invoices", list[Repeat])

    def ask_stream(self, question: str, *sources: Source, **options: Any) -> "Generator[Event]":
        """Paths are this machine's, and the files that the server lacks are sent."""
        from tidemill.asking.messages import Question
        from tidemill.client.http.questions import ask

        return ask(self._connection, Question.of(question, options), sources, own_folders(self.settings))

    def models(self, *, prefer: Preference = "quality", check: bool = False) -> "list[Listed]":
        from tidemill.generation.catalog import Listed

        if check:
            raise UsageError("Only the server can check its models. Run `tidemill models --check` there.")
        return self._connection.get("/models", list[Listed], prefer=prefer)

    def known(self, hashes: Iterable[str]) -> set[str]:
        return set(self._connection.post("/precheck", Known, PreCheck(list(hashes))).known)

    def clear(self, sha256: str, *, reprocess: bool = False) -> Cleared:
        return self._connection.post("/cache/clear", Cleared, Clearing(sha256, reprocess))

    def forget(self, *sources: Source) -> int:
        """By the names that rows show, by uploads' own names, or by the paths here that they came from."""
        names = [printable(os.path.expanduser(source)) for source in sources]
        cwd = "" if all(map(os.path.isabs, names)) else printable(os.getcwd())
        return self._connection.post("/forget", Count, Forgetting(names, cwd)).count

    def live(
        self,
        name: str = "",
        *,
        rate: int = 16_000,
        steps: Sequence[str] | None = None,
        models: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> LiveRecording:
        """Start a recording that gives text as it goes, and ends as an item of a job with these steps."""
        options = dict(models or {}), as_json_values(params or {}), as_json_values(meta or {})
        start = Start(rate, name, None if steps is None else list(steps), *options)
        return start_recording(self._connection, self.settings.api_key, start)


def _as_uploaded(pattern: str) -> str:
    """Matches the sources that were uploaded from there, whatever their bytes."""
    return f"{UPLOAD.decode()}{'?' * 16}{pattern}"


def _moment(moment: date | None) -> str | None:
    return (moment.astimezone() if isinstance(moment, datetime) else moment).isoformat() if moment else None
