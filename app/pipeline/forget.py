"""Removes sources, and everything that only they used."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from sqlalchemy import ColumnElement, exists, func, or_, select

from tidemill.errors import UsageError
from tidemill.pipeline.jobs import add_counts, count_in_carriers, finish_if_whole, hand_over_results
from tidemill.store import copies, mentions, pieces, service, words
from tidemill.store.artifacts import COMPRESSED_SUFFIX
from tidemill.store.asked import NO_ITEM
from tidemill.store.changes import note_items
from tidemill.store.columns import UNFINISHED, output_of, printable
from tidemill.store.corrections import prune_corrections
from tidemill.store.database import Transaction, chunked
from tidemill.store.storage import content_key
from tidemill.store.store import Store
from tidemill.store.tables import artifacts, contents, items, jobs, needs, recipes, results, sources
from tidemill.store.visibility import mark_gone
from tidemill.store.word_upkeep import erase_removed

_SOURCES_AT_ONCE = 500
_IS_UNHELD = ~exists().where(items.c.content_id == contents.c.id)
_IS_UNHELD &= ~exists().where(sources.c.content_id == contents.c.id)
# An item that started again or was cancelled has let go of some of what was stored for it.
_STRAY_CONTENTS = select(contents.c.id).where(_IS_UNHELD)
_STRAY_RESULTS = select(results.c.id).where(
    results.c.item_id != NO_ITEM, ~exists().where(items.c.id == results.c.item_id)
)


def lies_under(column: ColumnElement[bytes], name: bytes) -> ColumnElement[bool]:
    """As `walk.is_within`, for a column of names."""
    prefixes = name.rstrip(b"/") + b"/", name + b"!/"
    return or_(column == name, *(func.substr(column, 1, len(one)) == one for one in prefixes))


def sources_under(tx: Transaction, tenant: str, name: bytes, *, must_exist: bool = True) -> list[int]:
    """The source with this name, those within it if it is a folder or a container, and no other."""
    is_named = lies_under(sources.c.name, name)
    is_kept = sources.c.gone.is_distinct_from("forgotten")
    found = tx.rows(
        select(*sources.c["id", "container_id"]).where(sources.c.tenant == tenant, is_named, is_kept)
    )
    ids = {source.id for source in found}
    if must_exist and not ids:
        raise UsageError(f"{printable(name)} has not been ingested here.")
    if any(source.container_id and source.container_id not in ids for source in found):
        raise UsageError(
            f"{printable(name)} lies in a container, which would still hold it. Forget the container."
        )
    return sorted(ids)


def forget(store: Store, source_ids: Sequence[int]) -> None:
    """Only each source's name stays, so that a rescan does not bring it back."""
    for chunk in chunked(source_ids, _SOURCES_AT_ONCE):
        with store.write() as tx:
            keys = _forget(tx, chunk)
        for key in keys:
            store.storage.delete(key)
    with store.read() as tx:
        result_ids, content_ids = tx.scalars(_STRAY_RESULTS), tx.scalars(_STRAY_CONTENTS)
    with store.write() as tx:
        keys = drop_unneeded_results(tx, result_ids) + _drop_unheld_contents(tx, content_ids, set())
        copies.prune(tx)
        pieces.prune(tx)
    for key in keys:
        store.storage.delete(key)
    erase_removed(store)


