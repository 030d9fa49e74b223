"""Drops one content's results from the cache, with those that were reused from them."""

from collections.abc import Sequence
from typing import Any

from sqlalchemy import select

from tidemill.datatypes.http_messages import Cleared
from tidemill.errors import NotFound
from tidemill.jobs import control
from tidemill.jobs.recompute import IS_OPEN, OUTPUTS, recompute
from tidemill.pipeline.state import records
from tidemill.store.database import Transaction
from tidemill.store.queries.records import is_tenants
from tidemill.store.schema.core import contents, items, needs, outputs, results, sources


def clear(tx: Transaction, tenant: str, sha256: bytes, *, reprocess: bool) -> Cleared:
    """Results are superseded, not deleted, so another tenant's records keep what they have.

    They leave the tenant's own records: at once or, with `reprocess`, as new ones take their place.
    """
    own = select(items.c.id).join(sources, sources.c.id == items.c.source_id)
    holding = own.join(contents, contents.c.id == items.c.content_id).where(contents.c.sha256 == sha256)
    item_ids = set(tx.scalars(holding.where(sources.c.tenant + "" == tenant)))
    if not item_ids:
        raise NotFound(f"No item has the content {sha256.hex()}.")
    ended = select(needs.c.result_id).join(results, results.c.id == needs.c.result_id)
    ended = ended.where(results.c.status != "pending")
    dropped = _column(tx.among(ended, needs.c.item_id, item_ids))
    copies = _column(tx.among(select(results.c.id).filter_by(status="done"), results.c.copy_of, dropped))
    needing = own.join(needs, needs.c.item_id == items.c.id).where(sources.c.tenant + "" == tenant)
    item_ids |= _column(tx.among(needing, needs.c.result_id, copies))
    # With what was built on the copies, such as their vectors.
    dropped = _column(tx.among(ended, needs.c.item_id, item_ids))
    control.supersede(tx, sorted(dropped | copies))

    using = own.join(needs, needs.c.item_id == items.c.id).where(IS_OPEN, sources.c.tenant + "" == tenant)
    control.redo(tx, _column(tx.among(using, needs.c.result_id, dropped)))
    holding_them = select(sources.c.id).where(is_tenants(tenant), sources.c.id == items.c.source_id)
    source_ids = _column(
        tx.among(holding_them.where(sources.c.content_id == items.c.content_id), items.c.id, item_ids)
    )
    shown = tx.among(OUTPUTS, outputs.c.source_id, source_ids)
    if not reprocess:
        records.make_stale(tx, shown)
    return Cleared(len(dropped), len(source_ids), recompute(tx, shown, force=True) if reprocess else [])


def _column(rows: Sequence[Any]) -> set[int]:
    return {value for (value,) in rows}
