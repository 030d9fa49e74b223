"""Gives each source of a job its item. What is known to be unchanged is planned at once, and not read."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from sqlalchemy import case, select

from tidemill.datatypes.outcomes import Ending, Outcome
from tidemill.errors import Problem
from tidemill.pipeline.needs import advance
from tidemill.pipeline.state import records
from tidemill.pipeline.state.jobs import add_counts, drop_unchanged, end_items, reopen, restart_items
from tidemill.pipeline.state.members import members_by_name
from tidemill.sources.found import Found
from tidemill.sources.stamps import content_stamp
from tidemill.store.columns import joined_changes, merged_meta
from tidemill.store.database import Transaction, chunked
from tidemill.store.queries.changes import new_revision
from tidemill.store.queries.deletions import forgotten_since, with_containers
from tidemill.store.queries.records import source_key
from tidemill.store.schema.core import contents, items, jobs, outputs, sources

DEEPEST_NESTING = 4
_TOO_DEEP = Problem(
    "too_large", f"This file lies within more than {DEEPEST_NESTING} containers, the limit. Unpack it first."
)
_LISTED = Outcome("skipped", Problem("not_a_file", "This is a folder. Its files are items of their own."))


def known_sources(tx: Transaction, keys: Iterable[bytes]) -> dict[bytes, Any]:
    known = select(
        *sources.c["key", "id", "name", "content_id", "stamp", "gone", "listing", "meta"], contents.c.stored
    )
    return {
        source.key: source
        for source in tx.among(
            known.outerjoin(contents, contents.c.id == sources.c.content_id), sources.c.key, keys
        )
    }


class _Container(NamedTuple):
    """What its members take from it and from its item."""

    source_id: int
    listing: int
    meta: str | None
    # If its record has since gone or taken other bytes, the listing that did so.
    overtaken_at: int | None


def admit(tx: Transaction, job_id: int, found: Sequence[Found], within: _Container | None = None) -> None:
    """Safe to repeat: a source that the job already has starts again only if it has changed."""
    job = tx.first(select(jobs).filter_by(id=job_id))
    if job.state == "cancelled":
        return
    if forgotten := forgotten_since(tx, job.tenant, job.began):
        barred = {one.name for one in found if not forgotten.isdisjoint(with_containers(one.name))}
        found = [one for one in found if one.name not in barred]
        _keep_out(tx, job.tenant, () if within else barred)
    _Admission(tx, job, found, within).commit()


def _keep_out(tx: Transaction, tenant: str, names: Collection[bytes]) -> None:
    """These were forgotten before they were listed. Their names keep a reindex from taking them in."""
    gone = {"tenant": tenant, "gone": "forgotten", "listing": tx.between_listings()}
    ids = tx.new_ids(sources, len(names))
    rows = [
        gone | {"id": id, "name": name, "key": source_key(tenant, name)}
        for id, name in zip(ids, names, strict=True)
    ]
    tx.insert(sources, rows, "ON CONFLICT DO NOTHING")


class _Admission:
    def __init__(self, tx: Transaction, job: Any, found: Sequence[Found], within: _Container | None) -> None:
        self._tx, self._job, self._within = tx, job, within
        self._found: dict[bytes, Found] = {}
        for one in found:
            earlier = self._found.get(key := source_key(job.tenant, one.name))
            self._found[key] = one._replace(meta=joined_changes(earlier.meta, one.meta)) if earlier else one
        self._known = known_sources(tx, self._found)
        # A reindex saw its sources when it began.
        self._listing = (
            within.listing if within else job.began if job.staged and not job.submitted else tx.next_listing()
        )

    def commit(self) -> None:
        tx, job, known = self._tx, self._job, self._known
        known_ids = [source.id for source in known.values()]
        # Without the sum, SQLite would rather scan the whole job than look each source up.
        in_job = select(*items.c["source_id", "id", "stamp", "status", "content_id", "meta"]).where(
            items.c.job_id + 0 == job.id, ~items.c.replaced
        )
        present = {item.source_id: item for item in tx.among(in_job, items.c.source_id, known_ids)}
        if job.unchanged:
            # An item of its own takes the place of an earlier one.
            drop_unchanged(
                tx, job.id, [one for (one,) in tx.among(select(items.c.id), items.c.source_id, known_ids)]
            )
        with_lost_members = select(sources.c.container_id).filter_by(error_code="missing")
        to_unpack = {one for (one,) in tx.among(with_lost_members, sources.c.container_id, known_ids)}

        # What it had read may have been cleared from the cache while it stood still.
        stale = select(outputs.c.source_id).where(outputs.c.state == "stale", outputs.c.job_id + 0 == job.id)
        ended = [source_id for source_id, item in present.items() if item.status == "done"]
        cleared = {one for (one,) in tx.among(stale, outputs.c.source_id, ended)}

        rows = {key: self._item(one, known.get(key), to_unpack) for key, one in self._found.items()}
        again = {}
        for key, source in known.items():
            if item := present.get(source.id):
                is_unread = source.id in cleared or (item.status == "failed" and item.content_id is None)
                is_same = item.stamp == rows[key]["stamp"] or self._found[key].has_stamp(item.stamp)
                if is_same and item.meta == rows[key]["meta"] and not (source.gone or is_unread):
                    del rows[key]
                else:
                    again[key] = item.id
        restarted = restart_items(tx, again.values())
        new_ids = iter(tx.new_ids(items, len(rows) - len(again)))
        for key, row in rows.items():
            row["id"] = restarted[again[key]] if key in again else next(new_ids)
        source_ids = self._note_sources(rows)
        tx.update(items, [rows[key] for key in again])
        tx.insert(
            items,
            [
                row | {"job_id": job.id, "source_id": source_ids[key]}
                for key, row in rows.items()
                if key not in again
            ],
        )
        add_counts(tx, job.id, {"total": len(rows) - len(again)})
        if rows and job.state == "finished":
            reopen(tx, job.id)

        self._clear_folders()
        unchanged = [row["id"] for row in rows.values() if row["content_id"]]
        # Members come first, or the job could seem whole without them.
        admit_members(tx, unchanged)
        end_items(
            tx,
            [
                Ending(row["id"], job.id, end)
                for key, row in rows.items()
                if (end := self._found[key].outcome)
            ],
        )
        advance(tx, unchanged)

    def _item(self, one: Found, source: Any, to_unpack: Collection[int]) -> dict[str, Any]:
        is_unchanged = one.is_unchanged(source)
        content_id = source.content_id if is_unchanged else one.content_id
        if one.outcome or self._job.stale_through or (source and source.id in to_unpack):
            content_id = None
        is_unseen = one.out_of_reach or (self._job.repeats and not self._within)
        return {
            "status": "waiting" if content_id else "new",
            "content_id": content_id,
            "size": one.size,
            "stamp": source.stamp if is_unchanged and content_id else one.stamp,
            "upload": one.upload,
            "meta": self._within.meta if self._within else merged_meta(source and source.meta, one.meta),
            "guarded": one.guarded,
            "depth": one.depth,
            # What has not seen the file overtakes no item that has.
            "listing": source.listing if is_unseen and source else self._listing,
        }

    def _note_sources(self, rows: dict[bytes, dict[str, Any]]) -> dict[bytes, int]:
        """Give each a record if it has none, and its metadata. Returns their ids."""
        tx, known, within = self._tx, self._known, self._within
        overtaken_at = within and within.overtaken_at
        unknown = [key for key in rows if key not in known]
        returned = [
            key
            for key in rows
            if key in known and known[key].gone and known[key].listing <= self._listing and not overtaken_at
        ]
        revision = new_revision(tx) if unknown or returned else 0

        def record(row: dict[str, Any]) -> dict[str, Any]:
            if overtaken_at:
                return {"gone": "deleted", "listing": overtaken_at}
            return {
                "gone": None,
                "item_id": row["id"],
                "status": "pending",
                "meta": row["meta"],
                "revision": revision,
            }

        new = dict(zip(unknown, tx.new_ids(sources, len(unknown)), strict=True))
        place = {"tenant": self._job.tenant, "container_id": within and within.source_id}
        tx.insert(
            sources,
            [
                place | record(rows[key]) | {"name": self._found[key].name, "key": key, "id": new[key]}
                for key in new
            ],
        )
        tx.update(sources, [record(rows[key]) | {"id": known[key].id} for key in returned])
        present = (known[key] for key in rows if key in known and not known[key].gone)
        records.set_metadata(
            tx, {one.id: meta for one in present if (meta := rows[one.key]["meta"]) != one.meta}
        )
        return {key: source.id for key, source in known.items()} | new

    def _clear_folders(self) -> None:
        tx = self._tx
        if cleared := failed_folders(tx, self._job.tenant, self._found.values()):
            records.remove(tx, cleared, "deleted", self._listing)
            failed = select(items.c.id).where(
                items.c.status == "failed", items.c.job_id + 0 == self._job.id, ~items.c.replaced
            )
            own = restart_items(tx, [item_id for (item_id,) in tx.among(failed, items.c.source_id, cleared)])
            end_items(tx, [Ending(item_id, self._job.id, _LISTED) for item_id in own.values()])


def failed_folders(tx: Transaction, tenant: str, found: Iterable[Found]) -> list[int]:
    """The sources that are folders of these files. One that could not be listed became a failed source."""
    folders: set[bytes] = set()
    for folder in {
        one.name.rpartition(b"/")[0]
        for one in found
        if one.name.startswith(b"/") and one.stamp and not one.depth
    }:
        while folder and folder not in folders:
            folders.add(folder)
            folder = folder.rpartition(b"/")[0]
    known = known_sources(tx, (source_key(tenant, folder) for folder in folders))
    return [source.id for source in known.values() if not source.gone]


def admit_members(tx: Transaction, item_ids: Collection[int]) -> None:
    """Give an item to each member of those of these items that are containers."""
    has_moved_on = (sources.c.listing > items.c.listing) & sources.c.content_id.is_distinct_from(
        items.c.content_id
    )
    containers = (
        select(
            *items.c["job_id", "depth", "source_id", "listing"],
            *sources.c["name", "meta"],
            contents.c.members,
        )
        .add_columns(
            case((sources.c.gone.is_not(None) | has_moved_on, sources.c.listing)).label("overtaken_at")
        )
        .join(sources, sources.c.id == items.c.source_id)
        .join(contents, contents.c.id == items.c.content_id)
        .where(contents.c.members.is_not(None))
    )
    for one in tx.among(containers, items.c.id, item_ids):
        container = _Container(one.source_id, one.listing, one.meta, one.overtaken_at)
        for chunk in chunked(found_within(one.name, one.members, one.depth + 1), 1000):
            admit(tx, one.job_id, chunk, container)


def found_within(container: bytes, packed: bytes, depth: int) -> list[Found]:
    return [
        Found(name, one.size, outcome=Outcome("failed", _TOO_DEEP), depth=depth)
        if depth > DEEPEST_NESTING
        else Found(
            name,
            one.size,
            content_stamp(one.sha256.hex()) if one.sha256 else None,
            one.sha256,
            one.outcome,
            depth=depth,
        )
        for name, one in members_by_name(container, packed).items()
    ]
