"""The tracebacks of failed items. They are kept with the results, and so go when those do."""

from collections.abc import Collection

from tidemill.store.database import Transaction


def tracebacks_of(tx: Transaction, item_ids: Collection[int]) -> dict[int, str]:
    return {}
