"""The log of what was forgotten, by which `forget` holds against work that is under way."""

import re
from collections.abc import Iterator

from sqlalchemy import func, select

from tidemill.datatypes import codec
from tidemill.store.database import Transaction
from tidemill.store.schema.core import deletions


def log_deletion(tx: Transaction, tenant: str, names: list[bytes]) -> None:
    tx.insert(deletions, [{"tenant": tenant, "listing": tx.next_listing(), "names": codec.encode(names)}])


def last_deletion(tx: Transaction, tenant: str) -> int:
    return tx.scalar(select(func.max(deletions.c.listing)).filter_by(tenant=tenant)) or 0


def forgotten_since(tx: Transaction, tenant: str, listing: int) -> set[bytes]:
    later = select(deletions.c.names).filter_by(tenant=tenant).where(deletions.c.listing > listing)
    return {name for packed in tx.scalars(later) for name in codec.decode(packed, list[bytes])}


def with_containers(name: bytes) -> Iterator[bytes]:
    """It, and every folder and container that it lies in. Folders come with and without a closing slash."""
    yield name
    for slash in re.finditer(b"/", name):
        above = name[: slash.start()]
        yield from (above, above + b"/", *([above[:-1]] if above.endswith(b"!") else ()))
