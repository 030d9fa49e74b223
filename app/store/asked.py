"""What questions leave behind: claims on the results computed for their inputs, and memos such as answers.

A question makes no job, so what it reads joins no export and no search.
"""

from collections.abc import Collection

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text, exists, select

from tidemill.store.database import Transaction
from tidemill.store.tables import Id, metadata, results

# In place of the item that a result was computed for.
NO_ITEM = 0

asked = Table(
    "tidemill_asked",
    metadata,
    # The hash of the next three.
    Column("key", LargeBinary, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("name", LargeBinary, nullable=False),
    # Null in the row that only says that the source was asked about.
    Column("result_id", Id),
    Column("sha256", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("tidemill_asked_by_result", "result_id"),
    Index("tidemill_asked_by_age", "created_at"),
)

memos = Table(
    "tidemill_memos",
    metadata,
    # The hash of the tenant and of all that decides the value.
    Column("key", LargeBinary, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("tidemill_memos_by_age", "created_at"),
)


def asked_by_others(tx: Transaction, tenant: str, result_ids: Collection[int]) -> set[int]:
    """Those of these results that were computed for a question, and for none of this tenant's."""
    is_own = exists().where(asked.c.result_id == results.c.id, asked.c.tenant == tenant)
    foreign = select(results.c.id).where(results.c.item_id == NO_ITEM, ~is_own)
    return {result_id for (result_id,) in tx.among(foreign, results.c.id, result_ids)}
