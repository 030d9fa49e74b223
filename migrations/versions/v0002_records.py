"""Stores each source's record and the watched folders, which the first format derived from its jobs."""

import hashlib
import json
import secrets
from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import Any

import msgspec
import sqlalchemy as sa
from alembic import op
from pyroaring import BitMap64

from tidemill.store.database import Transaction

revision = "0002"
down_revision = "0001"

_ID = sa.BigInteger().with_variant(sa.Integer(), "sqlite")
_PAGE = 5000
_UNFINISHED = ("new", "identifying", "waiting")
# Of the built-in steps that are not for every kind.
_KINDS = {
    "parse": "document",
    "ocr": "document,image",
    "thumbnail": "document,image,video",
    "scenes": "video",
    **dict.fromkeys(("caption", "embed-image", "label"), "image,video"),
    **dict.fromkeys(("minutes", "minutes-notes", "transcribe"), "audio,video"),
}


def _where(condition: str) -> dict[str, Any]:
    return {"sqlite_where": sa.text(condition), "postgresql_where": sa.text(condition)}


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, sa.BigInteger(), server_default="0", nullable=False)


def _flag(name: str) -> sa.Column[bool]:
    return sa.Column(name, sa.Boolean(), server_default=sa.false(), nullable=False)


def upgrade() -> None:
    tx = Transaction(op.get_bind(), 0)
    outputs, watches, item_sets = _add_schema(tx)
    _fill_jobs(tx, item_sets)
    records = _Records(tx, outputs)
    records.fill()
    _fill_watches(tx, watches, records.stops)
    _drop_schema()


def _add_schema(tx: Transaction) -> tuple[sa.Table, sa.Table, sa.Table]:
    item_sets = op.create_table(
        "tidemill_item_sets",
        sa.Column("digest", sa.LargeBinary(), primary_key=True),
        sa.Column("bitmap", sa.LargeBinary(), nullable=False),
    )
    # Alembic cannot add a foreign key to a table of SQLite's, though SQLite can.
    op.execute(
        f"ALTER TABLE tidemill_jobs ADD COLUMN unchanged {'BLOB' if tx.is_sqlite else 'BYTEA'} "
        "REFERENCES tidemill_item_sets (digest)"
    )
    op.alter_column("tidemill_jobs", "carried_at", new_column_name="listed_at")
    op.alter_column("tidemill_items", "outworn", new_column_name="replaced")
    op.drop_index("tidemill_items_live")
    op.drop_index("tidemill_items_by_source")
    added: dict[str, list[sa.Column[Any]]] = {
        "jobs": [_count("began"), _flag("repeats")],
        "recipes": [sa.Column("kinds", sa.Text())],
        "contents": [sa.Column("properties", sa.LargeBinary())],
        "results": [sa.Column("properties", sa.LargeBinary())],
        "stops": [_count("edition")],
        "items": [_count("listing"), _flag("held")],
        "sources": [
            _count("listing"),
            sa.Column("item_id", _ID),
            *(
                sa.Column(name, sa.Text())
                for name in ("status", "error_code", "error_message", "meta", "date")
            ),
            _flag("last_run_failed"),
            _count("revision"),
        ],
    }
    for table, columns in added.items():
        for column in columns:
            op.add_column(f"tidemill_{table}", column)
    op.execute("UPDATE tidemill_items SET listing = coalesce(renewed, id), replaced = false")
    op.create_index("tidemill_items_by_source", "tidemill_items", ["source_id", "id"], unique=True)
    op.create_index(
        "tidemill_items_in_job",
        "tidemill_items",
        ["source_id", "job_id"],
        unique=True,
        **_where("replaced IS FALSE"),
    )
    outputs = op.create_table(
        "tidemill_outputs",
        sa.Column(
            "source_id", _ID, sa.ForeignKey("tidemill_sources.id"), primary_key=True, autoincrement=False
        ),
        sa.Column("step", sa.Text(), primary_key=True),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("job_id", _ID, nullable=False),
        sa.Column("stop", sa.Integer(), nullable=False),
        sa.Column("recipe_id", _ID, nullable=False),
        sa.Column("listing", _ID, nullable=False),
        sa.Column("item_id", _ID),
        sa.ForeignKeyConstraint(["job_id", "stop"], ["tidemill_stops.job_id", "tidemill_stops.position"]),
        sa.ForeignKeyConstraint(["source_id", "item_id"], ["tidemill_items.source_id", "tidemill_items.id"]),
        sqlite_with_rowid=False,
    )
    watches = op.create_table(
        "tidemill_watches",
        sa.Column("place", sa.LargeBinary(), primary_key=True),
        sa.Column("steps", sa.Text(), primary_key=True),
        sa.Column("tenant", sa.Text(), nullable=False),
        sa.Column("order", sa.Text(), nullable=False),
        sa.Column("meta", sa.Text()),
        sa.Column("job_id", _ID, sa.ForeignKey("tidemill_jobs.id"), nullable=False),
    )
    op.create_table(
        "tidemill_deletions",
        sa.Column("tenant", sa.Text(), primary_key=True),
        sa.Column("listing", _ID, primary_key=True, autoincrement=False),
        sa.Column("names", sa.LargeBinary(), nullable=False),
    )
    op.execute(
        "INSERT INTO tidemill_counters SELECT 'listing', value + 1 "
        "FROM tidemill_counters WHERE name = 'tidemill_items'"
    )
    op.execute(
        "UPDATE tidemill_counters SET name = 'storage_purges', value = 0 WHERE name = 'tidemill_spans'"
    )
    for step, kinds in _KINDS.items():
        tx.run(
            sa.text("UPDATE tidemill_recipes SET kinds = :kinds WHERE step = :step").bindparams(
                kinds=kinds, step=step
            )
        )
    return outputs, watches, item_sets


