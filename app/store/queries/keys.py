"""API keys, and the browser sessions that stand in for them. Only their hashes are stored."""

import hashlib
import re
import secrets

import msgspec
from sqlalchemy import select

from tidemill.errors import NotFound, UsageError
from tidemill.store.columns import printable
from tidemill.store.database import Transaction
from tidemill.store.schema.service import keys, sessions

SESSION_SECONDS = 7 * 86400
_TENANT = re.compile(r"[A-Za-z0-9][\w.@-]{0,63}", re.ASCII)


class Key(msgspec.Struct, frozen=True):
    id: int
    tenant: str
    name: str
    # May also see and do what concerns every tenant.
    operator: bool
    created_at: float
    revoked_at: float | None


_KEYS = select(*keys.c[Key.__struct_fields__]).order_by(keys.c.id)
_VALID = _KEYS.where(keys.c.revoked_at.is_(None))


def digest(secret: str) -> bytes:
    return hashlib.sha256(secret.encode(errors="replace")).digest()


def create(tx: Transaction, tenant: str, name: str = "", *, operator: bool = False) -> tuple[Key, str]:
    """The key and its secret, which cannot be had again."""
    if not _TENANT.fullmatch(tenant):
        raise UsageError("A tenant's name is up to 64 letters, digits and any of . _ - @.")
    secret = f"tm_{secrets.token_urlsafe(32)}"
    key = Key(tx.new_ids(keys, 1)[0], tenant, printable(name), operator, tx.now, None)
    tx.insert(keys, [msgspec.structs.asdict(key) | {"sha256": digest(secret)}])
    return key, secret


def listing(tx: Transaction) -> list[Key]:
    return [Key(*row) for row in tx.rows(_KEYS)]


def revoke(tx: Transaction, key_id: int) -> None:
    """Its row stays, so that revoking the last key does not open the server."""
    revoking = keys.update().filter_by(id=key_id, revoked_at=None).values(revoked_at=tx.now)
    if not (0 < key_id < 1 << 62 and tx.run(revoking)):
        raise NotFound(f"There is no valid key {key_id}. `tidemill keys list` shows them.")
    tx.run(sessions.delete().filter_by(key_id=key_id))


def ever_made(tx: Transaction) -> bool:
    return tx.first(_KEYS.limit(1)) is not None


def find(tx: Transaction, secret: str) -> Key | None:
    row = tx.first(_VALID.where(keys.c.sha256 == digest(secret)))
    return Key(*row) if row else None


def open_session(tx: Transaction, key_id: int) -> str:
    token = secrets.token_urlsafe(32)
    tx.run(sessions.delete().where(sessions.c.expires_at < tx.now))
    tx.insert(sessions, [{"sha256": digest(token), "key_id": key_id, "expires_at": tx.now + SESSION_SECONDS}])
    return token


def find_by_session(tx: Transaction, token: str) -> Key | None:
    is_open = (sessions.c.sha256 == digest(token)) & (sessions.c.expires_at > tx.now)
    row = tx.first(_VALID.join(sessions, sessions.c.key_id == keys.c.id).where(is_open))
    return Key(*row) if row else None


def close_session(tx: Transaction, token: str) -> None:
    tx.run(sessions.delete().filter_by(sha256=digest(token)))
