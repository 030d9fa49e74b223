"""Verifies rows, artifacts and indexes against each other, and mends what it can."""

import gzip
import zlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import chain
from typing import Any, NamedTuple

import msgspec
from pyroaring import BitMap64
from sqlalchemy import exists, func, select, text

from tidemill.jobs.recompute import OUTPUTS, put_into_effect, recompute, withdraw_items
from tidemill.pipeline.needs import AWAITS_A_RESULT, advance
from tidemill.pipeline.state.corrections import CORRECTED_RECORDS, is_in_force
from tidemill.pipeline.state.jobs import set_state
from tidemill.search.index.upkeep import damaged_snapshots, refresh_indexes, unlist
from tidemill.search.index.word_upkeep import mismatches, rebuild_words, result_pages
from tidemill.sources import uploads
from tidemill.sources.fetch import hash_file
from tidemill.store import artifacts
from tidemill.store.blobs.storage import content_key
from tidemill.store.columns import output_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries import job_items, mentions
from tidemill.store.queries.changes import note_sources
from tidemill.store.schema.core import batches, contents, items, jobs, needs, outputs, results, sources
from tidemill.store.schema.reuse import sketches
from tidemill.store.store import Store
from tidemill.upkeep.question_results import drop_unclaimed, left_over

_COUNTED = ("done", "failed", "skipped", "cancelled")
_HAS_CONTENT = exists().where(contents.c.id == items.c.content_id)


class Finding(msgspec.Struct, frozen=True):
    code: str
    count: int
    message: str
    repaired: bool


class _Damage(NamedTuple):
    code: str
    what: str
    ids: list[Any]
    mend: Callable[[Transaction, list[Any]], object] | None


def check(store: Store, *, repair: bool) -> list[Finding]:
    findings = []
    # Each search runs after the repairs before it, which may leave it something to find.
    for find in (
        _in_database,
        _in_storage,
        _in_results,
        _in_contents,
        _in_uploads,
        _in_members,
        _in_bookkeeping,
        _in_questions,
        _in_corrections,
        _in_counts,
        _in_changes,
        _in_words,
        _in_mentions,
        _in_indexes,
        _in_sketches,
    ):
        for code, what, ids, mend in list(find(store)):
            if not ids:
                continue
            if repair and mend:
                with store.write() as tx:
                    mend(tx, ids)
            findings.append(Finding(code, len(ids), what, repaired=bool(repair and mend)))
        if findings and not findings[-1].repaired and findings[-1].code in ("database", "storage"):
            break
    if any(finding.code == "vector_index" and finding.repaired for finding in findings):
        refresh_indexes(store)
    return findings


def _in_database(store: Store) -> Iterator[_Damage]:
    if store.database.is_sqlite:
        with store.read() as tx:
            faults = [line for line in tx.scalars(text("PRAGMA integrity_check")) if line != "ok"]
        yield _Damage("database", "faults in the database's file; restore a backup", faults, None)


def _in_storage(store: Store) -> Iterator[_Damage]:
    if not store.has_own_storage():
        what = "storage that lacks this database's mark: it is another's, or was emptied"
        yield _Damage("storage", what, [None], lambda tx, _: tx.set_counter("storage_marked", 0))


def _in_results(store: Store) -> Iterator[_Damage]:
    unreadable, without_file = [], []
    _ = store.storage
    with store.read() as tx:
        pages = result_pages(tx, results.c.artifact, func.length(results.c.vectors).label("vector_bytes"))
        for result in chain.from_iterable(pages):
            try:
                segments = len(output_of(result.output or b"").segments)
            except msgspec.DecodeError:
                unreadable.append(result.id)
                continue
            if (result.vector_bytes or 0) % (4 * max(segments, 1)):
                unreadable.append(result.id)
            elif result.artifact and not _is_intact(store, result.artifact):
                without_file.append(result.id)
    yield _Damage("result", "results that cannot be read", unreadable, _compute_again)
    yield _Damage("artifact", "results whose artifact is missing or altered", without_file, _compute_again)