def _drop_schema() -> None:
    for table in ("spans", "changes", "forgettings"):
        op.drop_table(f"tidemill_{table}")
    for table, column in (("jobs", "series"), ("jobs", "edition"), ("items", "live"), ("items", "renewed")):
        op.drop_column(f"tidemill_{table}", column)
    op.create_index("tidemill_sources_by_revision", "tidemill_sources", ["tenant", "revision", "id"])
    op.create_index("tidemill_sources_by_date", "tidemill_sources", ["date"], **_where("date IS NOT NULL"))
    op.create_index(
        "tidemill_outputs_by_stop", "tidemill_outputs", ["job_id", "stop"], **_where("state = 'done'")
    )


def _table(tx: Transaction, name: str) -> sa.Table:
    return sa.Table(f"tidemill_{name}", sa.MetaData(), autoload_with=tx.connection, resolve_fks=False)


def _fill_jobs(tx: Transaction, item_sets: sa.Table) -> None:
    """The spans of earlier items that a job carried become a set."""
    jobs, spans, items = (_table(tx, name) for name in ("jobs", "spans", "items"))
    tx.run(jobs.update().values(began=tx.counter("listing")))
    # A carried item may be in progress again. Its own job sees it through, and the others let go of it.
    reopened = BitMap64(tx.scalars(sa.select(items.c.id).where(items.c.finished_at.is_(None))))
    for job in tx.rows(
        sa.select(*jobs.c["id", "series", "edition", "total"]).where(jobs.c.edition.is_not(None))
    ):
        own = sa.select(*spans.c["first_item", "last_item"]).filter_by(series=job.series)
        ids = BitMap64()
        for first, last in tx.rows(
            own.where(spans.c.since <= job.edition, spans.c.until.is_(None) | (spans.c.until > job.edition))
        ):
            ids.add_range(first, last + 1)
        total = job.total - ids.intersection_cardinality(reopened)
        ids -= reopened
        ids.run_optimize()
        digest = hashlib.sha256(packed := ids.serialize()).digest()[:16]
        tx.insert(item_sets, [{"digest": digest, "bitmap": packed}], "ON CONFLICT DO NOTHING")
        tx.update(jobs, [{"unchanged": digest, "total": total, "id": job.id}])
    has_ended = jobs.c.total == jobs.c.done + jobs.c.failed + jobs.c.skipped + jobs.c.cancelled
    whole = jobs.update().where(jobs.c.submitted, jobs.c.state == "running", has_ended)
    tx.run(whole.values(state="finished", finished_at=sa.func.coalesce(jobs.c.listed_at, jobs.c.created_at)))
    unfinished = sa.select(jobs.c.id).where(jobs.c.staged, jobs.c.finished_at.is_(None))
    tx.run(
        items.update()
        .where(items.c.job_id.in_(unfinished), ~items.c.live, items.c.finished_at.is_not(None))
        .values(held=True)
    )


def _merged(*columns: str | None) -> str | None:
    given = [column for column in columns if column]
    if len(set(given)) < 2:
        return given[0] if given else None
    return msgspec.json.encode(
        {key: value for one in given for key, value in json.loads(one).items()}, order="sorted"
    ).decode()


class _Item(msgspec.Struct, gc=False):
    source_id: int
    id: int
    job_id: int
    status: str
    error_code: str | None
    error_message: str | None
    content_id: int | None
    listing: int
    live: bool
    held: bool
    meta: str | None


