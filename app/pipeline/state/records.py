"""Changes to records that come from no item: removal, staleness and metadata."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from sqlalchemy import exists, select

from tidemill.store.columns import problem_columns
from tidemill.store.database import Transaction
from tidemill.store.queries import changes
from tidemill.store.queries.dates import refresh_dates
from tidemill.store.queries.mentions import sharing_an_invoice
from tidemill.store.schema.core import items, outputs, sources


def remove(tx: Transaction, source_ids: Collection[int], how: str, listing: int) -> None:
    """Sources lose their records, with their members, unless they have been listed since `listing`."""
    is_listed_since = exists().where(items.c.source_id == sources.c.id, items.c.listing > listing)
    nothing = dict.fromkeys(
        ("content_id", "stamp", "item_id", "status", "error_code", "error_message", "meta", "date")
    )
    removable = select(sources.c.id).where(~is_listed_since, sources.c.gone.is_distinct_from("forgotten"))
    while source_ids := [one for (one,) in tx.among(removable, sources.c.id, source_ids)]:
        changes.note_sources(
            tx, changes.copies_of(tx, source_ids).union(source_ids, sharing_an_invoice(tx, source_ids))
        )
        tx.among(outputs.delete(), outputs.c.source_id, source_ids)
        tx.among(
            sources.update().values(gone=how, listing=listing, last_run_failed=False, **nothing),
            sources.c.id,
            source_ids,
        )
        source_ids = _members(tx, source_ids)


def make_stale(tx: Transaction, steps: Sequence[Any]) -> None:
    """Take these rows of `outputs` out of their records until they are computed again."""
    by_step = defaultdict(list)
    for one in steps:
        by_step[one.step].append(one.source_id)
    source_ids = {one.source_id for one in steps}
    changes.note_sources(tx, source_ids | sharing_an_invoice(tx, source_ids))
    for step, own in by_step.items():
        tx.among(
            outputs.update().filter_by(step=step).values(state="stale", item_id=None),
            outputs.c.source_id,
            own,
        )
    is_read = exists().where(outputs.c.source_id == sources.c.id, outputs.c.state.in_(("done", "failed")))
    unread = (
        sources.update()
        .where(~is_read)
        .values(status="pending", last_run_failed=False, **problem_columns(None))
    )
    tx.among(unread, sources.c.id, source_ids)
    refresh_dates(tx, source_ids)


def note_properties(tx: Transaction, content_ids: Collection[int]) -> None:
    """The metadata of these contents has been read anew, which changes the rows that hold them."""
    source_ids = [one for (one,) in tx.among(select(sources.c.id), sources.c.content_id, content_ids)]
    changes.note_sources(tx, source_ids)
    refresh_dates(tx, source_ids)


def set_metadata(tx: Transaction, by_source: Mapping[int, str | None]) -> None:
    """Members have their container's."""
    members = select(*sources.c["id", "container_id"]).filter_by(gone=None)
    while by_source:
        revision = changes.new_revision(tx)
        tx.update(
            sources, [{"meta": meta, "revision": revision, "id": one} for one, meta in by_source.items()]
        )
        by_source = {
            one: by_source[container]
            for one, container in tx.among(members, sources.c.container_id, by_source)
        }


def _members(tx: Transaction, source_ids: Collection[int]) -> list[int]:
    return [
        one
        for (one,) in tx.among(select(sources.c.id).filter_by(gone=None), sources.c.container_id, source_ids)
    ]
