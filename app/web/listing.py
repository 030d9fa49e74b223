"""Lists of files without their results, so that a list of large files is as quick as any."""

from collections.abc import Collection
from typing import Any

import msgspec
from sqlalchemy import Table, select

from tidemill.datatypes.media_info import Kind
from tidemill.errors import Problem
from tidemill.store.columns import UNFINISHED, printable, problem_of, unescaped
from tidemill.store.queries import job_items
from tidemill.store.queries.records import source_key
from tidemill.store.schema.core import contents, items, sources
from tidemill.store.store import Store


class ListedFile(msgspec.Struct):
    item: int
    source: str
    kind: Kind | None
    size: int
    status: str
    error: Problem | None
    reused: bool


class Listing(msgspec.Struct):
    files: list[ListedFile]
    has_previous: bool
    has_next: bool


def _files(own: Table) -> Any:
    """As items or as records have them."""
    return (
        select(*items.c["id", "job_id", "size", "reused"], *own.c["status", "error_code", "error_message"])
        .add_columns(sources.c.name, contents.c.kind)
        .join_from(items, sources, sources.c.id == items.c.source_id)
        .outerjoin(contents, contents.c.id == own.c.content_id)
    )


def files_of_job(
    store: Store, job_id: int, status: str | None, code: str | None, after: int, before: int, limit: int
) -> Listing:
    """The first `limit` after an item or, if `before` is given, the last before that one."""
    query = _files(items)
    if status:
        query = query.where(items.c.status.in_(UNFINISHED if status == "pending" else (status,)))
    if code:
        query = query.where(items.c.error_code == printable(code))
    with store.read() as tx:
        found = job_items.page(tx, job_id, query, before or after, limit + 1, descending=bool(before))
    files, has_more = [_listed(row, job_id) for row in found[:limit]], len(found) > limit
    return Listing(files[::-1], has_more, True) if before else Listing(files, after > 0, has_more)


def files_named(store: Store, tenant: str, names: Collection[str]) -> list[ListedFile]:
    """The record of each of these sources, named as rows show them."""
    spellings = {spelling for name in names for spelling in (name.encode(), unescaped(name.encode()))}
    keys = [source_key(tenant, spelling) for spelling in spellings]
    with store.read() as tx:
        found = tx.among(_files(sources).where(items.c.id == sources.c.item_id), sources.c.key, keys)
    return [_listed(row, row.job_id) for row in found]


def _listed(row: Any, job_id: int) -> ListedFile:
    status = "pending" if row.status in UNFINISHED else row.status
    reused = row.reused or (row.job_id != job_id and status == "done")
    return ListedFile(row.id, printable(row.name), row.kind, row.size, status, problem_of(row), reused)
