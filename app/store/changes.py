"""Which sources' rows or chunks may have changed since a cursor.

A source has one entry, which each change overwrites. Writers take turns, so a reader that sees a revision
has seen every commit before it.
"""

import hashlib
import re
import secrets
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import BigInteger, Column, Index, Table, Text, exists, func, select, text, tuple_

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
    # The content whose other holders have been noted for its coming.
    Column("content_id", Id),
    # When another of its items last became its row, which left its chunks as they were.
    Column("turned", Id),
    Index("tidemill_changes_in_order", "tenant", "revision", "source_id"),
    Index(
        "tidemill_changes_by_turn", "tenant", "turned", "source_id", sqlite_where=text("turned IS NOT NULL")
    ),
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
_HAS_EARLIER = exists().where(
    _earlier.c.content_id == sources.c.content_id,
    _earlier.c.id + 0 < sources.c.id,
    _earlier.c.tenant == sources.c.tenant,
    _earlier.c.gone.is_(None),
)
# For each source that is the first to hold its content, the later ones with the same bytes.
_COPIES_AFTER = (
    select(_later.c.source_id)
    .join_from(sources, contents, contents.c.id == sources.c.content_id)
    .join(_same, _same.c.sha256 == contents.c.sha256)
    # The sum keeps the planner to the index on contents.
    .join(_later, (_later.c.content_id == _same.c.id) & (_later.c.source_id + 0 > sources.c.id))
    .where(_later.c.finished_at.is_not(None), _same.c.shape.is_not(None), ~_HAS_EARLIER)
)


def note_items(tx: Transaction, item_ids: Collection[int]) -> None:
    """Call it after the write, in the same transaction."""
    _note(tx, tx.among(_OF_ITEMS, items.c.id, item_ids))


def note_sources(tx: Transaction, source_ids: Collection[int]) -> None:
    _note(tx, tx.among(_AS_NOTED, sources.c.id, source_ids))


def note_turns(tx: Transaction, item_ids: Collection[int]) -> None:
    """These have become their sources' rows again, and no chunk has changed."""
    if source_ids := [one for (one,) in tx.among(select(items.c.source_id), items.c.id, item_ids)]:
        tx.among(changes.update().values(turned=_new_revision(tx)), changes.c.source_id, source_ids)


def note_families(tx: Transaction, hashes: Collection[bytes], tenant: str | None = None) -> None:
    """The families of these files grow, or part for one tenant, which changes their `duplicate_of`."""
    holders = _AS_NOTED.where(sources.c.tenant == tenant) if tenant else _AS_NOTED
    _note(tx, tx.among(holders, sources.c.id, _family_holders(tx, hashes)))


def note_leaving(tx: Transaction, source_ids: Collection[int]) -> None:
    """Call it before these sources take on another content. They are noted themselves as their items end."""
    leaving = tx.among(_AS_NOTED, sources.c.id, source_ids)
    _write(tx, _others(tx, leaving, _affected_copies(tx, leaving)))
    tx.among(changes.update().values(content_id=None), changes.c.source_id, source_ids)


def _note(tx: Transaction, changed: Sequence[Any]) -> None:
    """Rows name other sources: the first with their content, and those with the same invoice."""
    if not changed:
        return
    own = {one.id for one in changed}
    moved = [one for one in changed if one.gone or one.content_id != one.noted_content]
    affected = _affected_copies(tx, moved) | sharing_an_invoice(tx, own)
    entries = [(one, None if one.gone else one.content_id) for one in changed]
    _write(tx, entries + _others(tx, changed, affected - own))


def _others(
    tx: Transaction, changed: Sequence[Any], affected: Collection[int]
) -> list[tuple[Any, int | None]]:
    """They keep their noted content, since their own move, if any, has yet to be noted."""
    tenants = {one.tenant for one in changed}
    found = tx.among(_AS_NOTED, sources.c.id, affected)
    return [(one, one.noted_content) for one in found if one.tenant in tenants and not one.gone]


def _new_revision(tx: Transaction) -> int:
    revision: int = tx.scalar(_NEXT_REVISION)
    tx.insert(revisions, [{"revision": revision, "salt": secrets.randbits(62)}])
    return revision


def _write(tx: Transaction, entries: Sequence[tuple[Any, int | None]]) -> None:
    if entries:
        revision = _new_revision(tx)
        # One statement may overwrite a row only once.
        rows = {
            source_id: {
                "source_id": source_id,
                "tenant": tenant,
                "revision": revision,
                "content_id": content_id,
            }
            for (source_id, tenant, *_), content_id in entries
        }
        tx.insert(changes, list(rows.values()), _OVERWRITE)


def _affected_copies(tx: Transaction, moved: Sequence[Any]) -> set[int]:
    """Those whose `duplicate_of` may change as these sources come to their content, or leave it."""
    held = {one.id: one.content_id for one in moved if one.content_id}
    affected = {source_id for (source_id,) in tx.among(_COPIES_AFTER, sources.c.id, held)}
    if held and tx.first(select(copies.c.sha256).limit(1)):
        related = tx.among(_IN_A_FAMILY, contents.c.id, set(held.values()))
        affected |= _family_holders(tx, [sha256 for (sha256,) in related])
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
    return max(
        tx.scalar(select(func.max(column)).where(changes.c.tenant == tenant, column.is_not(None))) or 0
        for column in changes.c["revision", "turned"]
    )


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
    tx: Transaction, tenant: str, since: int, through: int, last: Any, limit: int, *, turned: bool = False
) -> Sequence[Any]:
    """The page after the entry `last`. A source that changes meanwhile moves past `through`.

    With `turned`, instead those of which only the row has changed.
    """
    revision = changes.c.turned if turned else changes.c.revision
    query = (
        select(*sources.c["id", "name"], revision.label("revision"))
        .join_from(changes, sources, sources.c.id == changes.c.source_id)
        .where(changes.c.tenant == tenant, revision <= through)
        .where(tuple_(revision, changes.c.source_id) > ((last.revision, last.id) if last else (since + 1, 0)))
        .order_by(revision, changes.c.source_id)
        .limit(limit)
    )
    # The sum keeps the planner to the index on turns.
    return tx.rows(query.where(changes.c.revision + 0 <= since) if turned else query)
