"""Making, withdrawing and listing corrections."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import msgspec
from sqlalchemy import select, true

from tidemill.datatypes import codec
from tidemill.datatypes.media_info import Kind, MediaInfo, Part
from tidemill.errors import NotFound, UsageError
from tidemill.jobs.producer import Producer
from tidemill.jobs.recompute import put_into_effect
from tidemill.pipeline.state.corrections import places_of, readings_of
from tidemill.steps.corrections import text_at
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.purge import purge_artifacts
from tidemill.store.queries.records import source_named
from tidemill.store.schema.core import contents, items, jobs, sources
from tidemill.store.schema.corrections import corrections
from tidemill.store.store import Store

LONGEST_TEXT = 500_000
_PAGE = 200
# A transcript's last phrase may end a little after the sound does.
_SPARE_SECONDS = 30


class Correction(msgspec.Struct, frozen=True):
    """Also a training pair: at this place of this file the steps read `original`, and `text` is right."""

    id: int
    item: int
    source: str
    sha256: str
    kind: Kind
    page: int | None
    start: float | None
    end: float | None
    original: str
    text: str
    created_at: float


def correct(producer: Producer, tenant: str, item_id: int, place: Part, text: str) -> list[int]:
    """Correct the item's content. Returns the jobs that now bring vectors up to date."""
    if len(text) > LONGEST_TEXT:
        raise UsageError(f"A correction can have at most {LONGEST_TEXT:,} characters.")
    text = printable(text.encode(errors="replace")).replace("\r\n", "\n").strip()

    def record(tx: Transaction) -> int:
        readings = readings_of(tx, places_of(tx, item_id))
        if not (item := readings and _item(tx, tenant, readings[0].place.item_id)):
            raise UsageError("No step has read text from this file, so there is none to correct.")
        _check_place(place, codec.decode(item.shape, MediaInfo))
        key = {"tenant": tenant, "content_id": item.content_id}
        key |= {"page": place.page, "start": place.start, "end": place.end}
        tx.run(corrections.delete().filter_by(**key))
        original = printable(text_at([reading.placed for reading in readings], place))
        if text != original.strip():
            new = {"id": tx.new_ids(corrections, 1)[0], "created_at": tx.now}
            tx.insert(corrections, [key | new | {"original": original, "text": text}])
        return int(item.content_id)

    return _commit(producer, tenant, record)


def withdraw(producer: Producer, tenant: str, correction_id: int) -> list[int]:
    """Bring back what the steps read. Returns jobs as `correct` does."""

    def delete(tx: Transaction) -> int:
        own = corrections.delete().filter_by(tenant=tenant, id=correction_id)
        if not (
            0 < correction_id < 1 << 62 and (found := tx.scalar(own.returning(corrections.c.content_id)))
        ):
            raise NotFound(f"There is no correction {correction_id}.")
        return int(found)

    return _commit(producer, tenant, delete)


def listing(
    store: Store, tenant: str, *, content_id: int | None = None, before: int | None = None
) -> Iterator[Correction]:
    """Newest first, each with an item that shows it."""
    shown = items.alias()
    holder = (
        select(items.c.id)
        .join(sources, sources.c.id == items.c.source_id)
        .where(items.c.content_id == corrections.c.content_id, sources.c.tenant + "" == tenant)
        .order_by(items.c.id.is_distinct_from(sources.c.item_id), items.c.id.desc())
        .limit(1)
        .correlate(corrections)
    )
    own = (
        select(corrections, *contents.c["sha256", "kind"], shown.c.id.label("item_id"), sources.c.name)
        .join(contents, contents.c.id == corrections.c.content_id)
        .join(shown, shown.c.id == holder.scalar_subquery())
        .join(sources, sources.c.id == shown.c.source_id)
        .where(
            corrections.c.tenant == tenant, corrections.c.content_id == content_id if content_id else true()
        )
        .order_by(corrections.c.id.desc())
        .limit(_PAGE)
    )
    while True:
        with store.read() as tx:
            page = tx.rows(own.where(corrections.c.id < before) if before else own)
        for row in page:
            about = row.id, row.item_id, printable(row.name), row.sha256.hex(), row.kind
            yield Correction(*about, row.page, row.start, row.end, row.original, row.text, row.created_at)
        if len(page) < _PAGE:
            return
        before = page[-1].id


def item_named(store: Store, tenant: str, name: bytes) -> int:
    """The one that stands for the source's record."""
    with store.read() as tx:
        if source := source_named(tx, tenant, name):
            return int(source.item_id)
    raise NotFound(f"{printable(name)} has not been ingested here.")


def _item(tx: Transaction, tenant: str, item_id: int) -> Any:
    return tx.first(
        select(items.c.content_id, contents.c.shape)
        .join(contents, contents.c.id == items.c.content_id)
        .join(jobs, jobs.c.id == items.c.job_id)
        .where(items.c.id == item_id, jobs.c.tenant == tenant)
    )


def _check_place(place: Part, shape: MediaInfo) -> None:
    if shape.kind in ("audio", "video"):
        last = (shape.seconds or math.inf) + _SPARE_SECONDS
        start, end = place.start, place.end
        if place.page is not None or start is None or end is None or not 0 <= start <= end < last:
            raise UsageError("Name a start and an end within the recording, in seconds.")
    elif place != Part(page=place.page) or not 1 <= (place.page or 0) <= (shape.pages or 1):
        raise UsageError(f"Name a page from 1 to {shape.pages or 1}.")


def _commit(producer: Producer, tenant: str, change: Callable[[Transaction], int]) -> list[int]:
    """`change` returns the content whose corrections it has changed."""
    job_ids, unused_keys = producer.commit(lambda tx: put_into_effect(tx, tenant, change(tx)))
    purge_artifacts(producer.store, unused_keys)
    return job_ids
