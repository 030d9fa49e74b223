"""Queries on corrections. `pipeline.state.corrections` puts them in force."""

from sqlalchemy import exists

from tidemill.store.database import Transaction
from tidemill.store.schema.core import items, jobs, needs
from tidemill.store.schema.corrections import corrections

# A need that a corrected result has taken the place of is kept at the complement of its position. No join on
# routes finds it there, yet its result lives as long as the item does.
IN_FORCE = needs.c.stop >= 0


def prune_corrections(tx: Transaction) -> None:
    """Delete those whose tenant has no item with the content any more."""
    is_held = exists().where(
        items.c.content_id == corrections.c.content_id,
        jobs.c.id == items.c.job_id,
        jobs.c.tenant == corrections.c.tenant,
    )
    tx.run(corrections.delete().where(~is_held))
