"""The client for a home on this machine. The command line and the HTTP API are other faces of it.

What only some methods need is imported in them, so that a command starts quickly.
"""

import functools
import os
import threading
from collections.abc import Generator, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypedDict, Unpack, cast

from tidemill.client.interface import Client, ExportOptions, Preference, SearchOptions, checked
from tidemill.errors import NotFound, UsageError
from tidemill.exports import Export, Selection
from tidemill.jobs import schedules
from tidemill.jobs.defaults import absolute_models
from tidemill.jobs.feeder import retry
from tidemill.jobs.ingest import forecast, ingest, watch
from tidemill.jobs.ingest_options import ForecastOptions, Ingest, IngestOptions, WatchOptions
from tidemill.jobs.job import Job
from tidemill.jobs.producer import Producer
from tidemill.jobs.progress import Progress
from tidemill.jobs.schedules import Schedule
from tidemill.jobs.status import latest_jobs, oldest_running
from tidemill.models import cache
from tidemill.pipeline.queues import Worker, live_workers
from tidemill.pipeline.state import watches
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.watches import Watch
from tidemill.settings import Settings
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.listing import Source
from tidemill.sources.walk import resolve
from tidemill.store import artifacts
from tidemill.store.blobs.storage import own_folders
from tidemill.store.purge import purge_artifacts
from tidemill.store.queries import keys, pages
from tidemill.store.queries.job_items import find_job
from tidemill.store.queries.keys import Key
from tidemill.store.queries.records import source_named
from tidemill.store.queries.repeats import Repeat, repeats
from tidemill.store.queries.rows import Row, records, rows_of_sources
from tidemill.store.store import Store
from tidemill.store.switches import keeps_indexes

if TYPE_CHECKING:
    from tidemill.asking.inputs import Given
    from tidemill.asking.inquiry import Inquiry
    from tidemill.asking.messages import Event, Question
    from tidemill.asking.resources import Resources
    from tidemill.datatypes.http_messages import Cleared, Submission
    from tidemill.generation.catalog import Listed
    from tidemill.jobs.forecast import Forecast
    from tidemill.jobs.http_submission import Toll
    from tidemill.jobs.reindex import Reindex
    from tidemill.reuse.duplicates.groups import Group
    from tidemill.search.entities import Entity
    from tidemill.search.hits import Hit
    from tidemill.search.searcher import Searcher
    from tidemill.sources.uploads import Spool
    from tidemill.upkeep.check import Finding
    from tidemill.upkeep.corrections import Correction

_opening = threading.Lock()


class HomeOptions(TypedDict, total=False):
    database_url: str | None
    broker_url: str | None
    storage_url: str | None
    config: Source | None
    tenant: str


