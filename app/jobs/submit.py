"""The producer's side: opens a job, and feeds it its sources a chunk at a time."""

import hashlib
import os
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import msgspec
from sqlalchemy import select

from tidemill.datatypes.outcomes import Outcome
from tidemill.datatypes.route import Route
from tidemill.errors import InputError, SetupError
from tidemill.jobs.control import cancel
from tidemill.monitoring import tracing
from tidemill.pipeline.intake import known_sources
from tidemill.pipeline.leases import dissolve
from tidemill.pipeline.state.early_stop import SAMPLE
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.jobs import drop_unchanged, finish_if_whole, set_state, stop_if_hopeless
from tidemill.pipeline.state.recipes import save_route
from tidemill.pipeline.state.watches import watch_roots
from tidemill.sources.access_policy import AccessPolicy
from tidemill.sources.fetch import file_chunks, is_url, keep, read_steadily
from tidemill.sources.found import Found
from tidemill.sources.pinned_files import permitted
from tidemill.sources.selection import Selection
from tidemill.sources.stamps import UNLOCKED
from tidemill.store.columns import joined_changes, meta_column, printable
from tidemill.store.database import Transaction
from tidemill.store.queries.deletions import forgotten_since, with_containers
from tidemill.store.queries.records import source_key
from tidemill.store.queries.routes import load_route
from tidemill.store.schema.core import batches, jobs, results
from tidemill.store.store import Store
from tidemill.system.processes import has_ended, process_name, this_machine

_CHUNK_SOURCES = 1000
_CHUNK_BYTES = 1 << 30
_CHUNK_SECONDS = 1.0
_UPLOAD_THREADS = 8


@dataclass(frozen=True)
class Request:
    tenant: str
    sources: Sequence[bytes]
    spec: JobSpec
    route: Route
    force: bool = False
    priority: int = 0
    detach: bool = False
    meta: Mapping[str, Any] = field(default_factory=dict)
    staged: bool = False
    selection: Selection = field(default_factory=Selection)
    limit: int | None = None
    max_failures: str | None = None
    # Whether it stops early if nearly everything fails.
    may_stop: bool = False
    # Set if its sources come as a stream, which no earlier request is known to have had.
    nonce: bytes = b""
    # Whether it only computes again what an earlier job did.
    repeats: bool = False
    # When its sources began to be listed, if that was before it was made, as `Transaction.between_listings`.
    began: int | None = None
    # Taken here, in the caller's own span and outside any transaction.
    trace: str | None = field(default_factory=tracing.submission_context)

    def key(self) -> bytes:
        machine = this_machine().partition(":")[0]
        asked = (
            self.tenant,
            machine,
            self.sources,
            self.route,
            self.force,
            meta_column(self.meta),
            self.staged,
        )
        narrowed = self.selection, self.limit, self.nonce
        return hashlib.sha256(msgspec.json.encode((asked, narrowed), order="sorted")).digest()

    def with_meta(self, found: Iterable[Found]) -> Iterable[Found]:
        """Each with the job's metadata beneath its own."""
        meta = meta_column(self.meta)
        return (one._replace(meta=joined_changes(meta, one.meta)) for one in found) if meta else found

    def description(self) -> str:
        more = f" and {len(self.sources) - 1:,} more" if len(self.sources) > 1 else ""
        named = printable(self.sources[0]) + more if self.sources else ""
        return f"reindex {named}".strip() if self.staged else named


def open_job(tx: Transaction, request: Request) -> int:
    """A new job, or the unfinished one that the same request left behind."""
    ownership = {
        "priority": request.priority,
        "detached": request.detach,
        "producer": process_name(),
        "submitted": False,
        "trace": request.trace,
        "max_failures": request.max_failures,
        "began": request.began or tx.between_listings(),
        "order": request.spec.as_column(),
    }
    # So that no job that begins later has the same place among the listings.
    tx.next_listing()
    key = request.key()
    left = next(filter(_is_left_behind, _unfinished_jobs_of(tx, request, key)), None)
    if left:
        is_detached = left.state == "running" and left.detached
        later = select(jobs.c.id).where(jobs.c.id > left.id, jobs.c.tenant == left.tenant).limit(1)
        if not (left.total and tx.first(later)):
            tx.update(jobs, [ownership | {"detached": request.detach or is_detached, "id": left.id}])
            set_state(tx, left.id, "running")
            # Its sources are listed again.
            drop_unchanged(tx, left.id)
            _watch(tx, left.id, request)
            _try_faults_again(tx)
            return int(left.id)
        # A later job may have listed the same sources, and its outputs would stand before those of this one.
        if not is_detached:
            cancel(tx, left.id)
    [job_id] = tx.new_ids(jobs, 1)
    identity = {"id": job_id, "tenant": request.tenant, "key": key, "description": request.description()}
    # An id is drawn, so that the mark is above zero even in an empty home.
    stale_through = (left.stale_through if left else tx.new_ids(results, 1)[0]) if request.force else 0
    start = {"state": "running", "stale_through": stale_through, "created_at": tx.now}
    start |= {"staged": request.staged, "repeats": request.repeats, "meta": meta_column(request.meta)}
    start["sample_after"] = SAMPLE if request.may_stop else None
    tx.insert(jobs, [identity | start | ownership])
    save_route(tx, job_id, request.route)
    _watch(tx, job_id, request)
    _try_faults_again(tx)
    return job_id


