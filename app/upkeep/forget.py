"""Removes sources, and everything that only they used."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import Any

from pyroaring import BitMap64
from sqlalchemy import Table, exists, func, select

from tidemill.errors import SetupError, UsageError
from tidemill.pipeline.state import records, watches
from tidemill.pipeline.state.job_spec import JobSpec
from tidemill.pipeline.state.jobs import add_counts, as_unchanged, finish_if_whole, hand_over_results
from tidemill.search.index.upkeep import purge_indexes
from tidemill.search.index.word_upkeep import erase_removed
from tidemill.sources.uploads import clear_unused
from tidemill.store.columns import UNFINISHED, printable
from tidemill.store.database import Transaction, chunked
from tidemill.store.purge import purge_artifacts, purge_contents
from tidemill.store.queries import copies, job_items, pieces
from tidemill.store.queries.changes import note_sources
from tidemill.store.queries.corrections import prune_corrections
from tidemill.store.queries.deletions import log_deletion, with_containers
from tidemill.store.queries.hot_cache import HotCache
from tidemill.store.queries.questions import NO_ITEM
from tidemill.store.queries.records import may_lie_within
from tidemill.store.queries.unused_results import drop_unneeded_results
from tidemill.store.schema import service
from tidemill.store.schema.core import artifacts, contents, items, jobs, needs, results, sources
from tidemill.store.schema.questions import asked
from tidemill.store.schema.reuse import reuses
from tidemill.store.store import Store
from tidemill.upkeep.question_results import forget_asked

_SOURCES_AT_ONCE = 500
_IS_UNHELD = ~exists().where(items.c.content_id == contents.c.id)
# An item that started again or was cancelled has let go of some of what was stored for it.
_STRAY_CONTENTS = select(contents.c.id).where(_IS_UNHELD)
_STRAY_RESULTS = select(results.c.id).where(
    results.c.item_id != NO_ITEM, ~exists().where(items.c.id == results.c.item_id)
)
_STRAY_ARTIFACTS = select(artifacts.c.key).where(~exists().where(results.c.artifact == artifacts.c.key))


def forget(store: Store, tenant: str, names: Sequence[bytes]) -> int:
    """These sources, and those within these folders. Returns how many.

    Only each source's name stays, so that a rescan does not bring it back.
    """
    with store.read() as tx:
        _check_names(tx, tenant, names)
    # From here on no job adds to them, so the list that follows is whole.
    with store.write() as tx:
        log_deletion(tx, tenant, list(names))
        watches.stop_watching(tx, tenant, names)
    with store.read() as tx:
        found, asked_names = (
            _within(tx, sources, tenant, names),
            {one.name for one in _within(tx, asked, tenant, names)},
        )
        held = select(contents.c.sha256).join(items, items.c.content_id == contents.c.id)
        hashes = {sha256 for (sha256,) in tx.among(held, items.c.source_id, [one.id for one in found])}
    # Forgetting one again only finishes what an interruption may have left.
    found = [one for one in found if one.gone != "forgotten"]
    # Before, in case this is interrupted, and after, for a question that began in between.
    with store.write() as tx:
        forget_asked(tx, tenant, asked_names, hashes)
    # The first of many copies goes last, or the rows of all the rest would change each time.
    for chunk in chunked(sorted((one.id for one in found), reverse=True), _SOURCES_AT_ONCE):
        with store.write() as tx:
            unused = _forget(tx, tenant, chunk)
        purge_contents(store, unused)
    with store.write() as tx:
        forget_asked(tx, tenant, asked_names, hashes)
    _clear_strays(store)
    if asked_names:
        clear_unused(store)
    erase_removed(store)
    purge_indexes(store)
    # Its entries would answer nobody now, but they hold the text.
    with suppress(SetupError):
        HotCache(store).flush()
    return len(asked_names.union(one.name for one in found))


def _within(tx: Transaction, table: Table, tenant: str, names: Collection[bytes]) -> list[Any]:
    """The sources, or the inputs of questions, that have one of these names or lie within one."""
    near = select(table.c.name).where(table.c.tenant + "" == tenant, may_lie_within(table.c.name, names))
    if table is sources:
        near = near.add_columns(*sources.c["id", "container_id", "gone"])
    wanted = set(names)
    return [one for one in tx.stream(near, 2000) if not wanted.isdisjoint(with_containers(one.name))]


def _check_names(tx: Transaction, tenant: str, names: Collection[bytes]) -> None:
    found = _within(tx, sources, tenant, names)
    ids = {source.id for source in found}
    for source in found:
        if source.container_id and source.container_id not in ids and source.gone != "forgotten":
            raise UsageError(
                f"{printable(source.name)} lies in a container, which would still hold it. "
                "Forget the container."
            )
    known = [one.name for one in (*found, *_within(tx, asked, tenant, names))]
    known += [JobSpec.of(watch).roots[0] for watch in watches.stored(tx, tenant)]
    unknown = set(names).difference(above for name in known for above in with_containers(name))
    # A job that is still listing its folders may be about to come upon it.
    listing = select(jobs.c.order).filter_by(tenant=tenant, submitted=False, finished_at=None)
    ahead = {root for job in tx.rows(listing) for root in JobSpec.of(job).roots}
    for name in sorted(unknown):
        if ahead.isdisjoint(with_containers(name)):
            raise UsageError(f"{printable(name)} has not been ingested here.")


def _forget(tx: Transaction, tenant: str, source_ids: Collection[int]) -> set[bytes]:
    """Returns the hashes of the stored copies that may be unused now."""
    doomed = tx.among(
        select(*items.c["id", "job_id", "status", "reused", "replaced", "content_id", "upload"]),
        items.c.source_id,
        source_ids,
    )
    item_ids, sent = [item.id for item in doomed], {item.upload for item in doomed if item.upload}
    result_ids = {
        result_id for (result_id,) in tx.among(select(needs.c.result_id), needs.c.item_id, item_ids)
    }
    tx.among(service.uploads.delete().filter_by(tenant=tenant), service.uploads.c.sha256, sent)
    records.remove(tx, source_ids, "forgotten", tx.next_listing())
    tx.among(needs.delete(), needs.c.item_id, item_ids)
    tx.among(items.delete(), items.c.id, item_ids)
    prune_corrections(tx)
    _release_results(tx, result_ids)
    _take_from_jobs(tx, doomed)
    return sent | _drop_unheld_contents(tx, {item.content_id for item in doomed if item.content_id})


def _release_results(tx: Transaction, result_ids: Collection[int]) -> None:
    """Those that another item needs become its own, and the rest go."""
    drop_unneeded_results(tx, result_ids)
    heir = select(func.min(needs.c.item_id)).where(needs.c.result_id == results.c.id).scalar_subquery()
    is_orphan = ~exists().where(items.c.id == results.c.item_id)
    inheriting = results.update().where(is_orphan).values(item_id=heir).returning(results.c.id)
    _note_reusers(tx, [one for (one,) in tx.among(inheriting, results.c.id, result_ids)], result_ids)


def _take_from_jobs(tx: Transaction, doomed: Sequence[Any]) -> None:
    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item in (item for item in doomed if not item.replaced):
        counts[item.job_id].subtract({"total": 1, "reused": item.reused})
        if item.status not in UNFINISHED:
            counts[item.job_id][item.status] -= 1
    statuses = {item.id: item.status for item in doomed}
    ids = BitMap64(statuses)
    shared = {digest: common for digest, unchanged in job_items.every_set(tx) if (common := unchanged & ids)}
    for job_id, digest in tx.among(select(*jobs.c["id", "unchanged"]), jobs.c.unchanged, shared):
        add_counts(tx, job_id, as_unchanged(Counter(statuses[one] for one in shared[digest]), -1))
    for job_id, count in counts.items():
        add_counts(tx, job_id, count)
        hand_over_results(tx, job_id)
        finish_if_whole(tx, job_id)


def _note_reusers(tx: Transaction, inherited: list[int], originals: Collection[int]) -> None:
    """Their rows' `reuse` named a source that is now forgotten."""
    copied = tx.among(select(reuses.c.result_id), reuses.c.origin_id, originals)
    reusers = select(items.c.source_id).join(needs, needs.c.item_id == items.c.id)
    note_sources(
        tx, {one for (one,) in tx.among(reusers, needs.c.result_id, inherited + [one for (one,) in copied])}
    )


def _clear_strays(store: Store) -> None:
    with store.read() as tx:
        result_ids, content_ids = tx.scalars(_STRAY_RESULTS), tx.scalars(_STRAY_CONTENTS)
    with store.write() as tx:
        _release_results(tx, result_ids)
        unused = _drop_unheld_contents(tx, content_ids)
        copies.prune(tx)
        pieces.prune(tx)
    purge_contents(store, unused)
    with store.read() as tx:
        keys = tx.scalars(_STRAY_ARTIFACTS)
    purge_artifacts(store, keys)


def _drop_unheld_contents(tx: Transaction, content_ids: Collection[int]) -> set[bytes]:
    dropping = contents.delete().where(_IS_UNHELD).returning(contents.c.sha256, contents.c.stored)
    return {content.sha256 for content in tx.among(dropping, contents.c.id, content_ids) if content.stored}
