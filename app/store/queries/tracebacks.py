"""The tracebacks of failed items. They are kept with the results, and so go when those do."""

from collections.abc import Collection

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.queries.corrections import IN_FORCE
from tidemill.store.schema.core import needs, results

_RAISED = (
    select(needs.c.item_id, results.c.traceback)
    .join(results, results.c.id == needs.c.result_id)
    .where(results.c.traceback.is_not(None), IN_FORCE)
    .order_by(needs.c.stop.desc(), needs.c.ordinal.desc())
)


def tracebacks_of(tx: Transaction, item_ids: Collection[int]) -> dict[int, str]:
    """For each item, that of the first of its inputs that raised."""
    return dict(tx.among(_RAISED, needs.c.item_id, item_ids))