class _Records:
    """A record shows what search answered with: for each step, the last item that ran it well."""

    def __init__(self, tx: Transaction, outputs: sa.Table) -> None:
        self._tx, self._outputs = tx, outputs
        names = "sources", "items", "needs", "results", "contents", "changes"
        self._sources, self._items, self._needs, self._results, self._contents, self._changes = (
            _table(tx, name) for name in names
        )
        self._job_metas = dict(tx.rows(sa.text("SELECT id, meta FROM tidemill_jobs WHERE meta IS NOT NULL")))
        self.stops: dict[int, list[Any]] = defaultdict(list)
        shown = (
            "SELECT job_id, position, recipe_id, step, kinds FROM tidemill_stops, tidemill_recipes r "
            "WHERE r.id = recipe_id AND NOT hidden"
        )
        for job_id, *stop in tx.rows(sa.text(shown)):
            self.stops[job_id].append(stop)
        # For those whose rows are not what a reader of changes last saw.
        self._revision = tx.scalar(sa.text("SELECT coalesce(max(revision), 0) + 1 FROM tidemill_revisions"))
        tx.insert(_table(tx, "revisions"), [{"revision": self._revision, "salt": secrets.randbits(62)}])

    def fill(self) -> None:
        tx, items, needs, results = self._tx, self._items, self._needs, self._results
        for page in self._pages():
            span = page[0].id, page[-1].id
            columns = items.c[tuple(_Item.__struct_fields__)]
            found = [
                _Item(*row)
                for row in tx.rows(
                    sa.select(*columns)
                    .where(items.c.source_id.between(*span))
                    .order_by(*items.c["source_id", "listing", "id"])
                )
            ]
            whole = {
                item.id: _merged(self._job_metas[item.job_id], item.meta)
                for item in found
                if item.job_id in self._job_metas
            }
            tx.update(items, [{"meta": meta, "id": item_id} for item_id, meta in whole.items()])
            for item in found:
                item.meta = whole.get(item.id, item.meta)
            # By item and stop, whether anything was read. Only a failed item's results need to be looked at.
            stops = sa.select(*needs.c["item_id", "stop"]).distinct()
            states = dict.fromkeys(
                map(tuple, tx.among(stops, needs.c.item_id, [item.id for item in found])), "done"
            )
            troubled = {item.id for item in found if item.status != "done"}
            read = set(
                map(
                    tuple,
                    tx.among(
                        stops.where(results.c.id == needs.c.result_id, results.c.status == "done"),
                        needs.c.item_id,
                        troubled,
                    ),
                )
            )
            states |= {key: "failed" for key in states if key[0] in troubled and key not in read}
            by_source = {
                source_id: list(own) for source_id, own in groupby(found, lambda item: item.source_id)
            }
            records, outputs = [], []
            for source in page:
                record, own = self._record(source, by_source.get(source.id, []), states)
                records.append(record)
                outputs += own
            tx.update(self._sources, records)
            tx.insert(self._outputs, outputs)

    def _pages(self) -> Iterator[Sequence[Any]]:
        sources, contents, changes = self._sources, self._contents, self._changes
        query = (
            sa.select(*sources.c["id", "gone", "content_id", "stamp"], *contents.c["kind", "verdict"])
            .add_columns(
                contents.c.members.is_not(None).label("has_members"), *changes.c["revision", "turned"]
            )
            .outerjoin_from(sources, contents, contents.c.id == sources.c.content_id)
            .outerjoin(changes, changes.c.source_id == sources.c.id)
        )
        after = 0
        while page := self._tx.rows(query.where(sources.c.id > after).order_by(sources.c.id).limit(_PAGE)):
            yield page
            after = page[-1].id

    def _record(
        self, source: Any, items: list[_Item], states: dict[Any, str]
    ) -> tuple[dict[str, Any], list[dict[str, Any]]]:
        source_id, gone, content_id, stamp, kind, verdict, has_members, revision, turned = source
        record = dict.fromkeys(
            ("gone", "content_id", "stamp", "item_id", "status", "error_code", "error_message", "meta")
        )
        record |= {
            "last_run_failed": False,
            "listing": 0,
            "revision": max(revision or 0, turned or 0),
            "id": source_id,
        }
        if gone or not items:
            return record | {"gone": gone or "deleted", "listing": items[-1].listing if items else 0}, []
        live = [item for item in items if item.live]
        ended = [item for item in items if item.status not in (*_UNFINISHED, "cancelled") and not item.held]
        # None answers after a cleared cache, which leaves the steps of the last one stale.
        if not (standing := live or ended[-1:]):
            content_id = stamp = None
        read = [item for item in live if item.content_id and item.content_id == content_id]
        outputs, givers = {}, {}
        for item in sorted(
            ended + live, key=lambda item: (item in read, item in read and item.status == "done")
        ):
            for stop, recipe_id, step, kinds in (
                self.stops[item.job_id]
                if item.content_id or (item.status == "failed" and not content_id)
                else ()
            ):
                applies = has_members or (
                    kind and not verdict and (kinds is None or kind in kinds.split(","))
                )
                state = (
                    "empty"
                    if not content_id
                    else "skipped"
                    if not applies
                    else states.get((item.id, stop), "empty")
                    if item in read
                    else "stale"
                )
                givers[step] = item if state in ("done", "failed") else None
                asked = {"job_id": item.job_id, "stop": stop, "recipe_id": recipe_id, "listing": item.listing}
                outputs[step] = {
                    "source_id": source_id,
                    "step": step,
                    "state": state,
                    **asked,
                    "item_id": item.id if state not in ("stale", "skipped") else None,
                }
        giving = [item for item in read if item in givers.values()] or read
        last = giving[-1] if giving else items[-1] if content_id or not standing else standing[-1]
        # What the row says went wrong.
        worst = next((item for item in reversed(giving) if item.status == "failed"), last)
        if content_id and standing and standing[-1].content_id is None and standing[-1].status == "failed":
            last = worst = standing[-1]
            record["last_run_failed"] = True
        is_cleared = content_id and not live and worst.status != "cancelled"
        status = "pending" if worst.status in _UNFINISHED or worst.held or is_cleared else worst.status
        record |= {"content_id": content_id, "stamp": stamp, "item_id": last.id, "status": status}
        record |= (
            {"error_code": worst.error_code, "error_message": worst.error_message}
            if status != "pending"
            else {}
        )
        under_way = [item for item in items if item.status in _UNFINISHED]
        record["meta"] = _merged(
            *(item.meta for item in sorted(standing + under_way, key=lambda item: item.listing) or items[-1:])
        )
        record["listing"] = max((item.listing for item in read), default=0)
        if len(items) > 1 or not read or not revision:
            record["revision"] = self._revision
        return record, list(outputs.values())