def _unfinished_jobs_of(tx: Transaction, request: Request, key: bytes) -> Iterator[Any]:
    """Newest first. One from before an upgrade has the key that the request had then."""
    unfinished = select(jobs).where(jobs.c.state.in_(("running", "paused"))).order_by(jobs.c.id.desc())
    yield from tx.rows(unfinished.filter_by(key=key))
    for job in [] if request.nonce else tx.rows(unfinished.filter_by(description=request.description())):
        stored = load_route(tx, job.id)
        if job.key != key and replace(request, route=stored.route(0)).key() == job.key:
            with suppress(SetupError):
                if JobSpec.of(job).upgraded(stored.route()) == list(request.route):
                    yield job


def _watch(tx: Transaction, job_id: int, request: Request) -> None:
    forgotten = forgotten_since(tx, request.tenant, request.began) if request.began else set()
    roots = {
        root: one
        for root, one in request.spec.selection_by_root().items()
        if forgotten.isdisjoint(with_containers(root))
    }
    if not request.staged:
        watch_roots(tx, request.tenant, job_id, request.spec.within(roots), meta_column(request.meta))


def _is_left_behind(job: Any) -> bool:
    is_own_first_try = job.producer == process_name() and not job.total
    return bool(job.state == "paused" or has_ended(job.producer) or is_own_first_try)


def close_submission(tx: Transaction, job_id: int) -> None:
    tx.update(jobs, [{"submitted": True, "id": job_id}])
    finish_if_whole(tx, job_id)
    stop_if_hopeless(tx, job_id)


def _try_faults_again(tx: Transaction) -> None:
    """Whoever submits may have mended the set-up, and must not be stopped by an old complaint."""
    dissolve(tx, tx.scalars(select(batches.c.id).where(batches.c.fault_lasts, batches.c.holder.is_(None))))


def in_chunks(found: Iterable[Found]) -> Iterator[list[Found]]:
    """Bounded in bytes and time too, so that a slow walk or upload keeps no worker waiting."""
    chunk: list[Found] = []
    size, deadline = 0, time.monotonic() + _CHUNK_SECONDS
    for one in found:
        chunk.append(one)
        size += one.size
        if len(chunk) == _CHUNK_SOURCES or size > _CHUNK_BYTES or time.monotonic() > deadline:
            yield chunk
            chunk, size, deadline = [], 0, time.monotonic() + _CHUNK_SECONDS
    yield chunk


def hand_over(
    store: Store,
    tenant: str,
    found: Sequence[Found],
    passwords: Sequence[str],
    force: bool,
    policy: AccessPolicy | None,
) -> list[Found]:
    """Put in storage the files that a worker could not read: those on this machine only, and locked ones."""
    if store.database.is_sqlite and not passwords:
        return list(found)
    shared = tuple(
        os.fsencode(f"{Path(folder)}/")
        for folder in store.settings.shared_folders.split(os.pathsep)
        if folder
    )
    with store.read() as tx:
        known = known_sources(tx, (source_key(tenant, one.name) for one in found))

    def is_stored(one: Found) -> bool:
        source = known.get(source_key(tenant, one.name))
        return bool(source and source.stored and one.is_unchanged(source) and not force)

    def unlock(one: Found) -> Found:
        if one.outcome or one.as_last_read or is_url(one.name):
            return one
        unlocked = one._replace(stamp=f"{one.stamp}{UNLOCKED}")
        if is_stored(unlocked):
            return unlocked
        copy = unlocked_copy(one.name, passwords)
        return unlocked._replace(upload=keep(store, [copy]).sha256) if copy else one

    def upload(one: Found) -> Found:
        if (
            one.outcome
            or one.upload
            or one.as_last_read
            or is_url(one.name)
            or one.name.startswith(shared)
            or is_stored(one)
        ):
            return one
        try:
            file = permitted(one.name, policy, one.stamp) if one.guarded else one.name
            kept, stamp = read_steadily(file, lambda: keep(store, file_chunks(file)))
        except InputError as error:
            return one._replace(stamp=None, outcome=Outcome.of(error))
        return one._replace(size=kept.size, stamp=stamp, upload=kept.sha256)

    # Apart from the threads, since PDFium allows only one.
    found = [unlock(one) for one in found] if passwords else found
    if store.database.is_sqlite:
        return list(found)
    pool = ThreadPoolExecutor(_UPLOAD_THREADS)
    try:
        return list(pool.map(upload, found))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def unlocked_copy(name: bytes, passwords: Sequence[str]) -> bytes | None:
    """The password stays in this process: only the opened copy goes on."""
    from tidemill.media.pdf.document import unlocked
    from tidemill.media.sniff import sniff

    path = Path(os.fsdecode(name))
    try:
        sniff(path, path.name)
    except InputError as error:
        return unlocked(path, passwords) if error.problem.code == "locked" else None
    except OSError:
        pass
    return None
