"""What questions leave behind."""

from sqlalchemy import Column, Double, Index, LargeBinary, Table, Text

from tidemill.store.schema.core import Id, metadata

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

cached_answers = Table(
    "tidemill_memos",
    metadata,
    # The hash of the tenant and of all that decides the value.
    Column("key", LargeBinary, primary_key=True),
    Column("tenant", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("value", LargeBinary, nullable=False),
    Index("tidemill_memos_by_age", "created_at"),
)
