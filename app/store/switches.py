"""What is turned off. It lies in the database, so that every machine and every backup agrees."""

from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.schema.indexes import turned_off

_INDEXES = "indexes"


def keeps_indexes(tx: Transaction) -> bool:
    return tx.first(select(turned_off).filter_by(name=_INDEXES)) is None


def switch_indexes(tx: Transaction, on: bool) -> None:
    tx.run(turned_off.delete().filter_by(name=_INDEXES))
    if not on:
        tx.insert(turned_off, [{"name": _INDEXES}])
