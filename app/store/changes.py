"""Which sources' rows or chunks may have changed since a cursor.

A source has one entry, which each change overwrites. Writers take turns, so a reader that sees a revision
has seen every commit before it.
"""

import hashlib
import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Index, Table, Text, exists, func, select, tuple_

from tidemill.errors import Conflict, UsageError
from tidemill.store.copies import copies, families_of, members_of
from tidemill.store.database import Transaction
from tidemill.store.mentions import sharing_an_invoice
from tidemill.store.tables import Id, contents, items, metadata, sources

START = "start"

changes = Table(
    "tidemill_changes",
    metadata,
    Column("source_id", Id, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("revision", Id, nullable=False),
    # What it held then, by which a later change finds the copies that it leaves behind.
    Column("content_id", Id),
    Index("tidemill_changes_in_order", "tenant", "revision", "source_id"),
)

# Another home, or this one after a restore, comes to the same numbers with other salts.
revisions = Table(
    "tidemill_revisions",
    metadata,
    Column("revision", Id, primary_key=True, autoincrement=False),
    Column("salt", BigInteger, nullable=False),
)

_CURSOR = re.compile(r"([1-9][0-9]{0,17})-[0-9a-f]{16}")
_NEXT_REVISION = select(func.coalesce(func.max(revisions.c.revision), 0) + 1)
_AS_NOTED = select(
    *sources.c["id", "tenant", "content_id", "gone"], changes.c.content_id.label("noted_content")
).outerjoin(changes, changes.c.source_id == sources.c.id)
_OVERWRITE = (
    f"INSERT INTO {changes.name} (source_id, tenant, revision, content_id) VALUES (?, ?, ?, ?) "
    "ON CONFLICT (source_id) DO UPDATE SET revision = excluded.revision, content_id = excluded.content_id"
)
_OF_ITEMS = _AS_NOTED.join(items, items.c.source_id == sources.c.id)
_same, _earlier, _later = contents.alias(), sources.alias(), items.alias()
_ENDED_HOLDERS = (
    select(_later.c.source_id)
    .join_from(contents, _later, _later.c.content_id == contents.c.id)
    .where(_later.c.finished_at.is_not(None))
)
_IN_A_FAMILY = select(contents.c.sha256).where(
    exists().where(copies.c.sha256 == contents.c.sha256)
    | exists().where(copies.c.family == contents.c.sha256)
)


def _copies_after(content_id: Any) -> Any:
    """For each source that is or was the first to hold this content, the later ones with the same bytes."""
    has_earlier = exists().where(
        _earlier.c.content_id == content_id,
        _earlier.c.id + 0 < sources.c.id,
        _earlier.c.tenant == sources.c.tenant,
        _earlier.c.gone.is_(None),
    )
    return (
        select(_later.c.source_id)
        .select_from(sources)
        .outerjoin(changes, changes.c.source_id == sources.c.id)
        .join(contents, contents.c.id == content_id)
        .join(_same, _same.c.sha256 == contents.c.sha256)
        # The sum keeps the planner to the index on contents.
        .join(_later, (_later.c.content_id == _same.c.id) & (_later.c.source_id + 0 > sources.c.id))
        .where(_later.c.finished_at.is_not(None), contents.c.shape.is_not(None), ~has_earlier)
    )


_JOINED_COPIES, _LEFT_COPIES = _copies_after(sources.c.content_id), _copies_after(changes.c.content_id)


def note_items(tx: Transaction, item_ids: Collection[int]) -> None:
    """Call it after the write, in the same transaction."""
    _note(tx, tx.among(_OF_ITEMS, items.c.id, item_ids))


def note_sources(tx: Transaction, source_ids: Collection[int]) -> None:
    _note(tx, tx.among(_AS_NOTED, sources.c.id, source_ids))


def note_families(tx: Transaction, hashes: Collection[bytes]) -> None:
    """The families of these files grow or part, which changes their `duplicate_of`."""
    note_sources(tx, _family_holders(tx, hashes))


def _note(tx: Transaction, changed: Sequence[Any]) -> None:
    if not changed:
        return
    revision = tx.scalar(_NEXT_REVISION)
    tx.insert(revisions, [{"revision": revision, "salt": secrets.randbits(62)}])
    entries = [_entry(one, revision, None if one.gone else one.content_id) for one in changed]
    # These keep their noted content, since their own move, if any, has yet to be noted.
    entries += [_entry(one, revision, one.noted_content) for one in _affected_others(tx, changed)]
    tx.many(_OVERWRITE, entries)


def _entry(source: Any, revision: int, content_id: int | None) -> dict[str, Any]:
    return {"source_id": source.id, "tenant": source.tenant, "revision": revision, "content_id": content_id}


def _affected_others(tx: Transaction, changed: Sequence[Any]) -> list[Any]:
    """Rows name other sources: the first with their content, and those with the same invoice."""
    own, tenants = {one.id for one in changed}, {one.tenant for one in changed}
    affected = _affected_copies(tx, changed) | sharing_an_invoice(tx, own)
    others = tx.among(_AS_NOTED, sources.c.id, affected - own)
    return [one for one in others if one.tenant in tenants and not one.gone]


def _affected_copies(tx: Transaction, changed: Sequence[Any]) -> set[int]:
    """A row names the first source with its content, so it changes when that one comes or goes."""
    moved = [one for one in changed if one.gone or one.content_id != one.noted_content]
    if not moved:
        return set()
    found = tx.among(_JOINED_COPIES, sources.c.id, [one.id for one in moved if one.content_id])
    found += tx.among(_LEFT_COPIES, sources.c.id, [one.id for one in moved if one.noted_content])
    affected = {source_id for (source_id,) in found}
    if tx.first(select(copies.c.sha256).limit(1)):
        held = {content for one in moved for content in (one.content_id, one.noted_content) if content}
        affected |= _family_holders(tx, [sha256 for (sha256,) in tx.among(_IN_A_FAMILY, contents.c.id, held)])
    return affected


def _family_holders(tx: Transaction, hashes: Collection[bytes]) -> set[int]:
    members = members_of(tx, set(families_of(tx, hashes).values()))
    return {source_id for (source_id,) in tx.among(_ENDED_HOLDERS, contents.c.sha256, members)}


def unnoted_sources(tx: Transaction) -> list[int]:
    """Those that have ended or gone, yet have no entry."""
    has_ended = exists().where(items.c.source_id == sources.c.id, items.c.finished_at.is_not(None))
    is_noted = exists().where(changes.c.source_id == sources.c.id)
    return tx.scalars(select(sources.c.id).where(~is_noted, has_ended | sources.c.gone.is_not(None)))


def latest_revision(tx: Transaction, tenant: str) -> int:
    return int(tx.scalar(select(func.max(changes.c.revision)).filter_by(tenant=tenant)) or 0)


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
    tx: Transaction, tenant: str, after: tuple[int, int], through: int, limit: int
) -> Sequence[Any]:
    """`after` is a revision and a source's id. A source that changes meanwhile moves past `through`."""
    return tx.rows(
        select(*sources.c["id", "name"], changes.c.revision)
        .join_from(changes, sources, sources.c.id == changes.c.source_id)
        .where(changes.c.tenant == tenant, changes.c.revision <= through)
        .where(tuple_(changes.c.revision, changes.c.source_id) > after)
        .order_by(changes.c.revision, changes.c.source_id)
        .limit(limit)
    )
