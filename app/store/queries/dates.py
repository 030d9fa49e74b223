"""Keeps each record's date in a column, so that a search can filter by it."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from typing import Any

from sqlalchemy import select

from tidemill.datatypes.properties import combined
from tidemill.store.columns import properties_of
from tidemill.store.database import Transaction
from tidemill.store.queries.chunks import part_of
from tidemill.store.queries.records import IS_SHOWN
from tidemill.store.schema.core import contents, needs, outputs, results, sources

_STATED = (
    select(sources.c.id, sources.c.date, contents.c.properties)
    .outerjoin(contents, contents.c.id == sources.c.content_id)
    .where(sources.c.date.is_not(None) | contents.c.properties.is_not(None))
)
_SHOWN = (
    select(outputs.c.source_id, needs.c.part, results.c.properties)
    .join_from(outputs, needs, IS_SHOWN)
    .join(results, results.c.id == needs.c.result_id)
    .where(results.c.properties.is_not(None))
)


def refresh_dates(tx: Transaction, source_ids: Collection[int]) -> None:
    """After their bytes or their texts have changed."""
    shown = defaultdict(list)
    for source_id, part, packed in tx.among(_SHOWN, outputs.c.source_id, source_ids):
        shown[source_id].append((part_of(part), properties_of(packed)))
    known: dict[int, Sequence[Any]] = dict.fromkeys(shown, (None, None))
    known |= {source_id: rest for source_id, *rest in tx.among(_STATED, sources.c.id, source_ids)}
    changed = [
        {"date": date, "id": source_id}
        for source_id, (old, stated) in known.items()
        if (date := combined(properties_of(stated), shown[source_id]).date) != old
    ]
    tx.update(sources, changed)
