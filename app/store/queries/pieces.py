"""Where the output of each piece of an input lies. The output itself is kept only in its result."""

from collections.abc import Collection, Iterable

from sqlalchemy import exists, select

from tidemill.store.database import Transaction
from tidemill.store.schema.core import results
from tidemill.store.schema.reuse import pieces

# A result's id, and a piece's position among those of its input.
Place = tuple[int, int]

_CURRENT = (
    select(pieces)
    .join(results, results.c.id == pieces.c.result_id)
    .where(results.c.superseded_at.is_(None), results.c.error_code.is_(None))
)


def places_of(tx: Transaction, names: Collection[bytes]) -> dict[bytes, Place]:
    """Of those that a current result holds. The latest counts, since it may have been forced."""
    found = sorted(map(tuple, tx.among(_CURRENT, pieces.c.name, names)))
    return {name: (result_id, position) for name, result_id, position in found}


def add(tx: Transaction, computed: Iterable[tuple[int, dict[bytes, int]]]) -> None:
    """Takes each result with the positions of its own pieces, by name."""
    rows = [
        {"name": name, "result_id": result_id, "position": position}
        for result_id, positions in computed
        for name, position in positions.items()
    ]
    tx.insert(pieces, rows)


def prune(tx: Transaction) -> None:
    tx.run(pieces.delete().where(~exists().where(results.c.id == pieces.c.result_id)))
