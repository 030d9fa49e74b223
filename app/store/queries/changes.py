"""Which sources' rows or chunks may have changed since a cursor.

A record has the revision of its last change. Writers take turns, so a reader that sees a revision has seen
every commit before it.
"""

import hashlib
import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import exists, func, select, tuple_

from tidemill.errors import Conflict, UsageError
from tidemill.store.database import Transaction
from tidemill.store.queries.copies import families_of, members_of
from tidemill.store.schema.core import contents, sources
from tidemill.store.schema.exports import revisions
from tidemill.store.schema.reuse import copies

START = "start"


_CURSOR = re.compile(r"([1-9][0-9]{0,17})-[0-9a-f]{16}")
_NEXT_REVISION = select(func.coalesce(func.max(revisions.c.revision), 0) + 1)
_earlier = sources.alias()
_HOLDERS = select(sources.c.id, sources.c.tenant).join(contents, contents.c.id == sources.c.content_id)
_IN_A_FAMILY = _HOLDERS.with_only_columns(contents.c.sha256, sources.c.tenant).where(
    exists().where(copies.c.sha256 == contents.c.sha256)
    | exists().where(copies.c.family == contents.c.sha256)
)
# As a value and not as a join, which PostgreSQL would make of every pair of copies. The sums keep the planner
# to the index on contents.
_AN_EARLIER_COPY = (
    select(_earlier.c.id)
    .where(_earlier.c.content_id == sources.c.content_id, _earlier.c.id + 0 < sources.c.id)
    .where(_earlier.c.tenant + "" == sources.c.tenant)
    .limit(1)
    .scalar_subquery()
)
_FIRST_HOLDERS = _HOLDERS.add_columns(contents.c.sha256).where(
    contents.c.shape.is_not(None), _AN_EARLIER_COPY.is_(None)
)


def new_revision(tx: Transaction) -> int:
    revision: int = tx.scalar(_NEXT_REVISION)
    tx.insert(revisions, [{"revision": revision, "salt": secrets.randbits(62)}])
    return revision


def note_sources(tx: Transaction, source_ids: Collection[int]) -> None:
    if source_ids:
        tx.among(sources.update().values(revision=new_revision(tx)), sources.c.id, sorted(source_ids))


def note_families(tx: Transaction, hashes: Collection[bytes], tenant: str | None = None) -> None:
    """The families of these files grow, or part for one tenant, which changes their `duplicate_of`."""
    note_sources(tx, [one.id for one in _family_holders(tx, hashes) if tenant in (None, one.tenant)])


def copies_of(tx: Transaction, source_ids: Collection[int]) -> set[int]:
    """The sources whose `duplicate_of` may name one of these."""
    found = sorted(map(tuple, tx.among(_FIRST_HOLDERS, sources.c.id, source_ids)), reverse=True)
    first = {(tenant, sha256): source_id for source_id, tenant, sha256 in found}
    holders = tx.among(
        _HOLDERS.add_columns(contents.c.sha256), contents.c.sha256, {sha256 for _, sha256 in first}
    )
    affected = {one for one, tenant, sha256 in holders if one > first.get((tenant, sha256), one)}
    if source_ids and tx.first(select(copies.c.sha256).limit(1)):
        related = tx.among(_IN_A_FAMILY, sources.c.id, source_ids)
        tenants = {one.tenant for one in related}
        holders = _family_holders(tx, {one.sha256 for one in related})
        affected |= {one.id for one in holders if one.tenant in tenants}
    return affected


def _family_holders(tx: Transaction, hashes: Collection[bytes]) -> list[Any]:
    return tx.among(_HOLDERS, contents.c.sha256, members_of(tx, set(families_of(tx, hashes).values())))


def latest_revision(tx: Transaction, tenant: str) -> int:
    return tx.scalar(select(func.max(sources.c.revision)).filter_by(tenant=tenant)) or 0


def cursor_at(tx: Transaction, tenant: str, revision: int) -> str:
    if not revision:
        return START
    salt = tx.scalar(select(revisions.c.salt).filter_by(revision=revision))
    return f"{revision}-{hashlib.sha256(f'{salt} {tenant}'.encode()).hexdigest()[:16]}"


def revision_of(tx: Transaction, tenant: str, cursor: str) -> int:
    cursor = cursor.removeprefix("\ufeff").strip()
    if cursor == START:
        return 0
    if not (parts := _CURSOR.fullmatch(cursor)):
        raise UsageError(f"{cursor[:40]!r} is not a cursor. Give the one from the last export, or `{START}`.")
    if cursor != cursor_at(tx, tenant, int(parts[1])):
        raise Conflict(
            "This cursor is from another home or tenant, or is newer than the backup that was restored here. "
            f"Empty your copy, and export since `{START}`."
        )
    return int(parts[1])


def changed_page(
    tx: Transaction, tenant: str, since: int, through: int, last: Any, limit: int
) -> Sequence[Any]:
    """The page after the source `last`. One that changes meanwhile moves past `through`."""
    order = sources.c["revision", "id"]
    return tx.rows(
        select(*sources.c["id", "name", "revision"])
        .where(sources.c.tenant == tenant, sources.c.revision <= through)
        .where(tuple_(*order) > ((last.revision, last.id) if last else (since + 1, 0)))
        .order_by(*order)
        .limit(limit)
    )
