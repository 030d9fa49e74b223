"""Sums that only grow, each added to in the transaction of the work that it counts.

A job's own counts cannot serve as metrics: they fall on a retry, and there may be millions of jobs to add up.
"""

from collections import defaultdict
from collections.abc import Mapping

import msgspec
from sqlalchemy import select

from tidemill.store.database import Transaction
from tidemill.store.schema.usage import metric_counters

Labels = tuple[str, ...]

_ADD = (
    f'INSERT INTO {metric_counters.name} ("key", value) VALUES (?, ?) '
    f'ON CONFLICT ("key") DO UPDATE SET value = {metric_counters.name}.value + excluded.value'
)


def add_to_counters(tx: Transaction, amounts: Mapping[Labels, float]) -> None:
    """Each key is a name followed by labels, which must come from a small set and name no source."""
    rows = [
        {"key": msgspec.json.encode(key).decode(), "value": amount}
        for key, amount in amounts.items()
        if amount > 0
    ]
    if rows:
        tx.many(_ADD, rows)


def read_counters(tx: Transaction) -> dict[str, dict[Labels, float]]:
    """By name. A name that nothing has been added to is empty."""
    found: dict[str, dict[Labels, float]] = defaultdict(dict)
    for key, value in tx.rows(select(metric_counters)):
        name, *labels = msgspec.json.decode(key)
        found[name][tuple(labels)] = value
    return found