def _is_intact(store: Store, key: str) -> bool:
    try:
        return artifacts.is_intact(key, artifacts.read(store.storage, key))
    except (FileNotFoundError, gzip.BadGzipFile, EOFError, zlib.error):
        return False


def _compute_again(tx: Transaction, result_ids: list[int]) -> None:
    using = tx.among(needs.delete().returning(needs.c.item_id), needs.c.result_id, result_ids)
    mentions.remove(tx, result_ids)
    tx.among(results.delete(), results.c.id, result_ids)
    withdraw_items(tx, {item_id for (item_id,) in using})


def _redo(tx: Transaction, item_ids: list[int]) -> None:
    tx.among(
        needs.delete().where(~exists().where(results.c.id == needs.c.result_id)), needs.c.item_id, item_ids
    )
    tx.among(items.update().where(~_HAS_CONTENT).values(content_id=None), items.c.id, item_ids)
    withdraw_items(tx, item_ids)


def _in_contents(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        stored = tx.scalars(select(contents.c.sha256).distinct().where(contents.c.stored))

    def is_whole(sha256: bytes) -> bool:
        try:
            return hash_file(store.storage.local_file(content_key(sha256))).sha256 == sha256
        except FileNotFoundError:
            return False

    def forget_copies(tx: Transaction, hashes: list[bytes]) -> None:
        for chunk in chunked(hashes, 500):
            lost = (
                contents.update()
                .where(contents.c.sha256.in_(chunk))
                .values(stored=False)
                .returning(contents.c.id)
            )
            tx.run(sources.update().where(sources.c.content_id.in_(tx.scalars(lost))).values(stamp=None))
        for sha256 in hashes:
            store.storage.delete(content_key(sha256))

    what = "copies of sources that are missing or altered; their results stand, and ingest fetches them again"
    yield _Damage("content", what, [sha256 for sha256 in stored if not is_whole(sha256)], forget_copies)


def _in_uploads(store: Store) -> Iterator[_Damage]:
    what = "uploads that are missing from storage; the pre-check asks for them again"
    yield _Damage("upload", what, uploads.lost(store), uploads.disown)


def _in_members(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        lost = (
            select(sources.c.container_id)
            .filter_by(error_code="missing")
            .where(sources.c.container_id.is_not(None))
        )
        containers = tx.scalars(lost)

    def unpack_again(tx: Transaction, ids: list[int]) -> None:
        recompute(tx, tx.among(OUTPUTS, outputs.c.source_id, ids))

    yield _Damage("member", "members of archives or mail whose bytes were lost", containers, unpack_again)


def _in_bookkeeping(store: Store) -> Iterator[_Damage]:
    has_result = exists().where(results.c.id == needs.c.result_id)
    item_ids = select(items.c.id)
    with store.read() as tx:
        dangling = tx.scalars(select(needs.c.item_id).distinct().where(~has_result))
        dangling += tx.scalars(
            item_ids.where(items.c.content_id.is_not(None) | (items.c.status == "waiting"), ~_HAS_CONTENT)
        )
        dangling += tx.scalars(
            item_ids.where(items.c.status == "identifying", ~exists().where(batches.c.id == items.c.batch_id))
        )
        stuck = tx.scalars(item_ids.where(items.c.status == "waiting", _HAS_CONTENT, ~AWAITS_A_RESULT))
        is_adrift = results.c.batch_id.is_not(None) & ~exists().where(batches.c.id == results.c.batch_id)
        adrift = tx.scalars(select(results.c.id).where(is_adrift))

    def queue_again(tx: Transaction, ids: list[int]) -> None:
        tx.among(results.update().where(is_adrift).values(batch_id=None), results.c.id, ids)

    yield _Damage("reference", "items that refer to a row that is gone", dangling, _redo)
    yield _Damage("stuck_item", "items that wait for nothing", sorted(set(stuck) - set(dangling)), advance)
    yield _Damage("stuck_result", "results in a batch that is gone", adrift, queue_again)


def _in_questions(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        unclaimed = left_over(tx)
    what = "results of questions that nothing claims, and so no `forget` would remove"
    yield _Damage("question", what, unclaimed, drop_unclaimed)


def _in_corrections(store: Store) -> Iterator[_Damage]:
    ignoring = []
    with store.read() as tx:
        for source in tx.rows(CORRECTED_RECORDS):
            # A result that cannot be read is a finding of its own.
            with suppress(msgspec.DecodeError):
                ignoring += [] if is_in_force(tx, source) else [source]

    def correct_again(tx: Transaction, wrong: list[Any]) -> None:
        for tenant, content_id in {(source.tenant, source.content_id) for source in wrong}:
            put_into_effect(tx, tenant, content_id)

    yield _Damage("correction", "records that do not show their corrections", ignoring, correct_again)


def _wrong_counts(tx: Transaction) -> list[dict[str, int]]:
    """The true ones, for each job that has others."""
    by_job: dict[int, Counter[str]] = defaultdict(Counter)
    by_status: dict[str, BitMap64] = defaultdict(BitMap64)
    for item_id, job_id, status, is_replaced in tx.stream(
        select(*items.c["id", "job_id", "status", "replaced"]), 5000
    ):
        by_job[job_id][status] += not is_replaced
        by_status[status].add(item_id)
    in_set = {
        digest: Counter(
            {status: unchanged.intersection_cardinality(ids) for status, ids in by_status.items()}
        )
        for digest, unchanged in job_items.every_set(tx)
    }
    for job_id, digest in tx.rows(select(*jobs.c["id", "unchanged"]).where(jobs.c.unchanged.is_not(None))):
        by_job[job_id] += in_set[digest]
    wrong = []
    for job in tx.rows(select(*jobs.c[("total", *_COUNTED, "id")])):
        counts = by_job[job.id]
        true = {"total": counts.total()} | {status: counts[status] for status in _COUNTED} | {"id": job.id}
        wrong += [true] if true != job._asdict() else []
    return wrong


def _in_counts(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        wrong = [job["id"] for job in _wrong_counts(tx)]

    def recount(tx: Transaction, job_ids: list[int]) -> None:
        tx.update(jobs, _wrong_counts(tx))
        for job_id, state in tx.among(select(jobs.c.id, jobs.c.state), jobs.c.id, job_ids):
            set_state(tx, job_id, "running" if state == "finished" else state)

    yield _Damage("counts", "jobs whose counts differ from their items", sorted(wrong), recount)


def _in_changes(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        unnoted = tx.scalars(select(sources.c.id).filter_by(revision=0, gone=None))
    yield _Damage("change", "sources that `export --since` would miss", unnoted, note_sources)


def _in_words(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        wrong = mismatches(tx)
    yield _Damage(
        "index",
        "passages that the word index lacks, or holds in vain",
        wrong,
        lambda tx, _: rebuild_words(tx),
    )


def _in_mentions(store: Store) -> Iterator[_Damage]:
    with store.read() as tx:
        wrong = mentions.mismatches(tx, result_pages(tx))
    yield _Damage(
        "mention", "results whose entities or invoices are indexed wrongly", wrong, mentions.rebuild
    )


def _in_indexes(store: Store) -> Iterator[_Damage]:
    what = "files of the vector index that are missing or altered; search is right without them, but slower"
    yield _Damage("vector_index", what, damaged_snapshots(store), unlist)


def _in_sketches(store: Store) -> Iterator[_Damage]:
    from tidemill.reuse.sketch import Sketch

    with store.read() as tx:
        damaged = [
            row.id
            for row in tx.stream(select(*sketches.c["id", "coarse", "sketch"]), 500)
            if not (sketch := Sketch.stored_as(row.sketch)) or len(sketch.coarse()) != len(row.coarse)
        ]
    what = "sketches of pictures that cannot be read; copies of those pictures are computed afresh"
    yield _Damage("sketch", what, damaged, lambda tx, ids: tx.among(sketches.delete(), sketches.c.id, ids))