def _forget(tx: Transaction, source_ids: Collection[int]) -> list[str]:
    """Returns the keys to delete from storage."""
    doomed = tx.among(
        select(*items.c["id", "job_id", "status", "reused", "content_id", "upload"]),
        items.c.source_id,
        source_ids,
    )
    item_ids = [item.id for item in doomed]
    result_ids = {
        result_id for (result_id,) in tx.among(select(needs.c.result_id), needs.c.item_id, item_ids)
    }
    tenant = select(sources.c.tenant).filter_by(id=min(source_ids)).scalar_subquery()
    own_uploads = service.uploads.delete().filter_by(tenant=tenant)
    tx.among(own_uploads, service.uploads.c.sha256, {item.upload for item in doomed if item.upload})
    mark_gone(tx, source_ids, "forgotten")
    tx.among(sources.update().values(content_id=None, stamp=None), sources.c.id, source_ids)
    tx.among(needs.delete(), needs.c.item_id, item_ids)
    tx.among(items.delete(), items.c.id, item_ids)
    prune_corrections(tx)
    count_in_carriers(tx, {item.id: item.status for item in doomed}, -1, with_total=True)

    counts: dict[int, Counter[str]] = defaultdict(Counter)
    for item in doomed:
        counts[item.job_id].subtract({"total": 1, "reused": item.reused})
        if item.status not in UNFINISHED:
            counts[item.job_id][item.status] -= 1
    keys = drop_unneeded_results(tx, result_ids)
    heir = select(func.min(needs.c.item_id)).where(needs.c.result_id == results.c.id).scalar_subquery()
    is_orphan = ~exists().where(items.c.id == results.c.item_id)
    inheriting = results.update().where(is_orphan).values(item_id=heir).returning(results.c.id)
    _note_reusers(tx, [one for (one,) in tx.among(inheriting, results.c.id, result_ids)], result_ids)
    for job_id, count in counts.items():
        add_counts(tx, job_id, count)
        hand_over_results(tx, job_id)
        finish_if_whole(tx, job_id)
    content_ids = {item.content_id for item in doomed if item.content_id}
    return keys + _drop_unheld_contents(tx, content_ids, {item.upload for item in doomed if item.upload})


def _note_reusers(tx: Transaction, inherited: list[int], originals: Collection[int]) -> None:
    """Their rows' `reuse` named a source that is now forgotten."""
    copied = tx.among(select(copies.reuses.c.result_id), copies.reuses.c.origin_id, originals)
    reusers = tx.among(select(needs.c.item_id), needs.c.result_id, inherited + [one for (one,) in copied])
    note_items(tx, {item_id for (item_id,) in reusers})


def drop_unneeded_results(tx: Transaction, result_ids: Collection[int]) -> list[str]:
    """Delete those of these results that no item needs. Returns the keys to delete from storage."""
    unneeded = (
        select(*results.c["id", "output", "artifact"], recipes.c.gives_text)
        .join(recipes, recipes.c.id == results.c.recipe_id)
        .where(~exists().where(needs.c.result_id == results.c.id))
    )
    dropped = tx.among(unneeded, results.c.id, result_ids)
    for result in dropped:
        if result.gives_text and result.output:
            words.remove(tx, result.id, output_of(result.output))
    mentions.remove(tx, [result.id for result in dropped])
    tx.among(results.delete(), results.c.id, [result.id for result in dropped])
    unused = (
        artifacts.delete()
        .where(~exists().where(results.c.artifact == artifacts.c.key))
        .returning(artifacts.c.key)
    )
    keys = tx.among(unused, artifacts.c.key, {result.artifact for result in dropped if result.artifact})
    return [name for (key,) in keys for name in (key, key + COMPRESSED_SUFFIX)]


def _drop_unheld_contents(tx: Transaction, content_ids: Collection[int], uploads: set[bytes]) -> list[str]:
    dropping = contents.delete().where(_IS_UNHELD).returning(contents.c.sha256, contents.c.stored)
    dropped = tx.among(dropping, contents.c.id, content_ids)
    hashes = uploads | {content.sha256 for content in dropped if content.stored}
    if hashes:
        hashes -= {sha256 for (sha256,) in tx.among(select(contents.c.sha256), contents.c.sha256, hashes)}
        sent = service.uploads.c.sha256
        hashes -= {sha256 for (sha256,) in tx.among(select(sent), sent, hashes)}
        # A member that was cancelled is taken from storage when its container is next ingested.
        cut_short = select(jobs.c.id).where(jobs.c.finished_at.is_(None) | (jobs.c.cancelled > 0))
        awaited = select(items.c.upload).where(
            items.c.job_id.in_(cut_short), items.c.status.in_((*UNFINISHED, "cancelled"))
        )
        hashes -= {sha256 for (sha256,) in tx.among(awaited, items.c.upload, hashes)}
    return [content_key(sha256) for sha256 in hashes]
