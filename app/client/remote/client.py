"""`Tidemill`'s methods for submitting and reading, over HTTP."""

import functools
import glob
import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, NoReturn, Self
from urllib.parse import quote

from tidemill.client.remote.connection import Connection, exported, row_of
from tidemill.client.remote.export import RemoteExport
from tidemill.client.remote.job import RemoteJob
from tidemill.client.remote.live import Listening
from tidemill.client.remote.questions import RemoteAsking
from tidemill.client.remote.relations import Relating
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
from tidemill.errors import NotFound, UsageError
from tidemill.exports import Export, Selection
from tidemill.jobs.defaults import Defaults, Patterns
from tidemill.jobs.progress import Progress
from tidemill.pipeline.queues import Worker
from tidemill.settings import Settings
from tidemill.sources.fetch import UPLOAD, is_url
from tidemill.sources.listing import Listing
from tidemill.sources.manifest import Entries
from tidemill.sources.walk import resolve
from tidemill.store.columns import as_json_values, meta_of, printable
from tidemill.store.queries.rows import Row

if TYPE_CHECKING:
    from tidemill.generation.catalog import Listed
    from tidemill.jobs.job import Watcher
    from tidemill.reuse.duplicates.groups import Group
    from tidemill.search.hits import Hit

Source = str | os.PathLike[str]


class Remote(Relating, RemoteAsking, Listening):
    """Arguments overrule TIDEMILL_SERVER_URL and TIDEMILL_API_KEY. The key decides the tenant."""

    def __init__(self, url: str | None = None, key: str | None = None) -> None:
        self.settings = Settings.load(server_url=url, api_key=key)
        self._connection = Connection(self.settings.server_url, self.settings.api_key)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._connection.close()

    @functools.cached_property
    def tenant(self) -> str:
        return self._connection.get("/session", Identity).tenant

    def ingest(
        self,
        *sources: Source,
        listed: Iterable[Source] = (),
        steps: Sequence[str] | None = None,
        models: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        manifest: Entries | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
        limit: int | None = None,
        max_failures: int | str | None = None,
        found_in: Sequence[Source] = (),
        passwords: Sequence[str] = (),
        force: bool = False,
        priority: int | None = None,
        detach: bool = False,
        on_progress: "Watcher | None" = None,
        webhook: Webhook | None = None,
    ) -> RemoteJob:
        """Paths are this machine's, and the files that the server lacks are sent. It fetches URLs itself."""
        from tidemill.client.remote.uploads import Sender

        defaults = Defaults(self.settings)
        work, tolerated = (
            defaults.work(steps, models, params, runs_here=False),
            defaults.max_failures(max_failures),
        )
        passwords = [passwords] if isinstance(passwords, str) else passwords
        listing = Listing(sources, listed, manifest, defaults.selection(include, exclude), limit, found_in)
        # Listed in full first, so that nothing is sent for a job that is too large.
        found = list(islice(listing.found(self._own_folders(), lists_objects=False), MOST_SOURCES + 1))
        if len(found) > MOST_SOURCES:
            raise UsageError(f"A job on a server has at most {MOST_SOURCES:,} sources. Ingest it in parts.")
        if (limit or (listing.selection and not found_in)) and any(
            one.name.startswith(b"s3://") for one in found
        ):
            raise UsageError(
                "A server lists s3:// whole. Run it there, or leave out the limit and the patterns."
            )
        sender = Sender(self._connection, passwords)
        sender.send({one.name: one for one in found if not is_url(one.name)}.values())
        asked = Submission(
            urls=[Link(printable(one.name), meta_of(one.meta)) for one in found if is_url(one.name)],
            uploads=sender.uploads,
            unsent=sender.unsent,
            steps=work.steps,
            models=work.models,
            params=work.params,
            meta=as_json_values(defaults.meta(meta)),
            priority=defaults.priority(priority),
            force=force,
            webhook=webhook,
            max_failures=tolerated,
        )
        progress = self._connection.post("/jobs", Progress, asked, {"Idempotency-Key": secrets.token_hex(16)})
        if on_progress:
            on_progress(progress)
        return RemoteJob(self._connection, progress.job)

    def watch(self, *sources: Source, settle_seconds: float = 2, **options: Any) -> Iterator[RemoteJob]:
        from tidemill.sources.polling import settled_files

        selection = Defaults(self.settings).selection(options.get("include"), options.get("exclude"))
        roots = [resolve(one) for one in sources]
        for names in settled_files(roots, self._own_folders(), settle_seconds, selection):
            yield self.ingest(listed=map(os.fsdecode, names), found_in=sources, **options)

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

    def export(
        self,
        job: int | None = None,
        *,
        chunks: bool = False,
        since: str | None = None,
        vectors: bool = False,
        unique: bool = False,
    ) -> Export:
        return RemoteExport(self._connection, Selection(job, chunks, since, vectors, unique))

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

    def search(
        self,
        query: str = "",
        *,
        like: Source | None = None,
        limit: int = 10,
        kind: str | Sequence[str] | None = None,
        job: int | None = None,
        path: Source | None = None,
        label: str | None = None,
        entity: str | Sequence[str] | None = None,
        since: date | None = None,
        until: date | None = None,
        meta: Mapping[str, Any] | None = None,
    ) -> "list[Hit]":
        """A `path` that exists here means what was uploaded from it."""
        from tidemill.search.hits import Hit

        if path and next(glob.iglob(os.path.expanduser(path)), None) and not os.fspath(path).startswith("*"):
            path = _as_uploaded(printable(resolve(path)))
        options: dict[str, Any] = {
            "q": query,
            "limit": limit,
            "kind": kind.split(",") if isinstance(kind, str) else kind,
            "job": job,
            "path": path and os.fspath(path),
            "label": label,
            "entity": [entity] if isinstance(entity, str) else list(entity or ()),
            "since": _moment(since),
            "until": _moment(until),
            "meta": [
                f"{key}={str(value).lower() if isinstance(value, bool) else value}"
                for key, value in (meta or {}).items()
            ],
        }
        if like and os.path.isfile(like):
            with open(like, "rb") as file:
                return self._connection.post(
                    "/search", list[Hit], file, name=os.path.basename(like), **options
                )
        return self._connection.get("/search", list[Hit], like=like and os.fspath(like), **options)

    def duplicates(self) -> "list[Group]":
        from tidemill.reuse.duplicates.groups import Group

        return self._connection.get("/duplicates", list[Group])

    def models(self, *, prefer: str = "quality", check: bool = False) -> "list[Listed]":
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

    def _own_folders(self) -> list[Any]:
        return [self.settings.home, self.settings.cache]


def _as_uploaded(pattern: str) -> str:
    """Matches the sources that were uploaded from there, whatever their bytes."""
    return f"{UPLOAD.decode()}{'?' * 16}{pattern}"


def _moment(moment: date | None) -> str | None:
    return (moment.astimezone() if isinstance(moment, datetime) else moment).isoformat() if moment else None
