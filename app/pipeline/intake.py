"""Gives each source of a job its item. What is known to be unchanged is planned at once, and not read."""

import hashlib
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

import msgspec
from sqlalchemy import exists, select

from tidemill import codec
from tidemill.errors import Problem
from tidemill.pipeline.carrying import release
from tidemill.pipeline.jobs import Ending, add_counts, end_items, restart_items
from tidemill.pipeline.needs import advance
from tidemill.pipeline.plan import Outcome
from tidemill.pipeline.stamps import UNLOCKED, content_stamp
from tidemill.store.database import Transaction, chunked
from tidemill.store.tables import contents, items, jobs, recency, sources
from tidemill.store.visibility import mark_gone

DEEPEST_NESTING = 4
_TOO_DEEP = Problem(
    "too_large", f"This file lies within more than {DEEPEST_NESTING} containers, the limit. Unpack it first."
)
_LISTED = Outcome("skipped", Problem("not_a_file", "This is a folder. Its files are items of their own."))


class Found(NamedTuple):
    """A source as its producer sees it."""

    name: bytes
    size: int = 0
    # Changes whenever the bytes may have. With none, they are always read.
    stamp: str | None = None
    # The hash of the bytes, if they have been put in storage.
    upload: bytes | None = None
    # Set if it ends here and now.
    outcome: Outcome | None = None
    # The user's keys and values for this source alone, as JSON.
    meta: str | None = None
    # Set to take the content that it last held, without looking.
    as_last_read: bool = False
    # Set if a caller over HTTP led to it.
    guarded: bool = False

    def is_unchanged(self, source: Any) -> bool:
        if not (source and source.content_id):
            return False
        # What a password once opened stays open.
        return self.as_last_read or bool(self.stamp and source.stamp in (self.stamp, self.stamp + UNLOCKED))


class Member(msgspec.Struct, array_like=True):
    """A file within an archive or a mail, as its container's content lists it."""

    name: bytes
    size: int = 0
    sha256: bytes | None = None
    outcome: Outcome | None = None


def source_key(tenant: str, name: bytes) -> bytes:
    # The folder's part keeps the sources of one walk close together in the index.
    folder = hashlib.sha256(name.rpartition(b"/")[0]).digest()[:4]
    return folder + hashlib.sha256(b"%s\0%s" % (tenant.encode(), name)).digest()[:16]


def known_sources(tx: Transaction, keys: Iterable[bytes]) -> dict[bytes, Any]:
    has_live_item = exists().where(items.c.source_id == sources.c.id, items.c.live).label("has_live_item")
    known = select(
        *sources.c["key", "id", "content_id", "stamp", "gone"], contents.c.stored, has_live_item
    ).outerjoin(contents, contents.c.id == sources.c.content_id)
    return {source.key: source for source in tx.among(known, sources.c.key, keys)}


class _Container(NamedTuple):
    """What the items of its members take from its own."""

    source_id: int | None = None
    depth: int = 0
    # Jobs unpack in any order, so a member's id does not say how new it is.
    recency: int | None = None


_NO_CONTAINER = _Container()


