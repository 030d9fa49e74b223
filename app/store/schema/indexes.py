"""The tables of what is derived for search, and the switch that turns it off."""

from sqlalchemy import BigInteger, Column, Double, Index, Table, Text

from tidemill.store.schema.core import Id, metadata

mentions = Table(
    "tidemill_mentions",
    metadata,
    Column("result_id", Id, primary_key=True, autoincrement=False),
    Column("type", Text, primary_key=True),
    Column("key", Text, primary_key=True),
    Column("spelling", Text, nullable=False),
    Index("tidemill_mentions_by_key", "type", "key"),
)

snapshots = Table(
    "tidemill_snapshots",
    metadata,
    Column("key", Text, primary_key=True),
    Column("recipe_id", Id, nullable=False),
    # It holds the vectors of the results with `after < sequence <= through`.
    Column("after", Id, nullable=False),
    Column("through", Id, nullable=False),
    Column("vector_bytes", BigInteger, nullable=False),
    Column("checksum", BigInteger, nullable=False),
    info={"derived": True},
)

# A lease on a recipe's index. It only saves work: two builders at once would still leave the index right.
index_builders = Table(
    "tidemill_index_builders",
    metadata,
    Column("recipe_id", Id, primary_key=True, autoincrement=False),
    Column("holder", Text, nullable=False),
    Column("due_at", Double, nullable=False),
    info={"derived": True},
)

turned_off = Table("tidemill_turned_off", metadata, Column("name", Text, primary_key=True))
