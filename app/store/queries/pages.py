"""A tenant's items and records with their ids: one, a page, or in the order in which they ended."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import exists, select, tuple_

from tidemill.errors import NotFound, Problem
from tidemill.store.columns import UNFINISHED, printable, problem_of
from tidemill.store.database import Transaction
from tidemill.store.queries import job_items
from tidemill.store.queries.records import is_tenants
from tidemill.store.queries.rows import Row, rows_of_items, rows_of_sources
from tidemill.store.schema.core import contents, items, jobs, needs, results, sources
from tidemill.store.store import Store

LARGEST_ID = (1 << 62) - 1
_PAGE_BYTES = 64 << 20


class Item(NamedTuple):
    id: int
    job: int
    finished_at: float | None
    row: Row

    def as_dict(self) -> dict[str, Any]:
        return self.row.as_dict() | {"item": self.id, "job": self.job, "finished_at": self.finished_at}


class Page(NamedTuple):
    items: list[Item]
    # The `after` that gives the next page, if there is one.
    next: int | None


class Ended(msgspec.Struct, frozen=True):
    """An item that has ended, without its results."""

    item: int
    source: str
    sha256: str | None
    status: str
    error: Problem | None
    reused: bool
    finished_at: float


_OWN = select(*items.c["id", "job_id", "source_id", "finished_at", "size"], sources.c.name).join(
    sources, sources.c.id == items.c.source_id
)


def one(store: Store, tenant: str, item_id: int, *, vectors: bool = False) -> Item:
    """A source's last item stands for its record."""
    is_it = (items.c.id == min(max(item_id, 0), LARGEST_ID)) & (sources.c.tenant == tenant)
    with store.read() as tx:
        found = tx.rows(_OWN.add_columns(sources.c.item_id).where(is_it))
    for item in _with_rows(store, found, vectors, of_records=any(one.item_id == one.id for one in found)):
        return item
    raise NotFound(f"There is no item {item_id}.")


def page(
    store: Store,
    tenant: str,
    *,
    job: int | None = None,
    status: str | None = None,
    code: str | None = None,
    source_id: int | None = None,
    after: int | None = None,
    limit: int = 100,
    descending: bool = False,
    vectors: bool = False,
) -> Page:
    """Of a job's items or, with no job, of the records. Large ones make a page shorter."""
    own = sources if job is None else items
    order = own.c.id
    query = _OWN.add_columns(order.label("at"))
    if job is None:
        query = query.where(is_tenants(tenant), items.c.id == sources.c.item_id)
    if status:
        query = query.where(own.c.status.in_((*UNFINISHED, status) if status == "pending" else (status,)))
    if code:
        query = query.where(own.c.error_code == printable(code))
    if source_id:
        query = query.where(sources.c.id == source_id)
    with store.read() as tx:
        if job is not None:
            found: Sequence[Any] = job_items.page(tx, job, query, after, limit + 1, descending)
        else:
            if after is not None:
                query = query.where(order < after if descending else order > after)
            found = tx.rows(query.order_by(order.desc() if descending else order).limit(limit + 1))
    taken, size = [], 0
    for item in found[:limit]:
        taken.append(item)
        if (size := size + item.size) > _PAGE_BYTES:
            break
    shown = [
        item._replace(job=job or item.job)
        for item in _with_rows(store, taken, vectors, of_records=job is None)
    ]
    return Page(shown, taken[-1].at if len(found) > len(taken) else None)


def _with_rows(store: Store, found: Sequence[Any], vectors: bool, *, of_records: bool) -> list[Item]:
    """Each is of another source. One that is forgotten meanwhile is left out."""
    read = rows_of_sources if of_records else rows_of_items
    ids = [item.source_id if of_records else item.id for item in found]
    rows = {row.source: row for row in read(store, ids, vectors=vectors)}
    return [
        Item(item.id, item.job_id, item.finished_at, row)
        for item in found
        if (row := rows.get(printable(item.name)))
    ]


def ended_since(tx: Transaction, job_id: int, after: tuple[float, int], limit: int) -> list[Ended]:
    """`after` is an item's `finished_at` and id. Writers take turns, so nothing turns up behind it."""
    ended = (
        _OWN.add_columns(*items.c["status", "reused", "error_code", "error_message"], contents.c.sha256)
        .outerjoin(contents, contents.c.id == items.c.content_id)
        .where(items.c.finished_at.is_not(None))
    )
    own = tx.rows(
        ended.where(job_items.is_own(job_id), tuple_(items.c.finished_at, items.c.id) > after)
        .order_by(items.c.finished_at, items.c.id)
        .limit(limit)
    )
    found = [_ended(item, item.reused, item.finished_at) for item in own]
    # For this job, unchanged files ended when all were listed.
    listed_at = tx.scalar(select(jobs.c.listed_at).filter_by(id=job_id))
    if listed_at and listed_at >= after[0]:
        rest = job_items.unchanged_page(tx, job_id, ended, after[1] if listed_at == after[0] else None, limit)
        found += [_ended(item, item.status == "done", listed_at) for item in rest]
    return sorted(found, key=lambda one: (one.finished_at, one.item))[:limit]


def _ended(item: Any, reused: bool, at: float) -> Ended:
    sha256 = item.sha256 and item.sha256.hex()
    return Ended(item.id, printable(item.name), sha256, item.status, problem_of(item), reused, at)


def has_artifact(tx: Transaction, tenant: str, key: str) -> bool:
    is_needed = exists().where(
        results.c.artifact == printable(key),
        needs.c.result_id == results.c.id,
        items.c.id == needs.c.item_id,
        sources.c.id == items.c.source_id,
        sources.c.tenant + "" == tenant,
    )
    return bool(tx.scalar(select(is_needed)))
