"""Which files make up each recipe's vector index. They are derived data, so no backup holds them."""

from typing import NamedTuple

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.schema.indexes import snapshots


class Snapshot(NamedTuple):
    key: str
    recipe_id: int
    after: int
    through: int
    vector_bytes: int
    checksum: int


def snapshots_of(tx: Transaction, recipe_id: int | None = None) -> list[Snapshot]:
    """Oldest first. Those of one recipe follow each other with no gap, from sequence 0."""
    listed = select(snapshots).order_by(snapshots.c.recipe_id, snapshots.c.after)
    return [Snapshot(*row) for row in tx.rows(listed.filter_by(recipe_id=recipe_id) if recipe_id else listed)]
