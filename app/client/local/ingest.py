"""The part of the client that submits sources and keeps them current."""

import os
import secrets
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from tidemill.client.local.base import ClientBase, Source
from tidemill.errors import UsageError
from tidemill.jobs import schedules
from tidemill.jobs.defaults import Defaults, Patterns, Work, absolute_models
from tidemill.jobs.feeder import submit
from tidemill.jobs.job import Job, Watcher
from tidemill.jobs.schedules import Schedule
from tidemill.jobs.submit import Request
from tidemill.pipeline.state import records, watches
from tidemill.pipeline.state.job_spec import JobSpec, mounted_now
from tidemill.pipeline.state.watches import Watch
from tidemill.sources.listing import Listing
from tidemill.sources.manifest import Entries
from tidemill.sources.walk import resolve
from tidemill.steps.route import build_route
from tidemill.store.purge import Storing, until_stored

if TYPE_CHECKING:
    from tidemill.datatypes.http_messages import Submission
    from tidemill.jobs.forecast import Forecast
    from tidemill.jobs.http_submission import Accepted, Toll
    from tidemill.jobs.reindex import Reindex
    from tidemill.sources.uploads import Spool

_HIGHEST_PRIORITY = 1_000_000


class Ingesting(ClientBase):
    def accept(
        self, asked: "Submission", spool: "Spool", *, key: str | None = None, toll: "Toll" = lambda: None
    ) -> tuple[Job, bool]:
        """Submit for a caller over HTTP: detached, whole or not at all, and only what the operator allows.

        Also returns whether an earlier request with the idempotency `key` made the job.
        """
        from tidemill.jobs.http_submission import Acceptance

        acceptance = Acceptance(self._store, self.tenant, asked, spool, key, toll)
        with self._store.read() as tx:
            accepted = acceptance.earlier(tx)
        if accepted is None:

            def attempt(storing: Storing) -> "Accepted":
                acceptance.keep()
                return self._producer.commit(lambda tx: acceptance.commit(tx, storing))

            acceptance.prepare()
            accepted = until_stored(self._store, attempt)
        return Job(self._producer, self.tenant, accepted.job_id), accepted.is_replay

    def ingest(
        self,
        *sources: Source,
        listed: Iterable[Source] = (),
        found_in: Sequence[Source] = (),
        steps: Sequence[str] | None = None,
        models: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        meta: Mapping[str, Any] | None = None,
        manifest: Entries | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
        limit: int | None = None,
        max_failures: int | str | None = None,
        passwords: Sequence[str] = (),
        force: bool = False,
        priority: int | None = None,
        detach: bool = False,
        on_progress: Watcher | None = None,
        _began: int | None = None,
    ) -> Job:
        """Submit files, folders, globs and URLs. Returns once each has its item; then call `Job.wait`.

        One of `sources` that does not exist is an error, while one of `listed` becomes a failed item.
        `found_in` names the folders that `listed` came from, where a reindex will look for new files.
        `manifest` is a JSON Lines file, or its objects. `include` and `exclude` are as in .gitignore.
        `models` is keyed by step, and `params` by `step.param`. With `detach`, the job outlives this process.
        The settings file's `[ingest]` fills in what is left open.
        """
        defaults = Defaults(self.settings)
        if abs(priority := defaults.priority(priority)) > _HIGHEST_PRIORITY:
            raise UsageError(f"The priority must be within {_HIGHEST_PRIORITY:,} of 0.")
        passwords = [passwords] if isinstance(passwords, str) else passwords
        listing = Listing(sources, listed, manifest, defaults.selection(include, exclude), limit, found_in)
        spec = _spec(defaults.work(steps, models, params), listing)
        lines = listing.manifest
        request = Request(
            self.tenant,
            [*listing.names, lines.name] if lines else listing.names,
            spec,
            spec.route(self.settings),
            force,
            priority,
            detach,
            defaults.meta(meta),
            selection=listing.selection,
            limit=limit,
            max_failures=defaults.max_failures(max_failures),
            # What a watched folder gains at one time may well be all bad.
            may_stop=not found_in,
            nonce=secrets.token_bytes(16) if lines and not lines.is_file else b"",
            began=_began,
        )
        job = submit(self._producer, request, listing.found(self.own_folders()), passwords, on_progress)
        if lines:
            self._producer.commit(
                lambda tx: records.remove(
                    tx, lines.mended_lines(tx, self.tenant), "deleted", tx.between_listings()
                )
            )
        return job

    def forecast(
        self,
        *sources: Source,
        listed: Iterable[Source] = (),
        steps: Sequence[str] | None = None,
        models: Mapping[str, str] | None = None,
        params: Mapping[str, Any] | None = None,
        manifest: Entries | None = None,
        include: Patterns = None,
        exclude: Patterns = None,
        limit: int | None = None,
        passwords: Sequence[str] = (),
        force: bool = False,
    ) -> "Forecast":
        """What `ingest` would compute and reuse, and about how long it would take. Stores nothing."""
        from tidemill.jobs.forecast import Forecaster
        from tidemill.system.hardware import core_count

        defaults = Defaults(self.settings)
        listing = Listing(sources, listed, manifest, defaults.selection(include, exclude), limit)
        route = _spec(defaults.work(steps, models, params), listing).route(self.settings)
        passwords = [passwords] if isinstance(passwords, str) else passwords
        forecaster = Forecaster(self._store, self.tenant, core_count(), passwords)
        forecaster.add(route, listing.found(self.own_folders()), force=force)
        return forecaster.forecast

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
        survey = Survey(self._store, self.tenant, scope, self.own_folders(), overrides)
        return Reindex(self._producer, self.tenant, survey)

    def schedule(self, source: Source, every_seconds: float | None) -> None:
        """Have `tidemill beat` reindex an ingested folder at this interval or, with None, no more."""
        name = resolve(source, must_exist=False)
        with self._store.write() as tx:
            if every_seconds is None:
                schedules.unregister(tx, self.tenant, name)
            else:
                schedules.register(tx, self.tenant, name, every_seconds)

    def schedules(self) -> list[Schedule]:
        with self._store.read() as tx:
            return schedules.listing(tx, self.tenant)

    def watches(self) -> "list[Watch]":
        """The folders, globs and prefixes in which `reindex` looks for new files."""
        with self._store.read() as tx:
            return watches.listing(tx, self.tenant)

    def watch(self, *sources: Source, settle_seconds: float = 2, **options: Any) -> Iterator[Job]:
        """Follow folders for ever. Yields a job for the files there, then one for each set of changes.

        A file is taken once it has stood still for `settle_seconds`. `options` are those of `ingest`.
        """
        from tidemill.sources.polling import settled_files

        defaults = Defaults(self.settings)
        build_route(
            *defaults.work(options.get("steps"), options.get("models"), options.get("params")), self.settings
        )
        selection = defaults.selection(options.get("include"), options.get("exclude"))
        roots = [resolve(source) for source in sources]
        # What is forgotten from now on stays so, whatever becomes of its file.
        with self._store.read() as tx:
            began = tx.between_listings()
        for names in settled_files(roots, self.own_folders(), settle_seconds, selection):
            yield self.ingest(listed=map(os.fsdecode, names), found_in=sources, _began=began, **options)


def _spec(work: Work, listing: Listing) -> JobSpec:
    spec = JobSpec(work.steps, absolute_models(work.models), work.params, mounts=mounted_now())
    return spec.within(dict.fromkeys(listing.roots, listing.selection))
