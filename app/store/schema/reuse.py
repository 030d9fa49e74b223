"""What is known of copies, of pieces, and of pairs that are no duplicates."""

from sqlalchemy import Boolean, Column, Index, Integer, LargeBinary, Table, Text

from tidemill.store.schema.core import Id, metadata

# A picture that a step has prepared, by which a later copy of it finds the result.
sketches = Table(
    "tidemill_sketches",
    metadata,
    # In the order of commits, so that a worker can fetch just the ones that it lacks.
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("result_id", Id, nullable=False),
    Column("recipe_id", Id, nullable=False),
    Column("sha256", LargeBinary, nullable=False),
    Column("page", Integer, nullable=False),
    Column("coarse", LargeBinary, nullable=False),
    Column("sketch", LargeBinary, nullable=False),
    Index("tidemill_sketches_by_result", "result_id", unique=True),
)

# Why a result is the copy of another. It holds while the result's `copy_of` is this origin.
reuses = Table(
    "tidemill_reuses",
    metadata,
    Column("result_id", Id, primary_key=True, autoincrement=False),
    Column("origin_id", Id, nullable=False),
    Column("evidence", Text, nullable=False),
)

# A whole file that was proven from another. `family` is where following origins ends.
copies = Table(
    "tidemill_copies",
    metadata,
    Column("sha256", LargeBinary, primary_key=True),
    Column("origin", LargeBinary, nullable=False),
    Column("family", LargeBinary, nullable=False),
    Column("evidence", Text, nullable=False),
    Index("tidemill_copies_by_family", "family"),
)

# What `duplicates` has worked out before: a file's features, and whether two files look alike.
likenesses = Table(
    "tidemill_likenesses",
    metadata,
    Column("sha256", LargeBinary, primary_key=True),
    Column("likeness", LargeBinary, nullable=False),
    info={"derived": True},
)
comparisons = Table(
    "tidemill_comparisons",
    metadata,
    Column("one", LargeBinary, primary_key=True),
    Column("other", LargeBinary, primary_key=True),
    Column("test", Text, primary_key=True),
    Column("passed", Boolean, nullable=False),
    info={"derived": True},
)

# Only the result that the model computed a piece for lists it, so no piece outlives that in a copy.
pieces = Table(
    "tidemill_pieces",
    metadata,
    # The hash of the recipe and of what the model read.
    Column("name", LargeBinary, primary_key=True),
    Column("result_id", Id, primary_key=True, autoincrement=False),
    Column("position", Integer, nullable=False),
    sqlite_with_rowid=False,
)

refusals = Table(
    "tidemill_refusals",
    metadata,
    Column("tenant", Text, primary_key=True),
    # By SHA-256. Of the two, this one leaves the family.
    Column("copy", LargeBinary, primary_key=True),
    Column("original", LargeBinary, primary_key=True),
)
