"""The tables that only the HTTP service needs."""

from sqlalchemy import BigInteger, Boolean, Column, Double, Index, Integer, LargeBinary, Table, Text

from tidemill.store.schema.core import Id, metadata

keys = Table(
    "tidemill_keys",
    metadata,
    Column("id", Id, primary_key=True, autoincrement=False),
    Column("tenant", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("operator", Boolean, nullable=False),
    # Of the secret, which is random and long, so that a slow hash would add nothing.
    Column("sha256", LargeBinary, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("revoked_at", Double),
    Index("tidemill_keys_by_hash", "sha256", unique=True),
)

# A browser's stand-in for a key.
sessions = Table(
    "tidemill_sessions",
    metadata,
    Column("sha256", LargeBinary, primary_key=True),
    Column("key_id", Id, nullable=False),
    Column("expires_at", Double, nullable=False),
)

# Bytes that a tenant has sent, and may name by their hash before any item holds them.
uploads = Table(
    "tidemill_uploads",
    metadata,
    Column("sha256", LargeBinary, primary_key=True),
    Column("tenant", Text, primary_key=True),
    Column("size", BigInteger, nullable=False),
    Column("created_at", Double, nullable=False),
    # A backup holds only the bytes that items refer to.
    info={"derived": True},
)

idempotency = Table(
    "tidemill_idempotency",
    metadata,
    # The hash of the tenant and its key, and the hash of what was asked.
    Column("key", LargeBinary, primary_key=True),
    Column("request", LargeBinary, nullable=False),
    Column("job_id", Id, nullable=False),
    Column("created_at", Double, nullable=False),
)

webhooks = Table(
    "tidemill_webhooks",
    metadata,
    Column("job_id", Id, primary_key=True, autoincrement=False),
    Column("url", Text, nullable=False),
    Column("secret", Text, nullable=False),
    # pending, delivered or abandoned
    Column("state", Text, nullable=False),
    Column("attempts", Integer, nullable=False),
    Column("due_at", Double, nullable=False),
    Column("last_error", Text),
    Index("tidemill_webhooks_by_state", "state", "due_at"),
)
