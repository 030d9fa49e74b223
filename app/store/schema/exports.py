"""What exports need: the change feed's revisions, and the columns that recipes declare."""

from sqlalchemy import BigInteger, Column, Table, Text

from tidemill.store.schema.core import Id, metadata

# Another home, or this one after a restore, comes to the same numbers with other salts.
revisions = Table(
    "tidemill_revisions",
    metadata,
    Column("revision", Id, primary_key=True, autoincrement=False),
    Column("salt", BigInteger, nullable=False),
)

step_columns = Table(
    "tidemill_step_columns",
    metadata,
    Column("recipe_id", Id, primary_key=True, autoincrement=False),
    # Its Columns as JSON.
    Column("columns", Text, nullable=False),
)
