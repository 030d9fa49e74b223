"""Calls to model servers, what they cost, and the counters behind the metrics."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Table, Text

from tidemill.store.schema.core import Id, metadata

# A row for each call that is running, or that began within the last minute at a server with a rate limit.
calls = Table(
    "tidemill_calls",
    metadata,
    Column("key", Text, primary_key=True),
    Column("quota", Text, nullable=False),
    Column("urgent", Boolean, nullable=False),
    Column("started_at", Double, nullable=False),
    Column("tokens", BigInteger, nullable=False),
    # The process, for as long as it runs, and when its lease ends.
    Column("holder", Text),
    Column("due_at", Double, nullable=False),
    Index("tidemill_calls_by_quota", "quota", "started_at"),
)

pauses = Table(
    "tidemill_pauses",
    metadata,
    Column("quota", Text, primary_key=True),
    Column("due_at", Double, nullable=False),
)

spending = Table(
    "tidemill_spending",
    metadata,
    Column("job_id", Id, primary_key=True, autoincrement=False),
    Column("model", Text, primary_key=True),
    Column("input_tokens", BigInteger, nullable=False),
    Column("output_tokens", BigInteger, nullable=False),
    Column("cost", Double, nullable=False),
    Column("calls", BigInteger, nullable=False),
)

metric_counters = Table(
    "tidemill_tallies",
    metadata,
    # Its name and then its labels, as a JSON list.
    Column("key", Text, primary_key=True),
    Column("value", Double, nullable=False),
    sqlite_with_rowid=False,
)
