"""What questions leave behind: claims on the results computed for their inputs, and cached answers.

A question makes no job, so what it reads joins no export and no search.
"""

from collections.abc import Collection

from sqlalchemy import exists, select

from tidemill.store.database import Transaction
from tidemill.store.schema.core import results
from tidemill.store.schema.questions import asked

# In place of the item that a result was computed for.
NO_ITEM = 0


def asked_by_others(tx: Transaction, tenant: str, result_ids: Collection[int]) -> set[int]:
    """Those of these results that were computed for a question, and for none of this tenant's."""
    is_own = exists().where(asked.c.result_id == results.c.id, asked.c.tenant == tenant)
    foreign = select(results.c.id).where(results.c.item_id == NO_ITEM, ~is_own)
    return {result_id for (result_id,) in tx.among(foreign, results.c.id, result_ids)}
