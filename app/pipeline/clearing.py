"""Drops one content's results from the cache, with those that were reused from them."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace
from sqlalchemy import select

from tidemill.errors import NotFound
from tidemill.messages import Cleared
from tidemill.pipeline import control
from tidemill.pipeline.accepting import NewRequest
from tidemill.pipeline.intake import Found, admit
from tidemill.pipeline.order import Order
from tidemill.pipeline.submit import close_submission, open_job
from tidemill.store.changes import note_items
from tidemill.store.columns import meta_of
from tidemill.store.database import Transaction, chunked
from tidemill.store.routes import load_route
from tidemill.store.tables import contents, items, jobs, needs, results, sources
from tidemill.store.visibility import is_searchable


def clear(tx: Transaction, tenant: str, sha256: bytes, *, reprocess: bool) -> Cleared:
    """Results are superseded, not deleted, so another tenant's items keep what they have.

    The tenant's own items stop answering: at once or, with `reprocess`, as new ones take their place.
    """
    own = select(items.c.id).join(sources, sources.c.id == items.c.source_id)
    holding = own.join(contents, contents.c.id == items.c.content_id).where(contents.c.sha256 == sha256)
    item_ids = set(tx.scalars(holding.where(sources.c.tenant == tenant)))
    if not item_ids:
        raise NotFound(f"No item has the content {sha256.hex()}.")
    ended = select(needs.c.result_id).join(results, results.c.id == needs.c.result_id)
    ended = ended.where(results.c.status != "pending")
    dropped = _column(tx.among(ended, needs.c.item_id, item_ids))
    copies = _column(tx.among(select(results.c.id).filter_by(status="done"), results.c.copy_of, dropped))
    needing = own.join(needs, needs.c.item_id == items.c.id).where(sources.c.tenant == tenant)
    item_ids |= _column(tx.among(needing, needs.c.result_id, copies))
    # With what was built on the copies, such as their vectors.
    dropped = _column(tx.among(ended, needs.c.item_id, item_ids))
    control.supersede(tx, sorted(dropped | copies))

    current = _current(tx, tenant, item_ids, reprocess)
    if not reprocess:
        tx.among(items.update().values(live=False), items.c.id, [item.id for item in current])
        note_items(tx, [item.id for item in current])
        return Cleared(len(dropped), len(current), [])
    by_job = defaultdict(list)
    for item in current:
        by_job[item.job_id].append(item)
    return Cleared(len(dropped), len(current), [_again(tx, *group) for group in sorted(by_job.items())])


def _column(rows: Sequence[Any]) -> set[int]:
    return {value for (value,) in rows}


def _current(tx: Transaction, tenant: str, item_ids: Collection[int], or_dropped: bool) -> list[Any]:
    """Those that answer now. With `or_dropped`, also the last of each source that has none that does."""
    query = (
        select(items, sources.c.name, is_searchable(tenant).label("answers"))
        .join(sources, (sources.c.id == items.c.source_id) & (sources.c.content_id == items.c.content_id))
        .where(sources.c.gone.is_(None), items.c.status.in_(("done", "failed")))
    )
    found = sorted(tx.among(query, items.c.id, item_ids), key=lambda item: item.id)
    answering = [item for item in found if item.answers]
    last = {item.source_id: item for item in found} if or_dropped else {}
    return answering + [last[source] for source in last.keys() - {item.source_id for item in answering}]


def _again(tx: Transaction, job_id: int, taken: Sequence[Any]) -> int:
    """A new job with the old one's recipes."""
    job = tx.first(select(jobs).filter_by(id=job_id))
    order, route = replace(Order.of(job), roots=[]), load_route(tx, job_id).stops
    names = [item.name for item in taken]
    new = open_job(
        tx, NewRequest(job.tenant, names, order, route, False, job.priority, True, meta_of(job.meta))
    )
    for chunk in chunked(taken, 1000):
        found = [
            Found(one.name, one.size, one.stamp, one.upload, meta=one.meta, as_last_read=True, guarded=True)
            for one in chunk
        ]
        admit(tx, new, found)
    # Forced only now, so that no source is fetched again, yet nothing is copied from a twin.
    tx.update(jobs, [{"stale_through": tx.new_ids(results, 1)[0], "id": new}])
    close_submission(tx, new)
    return new