def admit(tx: Transaction, job_id: int, found: Sequence[Found], within: _Container = _NO_CONTAINER) -> None:
    """Safe to repeat: a source that the job already has starts again only if it has changed."""
    job = tx.first(select(jobs).filter_by(id=job_id))
    if job.state == "cancelled":
        return
    by_key = {source_key(job.tenant, one.name): one for one in found}
    known = known_sources(tx, by_key)
    unknown = [key for key in by_key if key not in known]
    source_ids = dict(zip(unknown, tx.new_ids(sources, len(unknown)), strict=True))
    tx.insert(
        sources,
        [
            {
                "id": new,
                "tenant": job.tenant,
                "name": by_key[key].name,
                "key": key,
                "container_id": within.source_id,
            }
            for key, new in source_ids.items()
        ],
    )
    returned = [source.id for source in known.values() if source.gone]
    tx.among(sources.update().values(gone=None), sources.c.id, returned)
    source_ids |= {key: source.id for key, source in known.items()}
    # Without the sum, SQLite would rather scan the whole job than look each source up.
    in_job = select(*items.c["source_id", "id", "stamp", "status", "content_id", "meta"]).where(
        items.c.job_id + 0 == job_id
    )
    present = {
        item.source_id: item for item in tx.among(in_job, items.c.source_id, (s.id for s in known.values()))
    }

    if job.edition:
        # An item of its own takes the place of one that it carries.
        release(
            tx,
            job_id,
            [one for (one,) in tx.among(select(items.c.id), items.c.source_id, source_ids.values())],
        )

    free_ids = iter(tx.new_ids(items, len(by_key) - len(present)))
    inserted, restarted, endings, unchanged = [], [], [], []
    for key, one in by_key.items():
        item = present.get(source_ids[key])
        is_same = item and not known[key].gone and (item.stamp, item.meta) == (one.stamp, one.meta)
        if item and is_same and not (item.status == "failed" and item.content_id is None):
            continue
        item_id = item.id if item else next(free_ids)
        source = known.get(key)
        is_unchanged = one.is_unchanged(source) and not job.stale_through
        row: dict[str, Any] = {
            "status": "waiting" if is_unchanged else "new",
            "content_id": source.content_id if source and is_unchanged else None,
            "size": one.size,
            "stamp": one.stamp,
            "upload": one.upload,
            "meta": one.meta,
            "guarded": one.guarded,
            "id": item_id,
        }
        if item:
            restarted.append(row)
        else:
            place = {"source_id": source_ids[key], "depth": within.depth, "renewed": within.recency}
            inserted.append(row | place | {"job_id": job_id})
        if one.outcome:
            endings.append(Ending(item_id, job_id, one.outcome))
        elif is_unchanged:
            unchanged.append(item_id)
    restart_items(tx, [row["id"] for row in restarted])
    tx.update(items, restarted)
    tx.insert(items, inserted)
    add_counts(tx, job_id, {"total": len(inserted)})
    if not within.depth:
        _clear_folders(tx, job, found)
    # Members come first, or the job could seem whole without them.
    admit_members(tx, unchanged)
    end_items(tx, endings)
    advance(tx, unchanged)


def failed_folders(tx: Transaction, tenant: str, found: Sequence[Found]) -> list[int]:
    """The sources that are folders of these files. One that could not be listed became a failed source."""
    folders: set[bytes] = set()
    for folder in {one.name.rpartition(b"/")[0] for one in found if one.name.startswith(b"/") and one.stamp}:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(b"/")[0]
    known = known_sources(tx, (source_key(tenant, folder) for folder in folders))
    return [source.id for source in known.values() if not source.gone]


def _clear_folders(tx: Transaction, job: Any, found: Sequence[Found]) -> None:
    if cleared := failed_folders(tx, job.tenant, found):
        mark_gone(tx, cleared, "deleted")
        failed = select(items.c.id, items.c.job_id).where(items.c.status == "failed")
        own = [
            item_id for item_id, job_id in tx.among(failed, items.c.source_id, cleared) if job_id == job.id
        ]
        restart_items(tx, own)
        end_items(tx, [Ending(item_id, job.id, _LISTED) for item_id in own])


def admit_members(tx: Transaction, item_ids: Collection[int]) -> None:
    """Give an item to each member of those of these items that are containers."""
    containers = (
        select(*items.c["job_id", "depth", "source_id", "meta"], sources.c.name, contents.c.members)
        .add_columns(recency().label("recency"))
        .join(sources, sources.c.id == items.c.source_id)
        .join(contents, contents.c.id == items.c.content_id)
        .where(contents.c.members.is_not(None))
    )
    for container in tx.among(containers, items.c.id, item_ids):
        depth = container.depth + 1
        members = codec.decode(container.members, list[Member])
        found = [_as_found(container.name, member, depth)._replace(meta=container.meta) for member in members]
        for chunk in chunked(found, 1000):
            admit(tx, container.job_id, chunk, _Container(container.source_id, depth, container.recency))
        _drop_former_members(tx, container.source_id)


def _drop_former_members(tx: Transaction, source_id: int) -> None:
    """By what the container holds now, since a job that was overtaken still unpacks what it held before."""
    held = select(sources.c.name, contents.c.members).join(contents, contents.c.id == sources.c.content_id)
    now = tx.first(held.where(sources.c.id == source_id, sources.c.gone.is_(None)))
    members = codec.decode(now.members, list[Member]) if now and now.members else []
    names = {_name_within(now.name, member) for member in members}
    known = tx.rows(select(sources.c.id, sources.c.name).filter_by(container_id=source_id, gone=None))
    mark_gone(tx, [source.id for source in known if source.name not in names], "deleted")


def _name_within(container: bytes, member: Member) -> bytes:
    return b"%s!/%s" % (container, member.name)


def _as_found(container: bytes, member: Member, depth: int) -> Found:
    name = _name_within(container, member)
    stamp = content_stamp(member.sha256.hex()) if member.sha256 else None
    if depth > DEEPEST_NESTING:
        return Found(name, member.size, outcome=Outcome("failed", _TOO_DEEP))
    return Found(name, member.size, stamp, member.sha256, member.outcome)
