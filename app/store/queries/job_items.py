"""A job's items: its own, and the earlier ones that stand for the files that it found unchanged."""

import hashlib
from collections.abc import Iterator
from typing import Any

from pyroaring import BitMap64
from sqlalchemy import ColumnElement, select

from tidemill.errors import NotFound
from tidemill.store.database import Transaction, chunked
from tidemill.store.schema.core import item_sets, items, jobs

_AT_ONCE = 2000


def is_own(job_id: int) -> ColumnElement[bool]:
    return (items.c.job_id == job_id) & ~items.c.replaced


def unchanged_of(tx: Transaction, job_id: int) -> BitMap64:
    packed = tx.scalar(select(item_sets.c.bitmap).join(jobs).where(jobs.c.id == job_id))
    return BitMap64.deserialize(packed) if packed else BitMap64()


def set_unchanged(tx: Transaction, job_id: int, item_ids: BitMap64) -> None:
    digest = None
    if item_ids:
        item_ids.run_optimize()
        digest = hashlib.sha256(packed := item_ids.serialize()).digest()[:16]
        tx.insert(item_sets, [{"digest": digest, "bitmap": packed}], "ON CONFLICT DO NOTHING")
    tx.update(jobs, [{"unchanged": digest, "id": job_id}])


def every_set(tx: Transaction) -> Iterator[tuple[bytes, BitMap64]]:
    """By the digest that jobs name it with."""
    for digest, packed in tx.stream(select(item_sets), 100):
        yield digest, BitMap64.deserialize(packed)


def every(tx: Transaction, job_id: int, query: Any) -> list[Any]:
    """The rows of a query on items that are the job's. A grouped query may give a group several times."""
    return [*tx.among(query, items.c.id, unchanged_of(tx, job_id)), *tx.rows(query.where(is_own(job_id)))]


def page(
    tx: Transaction, job_id: int, query: Any, after: int | None, limit: int, descending: bool = False
) -> list[Any]:
    """The first `limit` of those rows past an id. The query selects `id`."""
    own = _ordered(query, descending).where(is_own(job_id)).limit(limit)
    if after is not None:
        own = own.where(items.c.id < after if descending else items.c.id > after)
    found = [*unchanged_page(tx, job_id, query, after, limit, descending), *tx.rows(own)]
    return sorted(found, key=lambda item: item.id, reverse=descending)[:limit]


def unchanged_page(
    tx: Transaction, job_id: int, query: Any, after: int | None, limit: int, descending: bool = False
) -> list[Any]:
    """As `page`, without the job's own."""
    ahead = unchanged_of(tx, job_id)
    if ahead and after is not None:
        ahead.remove_range(*((after, max(after, ahead.max()) + 1) if descending else (0, after + 1)))
    found: list[Any] = []
    for chunk in chunked(reversed(ahead.to_array()) if descending else ahead, _AT_ONCE):
        found += tx.among(_ordered(query, descending).limit(limit - len(found)), items.c.id, chunk)
        if len(found) == limit:
            break
    return found


def _ordered(query: Any, descending: bool) -> Any:
    return query.order_by(items.c.id.desc() if descending else items.c.id)


def find_job(tx: Transaction, tenant: str, job_id: int) -> Any:
    job = tx.first(select(jobs).filter_by(id=job_id, tenant=tenant)) if 0 < job_id < 1 << 62 else None
    if job is None:
        raise NotFound(f"There is no job {job_id}. `tidemill status` lists them.")
    return job