def _fill_watches(tx: Transaction, watches: sa.Table, stops: dict[int, list[Any]]) -> None:
    """Each root has the last order that named it with those steps."""
    jobs, items = _table(tx, "jobs"), _table(tx, "items")
    has_begun = (jobs.c.state != "cancelled") | sa.exists().where(items.c.job_id == jobs.c.id, items.c.live)
    roots_of: dict[bytes, tuple[str, bytes]] = {}
    by_place: dict[bytes, dict[str, dict[str, Any]]] = defaultdict(dict)
    for job in tx.rows(
        sa.select(*jobs.c["id", "tenant", "order", "meta", "staged", "state"])
        .where(has_begun)
        .order_by(jobs.c.id)
    ):
        order = json.loads(job.order)
        roots, selections = order.pop("roots", []), order.pop("selections", [])
        order.pop("repeats", None)
        named = sorted(step for _, _, step, _ in stops[job.id])
        for at, root in enumerate(roots):
            name, steps = msgspec.json.decode(f'"{root}"', type=bytes), ",".join(named)
            place = (
                hashlib.sha256(name.rpartition(b"/")[0]).digest()[:4]
                + hashlib.sha256(b"%s\0%s" % (job.tenant.encode(), name)).digest()[:16]
            )
            own = (
                order
                | {"roots": [root]}
                | ({"selections": [selections[at]]} if selections and selections[at] else {})
            )
            known = by_place[place]
            if job.staged:
                if steps in known:
                    known[steps]["order"] |= {key: order.get(key, {}) for key in ("models", "params")}
                continue
            for other, watch in list(known.items()):
                if set(other.split(",")) < set(named) and watch["order"].get("selections") == own.get(
                    "selections"
                ):
                    del known[other]
            roots_of[place] = job.tenant, name.rstrip(b"/") + b"/"
            # It gave its metadata to the files of the folders within it too.
            for inner, (tenant, folder) in roots_of.items() if job.meta and "selections" not in own else ():
                if tenant == job.tenant and folder.startswith(roots_of[place][1]):
                    for watch in by_place[inner].values():
                        watch["meta"] = _merged(watch["meta"], job.meta)
            known[steps] = {
                "place": place,
                "steps": steps,
                "tenant": job.tenant,
                "order": own,
                "meta": job.meta,
                "job_id": job.id,
            }
    tx.insert(
        watches,
        [one | {"order": json.dumps(one["order"])} for known in by_place.values() for one in known.values()],
    )
