"""Lets one builder at a time work on a recipe's index."""

import secrets
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.schema.indexes import index_builders
from tidemill.store.store import Store
from tidemill.system.processes import has_ended, process_name

# Long, since training cannot stop to renew it.
_LEASE_SECONDS = 600


def is_being_built(tx: Transaction, recipe_id: int) -> bool:
    lease = tx.first(select(index_builders).filter_by(recipe_id=recipe_id))
    return bool(lease and lease.due_at > tx.now and not has_ended(lease.holder.rpartition(" ")[0]))


@contextmanager
def leased(store: Store, recipe_id: int) -> Iterator[Callable[[], None] | None]:
    """Gives a function to call often, which renews the lease; or None if another builder holds it."""
    holder = f"{process_name()} {secrets.token_hex(4)}"
    with store.write() as tx:
        if is_free := not is_being_built(tx, recipe_id):
            tx.run(index_builders.delete().filter_by(recipe_id=recipe_id))
            lease = {"recipe_id": recipe_id, "holder": holder, "due_at": tx.now + _LEASE_SECONDS}
            tx.insert(index_builders, [lease])
    if not is_free:
        yield None
        return
    renewed_at = time.monotonic()

    def renew() -> None:
        nonlocal renewed_at
        if time.monotonic() - renewed_at > _LEASE_SECONDS / 10:
            renewed_at = time.monotonic()
            with store.write() as tx:
                tx.update(index_builders, [{"due_at": tx.now + _LEASE_SECONDS, "holder": holder}])

    try:
        yield renew
    finally:
        with store.write() as tx:
            tx.run(index_builders.delete().filter_by(holder=holder))
