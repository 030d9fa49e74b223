"""What tenants say a page or a stretch of time really reads."""

from sqlalchemy import Column, Double, Index, Integer, Table, Text

from tidemill.store.schema.core import Id, metadata

corrections = Table(
    "tidemill_corrections",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("content_id", Id, nullable=False),
    # A page, or else a start and an end in seconds.
    Column("page", Integer),
    Column("start", Double),
    Column("end", Double),
    # What the steps had read there when it was made.
    Column("original", Text, nullable=False),
    Column("text", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Index("tidemill_corrections_by_content", "tenant", "content_id"),
)