class Tidemill(Client):
    """Arguments overrule the TIDEMILL_* variables. Workers that it starts stay until it is closed."""

    def __init__(self, home: Source | None = None, **options: Unpack[HomeOptions]) -> None:
        self.tenant = checked(options, HomeOptions).pop("tenant", "default")
        config = options.pop("config", None)
        self.settings = Settings.load(
            home=home and os.fspath(home), config=config and os.fspath(config), **options
        )
        cache.follow(self.settings)
        self.store = Store(self.settings)
        self._producer = Producer(self.store)
        # A fork must not talk to its parent's subprocesses.
        self._resources_by_process: dict[int, Resources] = {}

    def close(self) -> None:
        if resources := self._resources_by_process.get(os.getpid()):
            resources.close()
        self._producer.close()
        self.store.close()

    def for_tenant(self, tenant: str) -> Self:
        """A client that shares this one's connections, workers and models. Close only the first."""
        other = object.__new__(type(self))
        other.__dict__ = self.__dict__ | {"tenant": tenant, "_searcher": self._searcher}
        return other

    def store_name(self) -> str:
        """Tells these records from those of any other store or tenant."""
        with self.store.read() as tx:
            return f"{tx.counter('store_id')} {self.tenant}"

    # Ingesting

    def ingest(self, *sources: Source, **options: Unpack[IngestOptions]) -> Job:
        """Submit files, folders, globs and URLs. Returns once each has its item; then call `Job.wait`.

        One that does not exist is an error. The settings file's `[ingest]` fills in what is left open.
        """
        return ingest(self._producer, self.tenant, sources, checked(options, IngestOptions))

    def forecast(self, *sources: Source, **options: Unpack[ForecastOptions]) -> "Forecast":
        """What `ingest` would compute and reuse, and about how long it would take. Stores nothing."""
        asked = Ingest(self.settings, sources, cast(IngestOptions, checked(options, ForecastOptions)))
        return forecast(self.store, self.tenant, asked)

    def watch(
        self, *sources: Source, settle_seconds: float = 2, **options: Unpack[WatchOptions]
    ) -> Iterator[Job]:
        """Follow folders for ever. Yields a job for the files there, then one for each set of changes.

        A file is taken once it has stood still for `settle_seconds`.
        """
        return watch(self._producer, self.tenant, sources, settle_seconds, checked(options, WatchOptions))

    def watches(self) -> list[Watch]:
        """The folders, globs and prefixes in which `reindex` looks for new files."""
        with self.store.read() as tx:
            return watches.listing(tx, self.tenant)

    def unwatch(self, source: Source) -> None:
        """Look for no more new files in this folder, or in watched ones within it. Their records stay."""
        with self.store.write() as tx:
            if not watches.stop_watching(tx, self.tenant, [resolve(source, must_exist=False)]):
                raise UsageError(
                    f"{os.fspath(source)} is not watched. `tidemill watches` lists the folders that are."
                )

    def reindex(
        self,
        *sources: Source,
        models: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
    ) -> "Reindex":
        """Find what is stale under `sources`, or anywhere, with `models` and `params` in place of the old.

        Nothing changes until its `start` is called.
        """
        from tidemill.jobs.reindex import Reindex
        from tidemill.jobs.staleness import Survey

        scope = [resolve(source, must_exist=False) for source in sources]
        overrides = JobSpec(models=absolute_models(models), params=dict(params or {}))
        survey = Survey(self.store, self.tenant, scope, own_folders(self.settings), overrides)
        return Reindex(self._producer, self.tenant, survey)

    def schedule(self, source: Source, every_seconds: float | None) -> None:
        """Have `tidemill beat` reindex an ingested folder at this interval or, with None, no more."""
        name = resolve(source, must_exist=False)
        with self.store.write() as tx:
            if every_seconds is None:
                schedules.unregister(tx, self.tenant, name)
            else:
                schedules.register(tx, self.tenant, name, every_seconds)

    def schedules(self) -> list[Schedule]:
        with self.store.read() as tx:
            return schedules.listing(tx, self.tenant)

    def accept(
        self, asked: "Submission", spool: "Spool", *, key: str | None = None, toll: "Toll" = lambda: None
    ) -> tuple[Job, bool]:
        """Submit for a caller over HTTP: detached, whole or not at all, and only what the operator allows.

        Also returns whether an earlier request with the idempotency `key` made the job.
        """
        from tidemill.jobs.http_submission import Acceptance

        accepted = Acceptance(self.store, self.tenant, asked, spool, key, toll).run(self._producer)
        return Job(self._producer, self.tenant, accepted.job_id), accepted.is_replay

    # Jobs

    def job(self, job_id: int) -> Job:
        with self.store.read() as tx:
            return Job(self._producer, self.tenant, find_job(tx, self.tenant, job_id).id)

    def jobs(self, limit: int = 20) -> list[Progress]:
        """Every unfinished job and the latest `limit`, oldest first."""
        with self.store.read() as tx:
            return latest_jobs(tx, self.tenant, limit)

    def workers(self) -> list[Worker]:
        with self.store.read() as tx:
            return live_workers(tx)

    def ensure_workers(self) -> None:
        """Start workers if some running job, of any tenant, has none. They stay until this is closed."""
        with self.store.read() as tx:
            running = oldest_running(tx)
        for job_id in running:
            self._producer.ensure_workers(job_id)

    def retry(self, job_id: int, *, code: str | None = None, detach: bool = False) -> int:
        """Run a job's failed items again, or just those with the error `code`. Returns how many."""
        return retry(self._producer, self.job(job_id), code, detach)

    def accept_retry(self, job_id: int, *, code: str | None = None) -> int:
        """Retry for a caller over HTTP: detached, and within what the operator allows now."""
        from tidemill.jobs.http_submission import renew_policy

        job, policy = self.job(job_id), AccessPolicy.of(self.settings)
        renew_policy(self.store, job.id, policy)
        return retry(self._producer, job, code, True, policy)

    # Results

    def results(self, *, vectors: bool = False, unique: bool = False) -> Iterator[Row]:
        """The record of each source. With `unique`, only one of any exact or verified copies."""
        if unique:
            self._verify_copies()
        return records(self.store, self.tenant, vectors=vectors, unique=unique)

    def result(self, source: Source, *, vectors: bool = False) -> Row:
        """The record of one source, named as it was ingested or as rows show it."""
        for row in rows_of_sources(self.store, self._source_ids(source), vectors=vectors):
            return row
        raise NotFound(f"{os.fspath(source)} has not been ingested here.")

    def export(self, job: int | None = None, **options: Unpack[ExportOptions]) -> Export:
        """Rows or chunks: of a job, of every source, or of those that changed `since` an export's cursor."""
        from tidemill.exports.stored import StoredExport

        selection = Selection(None if job is None else self.job(job).id, **checked(options, ExportOptions))
        selection.check()
        if selection.unique:
            self._verify_copies()
        return StoredExport(self.store, self.tenant, selection)

    def item(self, item_id: int, *, vectors: bool = False) -> pages.Item:
        return pages.one(self.store, self.tenant, item_id, vectors=vectors)

    def items(self, *, job: int | None = None, source: Source | None = None, **paging: Any) -> pages.Page:
        """A page of a job's items or of the records. `paging` is as `store.pages.page` takes it."""
        job = None if job is None else self.job(job).id
        if source is None:
            return pages.page(self.store, self.tenant, job=job, **paging)
        for source_id in self._source_ids(source):
            return pages.page(self.store, self.tenant, job=job, source_id=source_id, **paging)
        return pages.Page([], None)

    def known(self, hashes: Iterable[str]) -> set[str]:
        """Those of these SHA-256 hashes whose bytes this tenant has ingested or uploaded."""
        from tidemill.sources.uploads import known

        with self.store.read() as tx:
            return {one.hex() for one in known(tx, self.tenant, [bytes.fromhex(one) for one in hashes])}

    def has_artifact(self, key: str) -> bool:
        """Whether one of this tenant's items has it."""
        with self.store.read() as tx:
            return pages.has_artifact(tx, self.tenant, key)

    def artifact(self, key: str) -> bytes:
        """A result's file, such as a thumbnail, by the key in its row."""
        if not self.has_artifact(key):
            raise NotFound(f"There is no artifact {key}. Rows name theirs under the step that made it.")
        return artifacts.use(self.store, key)

    # Searching

    def search(self, query: str = "", **options: Unpack[SearchOptions]) -> "list[Hit]":
        """The sources that best match `query` by words, meaning or looks, or are most `like` a file.

        Any text is just text. With only filters, the latest sources come first. Many threads may search at
        once.
        """
        from tidemill.search.filters import Filters

        given: dict[str, Any] = dict(checked(options, SearchOptions))
        like, limit, kind = given.pop("like", None), given.pop("limit", 10), given.pop("kind", None)
        kinds = kind.split(",") if isinstance(kind, str) else kind or ()
        filters = Filters(kinds, entities=given.pop("entity", None) or (), **given)
        return self._searcher.search(self.tenant, query, like, limit, filters)

    def duplicates(self) -> "list[Group]":
        """The current sources that are exact copies, verified copies or merely similar."""
        from tidemill.reuse.duplicates.groups import groups

        return groups(self.store, self.tenant)

    def entities(
        self, beside: str | Sequence[str] = (), *, type: str | None = None, limit: int = 50
    ) -> "list[Entity]":
        """Those that most sources name, or those that appear together with all of `beside`."""
        from tidemill.search.entities import entities

        with self.store.read() as tx:
            return entities(tx, self.tenant, beside, type, limit)

    def repeated_invoices(self) -> list[Repeat]:
        """Each vendor, date and total that `extract` found in several sources, with its ready schema."""
        with self.store.read() as tx:
            return repeats(tx, self.tenant)

    # Asking

    def ask_stream(self, question: str, *sources: Source, **options: Any) -> "Generator[Event]":
        """As `ask`, in events that end with a `Reply` or a `Failure`. Closing it stops the model."""
        from tidemill.asking.inputs import named
        from tidemill.asking.messages import Question

        asked = Question.of(question, options)
        return self.inquiry(
            asked, named(self.store, self.tenant, sources, own_folders(self.settings))
        ).events()

    def inquiry(self, question: "Question", given: "Given") -> "Inquiry":
        """A question that has been checked, and not yet begun."""
        from tidemill.asking.inquiry import Inquiry

        return Inquiry(self.resources, self.tenant, question, given, self._searcher)

    @property
    def resources(self) -> "Resources":
        """The models and processes that stay warm from one question to the next."""
        from tidemill.asking.resources import Resources

        with _opening:
            if os.getpid() not in self._resources_by_process:
                self._resources_by_process[os.getpid()] = Resources(self.store)
            return self._resources_by_process[os.getpid()]

    def models(self, *, prefer: Preference = "quality", check: bool = False) -> "list[Listed]":
        """The registry. With `check`, each server is sent one tiny request, which holds none of your data."""
        from tidemill.generation.catalog import listing, with_health
        from tidemill.generation.router import Router
        from tidemill.generation.selection import Preferences

        router = Router(self.settings, urgent=True)
        found = listing(router.registry, Preferences(prefer))
        return with_health(router, found) if check else found

    # Correcting and forgetting

    def refuse_duplicate(self, copy: Source, original: Source) -> list[Job]:
        """Keep these apart for good, for this tenant. Wait for the jobs that compute the copy afresh."""
        from tidemill.upkeep.refusals import refuse

        hashes = self.result(copy).sha256, self.result(original).sha256
        job_ids, unused_keys = self._producer.commit(lambda tx: refuse(tx, self.tenant, *hashes))
        purge_artifacts(self.store, unused_keys)
        return [self.job(job_id) for job_id in job_ids]

    def correct(
        self,
        source: Source | int,
        text: str,
        *,
        page: int | None = None,
        start: float | None = None,
        end: float | None = None,
    ) -> list[Job]:
        """Replace the text of a page, or of `start` to `end` seconds, in every source with these bytes.

        `source` may be an item's id. Rows and words change at once; the jobs returned embed the new text.
        """
        from tidemill.datatypes.media_info import Part
        from tidemill.upkeep.corrections import correct, item_named

        if not isinstance(source, int):
            source = item_named(self.store, self.tenant, resolve(source, must_exist=False))
        place = Part(page=1 if page is None and start is None else page, start=start, end=end)
        return [self.job(job_id) for job_id in correct(self._producer, self.tenant, source, place, text)]

    def withdraw_correction(self, correction_id: int) -> list[Job]:
        from tidemill.upkeep.corrections import withdraw

        return [self.job(job_id) for job_id in withdraw(self._producer, self.tenant, correction_id)]

    def corrections(self) -> "Iterator[Correction]":
        """Each with the text that it replaced, so that it serves as a training pair."""
        from tidemill.upkeep.corrections import listing

        return listing(self.store, self.tenant)

    def clear(self, sha256: str, *, reprocess: bool = False) -> "Cleared":
        """Drop a content's results, and those reused from them. With `reprocess`, new jobs compute them."""
        from tidemill.upkeep.clear import clear

        hashed = bytes.fromhex(sha256)
        return self._producer.commit(lambda tx: clear(tx, self.tenant, hashed, reprocess=reprocess))

    def forget(self, *sources: Source) -> int:
        """Remove these sources, or whole folders of them, and all that only they used. Returns how many."""
        from tidemill.sources.names import source_names
        from tidemill.upkeep.forget import forget

        with self.store.read() as tx:
            names = source_names(tx, self.tenant, sources)
        return forget(self.store, self.tenant, names) if names else 0

    # Keys and upkeep

    def create_key(self, name: str = "", *, operator: bool = False) -> tuple[Key, str]:
        """An API key for this tenant, and its secret."""
        with self.store.write() as tx:
            return keys.create(tx, self.tenant, name, operator=operator)

    def revoke_key(self, key_id: int) -> None:
        with self.store.write() as tx:
            keys.revoke(tx, key_id)

    def api_keys(self) -> list[Key]:
        """Those of every tenant."""
        with self.store.read() as tx:
            return keys.listing(tx)

    def check(self, *, repair: bool = False) -> "list[Finding]":
        """What is wrong with rows, artifacts and indexes. With `repair`, it is mended or queued again."""
        from tidemill.upkeep.check import check

        return check(self.store, repair=repair)

    def keeps_indexes(self) -> bool:
        with self.store.read() as tx:
            return keeps_indexes(tx)

    def set_indexes(self, on: bool) -> None:
        """Build the search indexes from the stored results, or drop them and keep none. For every tenant."""
        from tidemill.search.index.switches import set_indexes

        set_indexes(self.store, on)

    def backup(self, folder: Source) -> None:
        """Copy everything as of one instant into a new folder, while jobs run."""
        from tidemill.upkeep.backup import back_up

        back_up(self.store, Path(folder))

    def restore(self, folder: Source) -> None:
        """Fill this empty home or database from a backup."""
        from tidemill.upkeep.backup import restore

        restore(Path(folder), self.store)

    @functools.cached_property
    def _searcher(self) -> "Searcher":
        from tidemill.search.searcher import Searcher

        return Searcher(self.store)

    def _verify_copies(self) -> None:
        from tidemill.reuse.duplicates.verified import verify_all

        verify_all(self.store, self.tenant)

    def _source_ids(self, source: Source) -> list[int]:
        """Its own, or none."""
        with self.store.read() as tx:
            found = source_named(tx, self.tenant, resolve(source, must_exist=False))
        return [found.id] if found else []
